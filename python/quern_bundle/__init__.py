"""Loads quern's static W8A8 bundles into transformers."""

from .files import BundleError
from .linear import W8A8SmoothLinear
from .loading import load

__all__ = ["BundleError", "W8A8SmoothLinear", "load"]
