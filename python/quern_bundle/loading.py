"""Builds a transformers model that has no weights, swaps its Linears, and fills it from a bundle."""

import math
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, GenerationConfig
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from .experts import unstack
from .files import AGAIN, MANIFEST, BundleError, Entry, check_marker, open_tensors, read_manifest, refuse_any
from .linear import SCALES, W8A8SmoothLinear

LOCAL = {"local_files_only": True, "trust_remote_code": False}
ONE_EXPERT = re.compile(r"(.*\.experts)\.(\d+)\.(\w+)\.(\w+)")
EXPERT_PARTS = {"w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}  # LFM2's spelling


def empty_model(folder: Path, dtype: torch.dtype | None) -> Any:
    """On the meta device, but for the buffers that no file holds, such as RoPE's frequencies."""
    config = AutoConfig.from_pretrained(folder, **LOCAL)
    for marker in ("quantization_config", "transformers_weights"):
        vars(config).pop(marker, None)
    kind = AutoModelForImageTextToText if hasattr(config, "text_config") else AutoModelForCausalLM
    dtype = dtype or config.dtype or config.get_text_config().dtype or torch.float32
    with torch.device("meta"):
        model = kind.from_config(config, dtype=dtype, trust_remote_code=False)
    for name, buffer in list(model.named_non_persistent_buffers()):
        put(model, name, torch.empty_like(buffer, device="cpu"))
    model.initialize_weights()
    return model


def put(model: torch.nn.Module, name: str, values: Tensor) -> None:
    owner, _, attribute = name.rpartition(".")
    module = model.get_submodule(owner)
    if isinstance(getattr(module, attribute), torch.nn.Parameter) and not isinstance(values, torch.nn.Parameter):
        values = torch.nn.Parameter(values, requires_grad=False)
    setattr(module, attribute, values)


def names_on_disk(folder: Path, model: Any, stored: list[str]) -> dict[str, str]:
    """The name of each stored tensor, by its name in the model."""
    renamings = [entry for entry in get_model_conversion_mapping(model) if isinstance(entry, WeightRenaming)]
    names: dict[str, str] = {}
    for on_disk in stored:
        name = rename_source_key(on_disk, renamings, [])[0]
        if expert := ONE_EXPERT.fullmatch(name):
            stack, number, part, tensor = expert.groups()
            name = f"{stack}.{number}.{EXPERT_PARTS.get(part, part)}.{tensor}"
        if names.setdefault(name, on_disk) != on_disk:
            raise BundleError(f"{folder}: {on_disk} and {names[name]} are the same tensor; {AGAIN}")
    return names


def is_spare(model: Any, name: str) -> bool:
    """Sources hold tensors for which transformers has no module, such as those of Qwen3.5's draft layer."""
    patterns = [*(model._keys_to_ignore_on_load_unexpected or ()), r"rotary_emb\.inv_freq$"]
    return any(re.search(pattern, name) for pattern in patterns)


def convert(folder: Path, model: Any, entries: dict[str, Entry]) -> None:
    linears = {name: module for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    refuse_any(folder / MANIFEST, "not Linears of this model", entries.keys() - linears.keys())
    for name, entry in entries.items():
        old = linears[name]
        if (listed := (entry.out_features, entry.in_features)) != old.weight.shape:
            cause = f"{name} is {list(listed)}, and config.json makes it {list(old.weight.shape)}"
            raise BundleError(f"{folder / MANIFEST}: {cause}; {AGAIN}")
        new = W8A8SmoothLinear(old.in_features, old.out_features, old.bias is not None, "meta", old.weight.dtype)
        model.set_submodule(name, new)


def fault_of(name: str, values: Tensor, wanted: Tensor, entries: dict[str, Entry]) -> str | None:
    owner, _, attribute = name.rpartition(".")
    if values.shape != wanted.shape:
        return f"has shape {list(values.shape)}, not {list(wanted.shape)}"
    is_scale = owner in entries and attribute in SCALES
    may_be_cast = not is_scale and wanted.is_floating_point() and values.is_floating_point() and values.itemsize > 1
    if values.dtype != wanted.dtype and not may_be_cast:
        return f"is {values.dtype}, not {wanted.dtype}"
    if is_scale and not (values.isfinite() & (values > 0)).all():
        return "holds a scale that is not finite and above zero"
    if is_scale and attribute == "input_scale":
        stored, listed = values.item(), entries[owner].act_scale
        if not math.isclose(stored, listed, rel_tol=1e-6):
            return f"is {stored}, and the manifest's act_scale is {listed}"
    return None


def fill(folder: Path, model: Any, files: dict[str, Any], entries: dict[str, Entry], device: torch.device) -> None:
    names = names_on_disk(folder, model, list(files))
    unstack(model, {expert[1] for name in names if (expert := ONE_EXPERT.fullmatch(name))})
    convert(folder, model, entries)
    wanted = model.state_dict()
    ties = {copy: first for copy, first in model.all_tied_weights_keys.items() if copy not in names}
    ties = {copy: first for copy, first in ties.items() if copy.rpartition(".")[0] not in entries}
    refuse_any(folder, "missing tensors", wanted.keys() - names.keys() - ties.keys())
    extra = (names[name] for name in names.keys() - wanted.keys() if not is_spare(model, name))
    refuse_any(folder, "tensors that the model has no place for", extra)
    for name in (name for name in names if name in wanted):
        values = files[names[name]].get_tensor(names[name])
        if fault := fault_of(name, values, wanted[name], entries):
            raise BundleError(f"{folder}: {names[name]} {fault}; {AGAIN}")
        put(model, name, values.to(device, wanted[name].dtype))
    for copy, first in ties.items():
        put(model, copy, model.get_parameter(first))


def load(folder: str | os.PathLike[str], dtype: torch.dtype | None = None, device: torch.device | str = "cpu") -> Any:
    """The bundle in a local folder as a transformers model, ready to run. Raises BundleError if it is not sound.

    `dtype` is that of all that is not converted, and of the values between modules. The default is the source's.
    """
    folder = Path(folder)
    check_marker(folder)
    entries = read_manifest(folder)
    with ExitStack() as stack:
        files = open_tensors(folder, stack)
        model = empty_model(folder, dtype)
        fill(folder, model, files, entries, torch.device(device))
    if (folder / "generation_config.json").exists():
        model.generation_config = GenerationConfig.from_pretrained(folder, local_files_only=True)
    return model.to(device).eval()
