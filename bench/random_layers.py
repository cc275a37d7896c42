"""Writes a published model's layers with random weights, a few rows at a time: one tensor can take 2.8 GB."""

import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch

from generated import write_json, write_tokenizer
from published import Published

CHUNK_ELEMENTS = 1 << 22
OUTLIER_GAIN = 8
FLOAT32 = ("A_log", "linear_attn.norm.weight", "expert_bias")  # as published


def gains(width: int) -> torch.Tensor:
    """Those of a norm, with outliers for AWQ to find."""
    return torch.where(torch.arange(width) % 37 == 5, OUTLIER_GAIN, 1.0)


def vector(model: Published, name: str, width: int) -> torch.Tensor:
    if name.endswith("expert_bias"):
        return torch.zeros(width)
    if name.endswith(("A_log", "dt_bias")):
        return torch.linspace(-3, 0.5, width)
    if name.endswith(("layer_scalar", "linear_attn.norm.weight")):
        return torch.ones(width)
    if ".self_attn." in name:  # Gemma 4 does not scale its scores
        return torch.full((width,), 0.3 if model.config["model_type"] == "gemma4_text" else 1.0) - model.norm_offset
    return gains(width) - model.norm_offset


def chunks(model: Published, name: str, shape: tuple[int, ...], generator: torch.Generator) -> Iterator[torch.Tensor]:
    """A matrix undoes the gains, so that no channel rules the router and the experts get about equal shares."""
    if len(shape) == 1:
        yield vector(model, name, shape[0])
        return
    cols = math.prod(shape[1:])
    scale = torch.ones(cols) if "embed_tokens" in name else cols**-0.5 / gains(cols)
    step = max(1, CHUNK_ELEMENTS // cols)
    for first in range(0, shape[0], step):
        yield torch.randn(min(step, shape[0] - first), cols, generator=generator) * scale


def write_weights(path: Path, model: Published, hollow: bool) -> None:
    shapes, header, end = model.shapes(), {}, 0
    for name in sorted(shapes, key=lambda name: not name.endswith(FLOAT32)):  # the wider first, to stay aligned
        dtype, size = ("F32", 4) if name.endswith(FLOAT32) else ("BF16", 2)
        start, end = end, end + size * math.prod(shapes[name])
        header[name] = {"dtype": dtype, "shape": shapes[name], "data_offsets": [start, end]}
    text = json.dumps({"__metadata__": {"format": "pt"}, **header}).encode()
    text += b" " * (-len(text) % 8)
    generator = torch.Generator().manual_seed(0)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        if hollow:
            file.truncate(8 + len(text) + end)
            return
        for name in header:
            for chunk in chunks(model, name, shapes[name], generator):
                stored = chunk if name.endswith(FLOAT32) else chunk.bfloat16()
                file.write(stored.view(torch.uint8).numpy().tobytes())


def generate(folder: Path, model: Published, hollow: bool = False) -> Path:
    """Gives `folder`, after writing it if it is not there. An interrupted run leaves nothing under that name.

    A hollow model's weights are zeros that take no room on the disk.
    """
    if not folder.is_dir():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write_json(partial / "config.json", model.config)
        write_weights(partial / "model.safetensors", model, hollow)
        write_tokenizer(partial)
        partial.rename(folder)
    return folder
