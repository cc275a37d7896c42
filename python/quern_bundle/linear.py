"""The Linear of a bundle."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

SCALES = ("weight_scale", "smooth_scale", "input_scale")


def padded_product(codes: Tensor, weight: Tensor) -> Tensor:
    """codes @ weight.T in shapes that CUDA takes: more than 16 rows, and widths that divide by 8."""
    (rows, inputs), outputs = codes.shape, len(weight)
    if inputs % 8 or outputs % 8:
        weight = functional.pad(weight, (0, -inputs % 8, 0, -outputs % 8))
    codes = functional.pad(codes, (0, -inputs % 8, 0, -rows % 32 if rows else 32))
    return torch._int_mm(codes, weight.T)[:rows, :outputs]


class W8A8SmoothLinear(torch.nn.Module):
    """Divides its input by `smooth_scale`, rounds it to int8 in steps of `input_scale`, and multiplies in integers.

    The scales are float32 and stay so. The result has the module's `dtype`, which `.to()` changes.
    """

    weight: Tensor
    weight_scale: Tensor
    smooth_scale: Tensor
    input_scale: Tensor
    bias: Tensor | None
    like_output: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.register_buffer("weight", torch.zeros(out_features, in_features, dtype=torch.int8, device=device))
        for name, shape in zip(SCALES, [(out_features, 1), (in_features,), (1,)], strict=True):
            self.register_buffer(name, torch.ones(shape, dtype=torch.float32, device=device))
        self.register_buffer("bias", torch.zeros(out_features, dtype=dtype, device=device) if bias else None)
        # The input's type will not do: Gemma 4 hands float32 pixels to a Linear whose weights are integers.
        self.register_buffer("like_output", torch.empty(0, dtype=dtype, device="cpu"), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        steps = x.float() / self.smooth_scale / self.input_scale
        # Flattened first, which gives the usual stride even to a single row.
        codes = steps.round_().clamp_(-127, 127).to(torch.int8).flatten().contiguous().view(-1, self.in_features)
        must_pad = codes.is_cuda or self.in_features == 1  # on a CPU, torch misreads a single column
        sums = padded_product(codes, self.weight) if must_pad else torch._int_mm(codes, self.weight.T)
        y = sums.float().mul_(self.input_scale).mul_(self.weight_scale.T)
        if self.bias is not None:
            y += self.bias
        return y.to(self.like_output.dtype).reshape(*x.shape[:-1], self.out_features)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Casts pass integers by, so the scales go through as their bits."""
        self._view_scales(torch.int32)
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._view_scales(torch.float32)
        return self

    def _view_scales(self, dtype: torch.dtype) -> None:
        for name in SCALES:
            setattr(self, name, getattr(self, name).view(dtype))

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
