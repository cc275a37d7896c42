"""Runs vLLM's model code in float32 on the parameters that it loaded, to compare its logits with the source's."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from judge import distance, load
from serve_layers import replace_kernels
from windows import windows

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -1.5, -2, -3, -4, -6])


def unpack(words: torch.Tensor, bits: int, count: int) -> torch.Tensor:
    """The first `count` unsigned codes of each row's bit stream."""
    stream, start = torch.nn.functional.pad(words.long() & 0xFFFFFFFF, (0, 1)), torch.arange(count) * bits
    return (stream[:, start // 32] | stream[:, start // 32 + 1] << 32) >> start % 32 & (1 << bits) - 1


def dense(layer: Any) -> torch.Tensor:
    """The float32 matrix that the parameters vLLM loaded stand for."""
    rows, cols = sum(layer.output_partition_sizes), layer.input_size_per_partition
    codes = (layer.weight_packed if hasattr(layer, "weight_packed") else layer.weight).data
    scale = layer.weight_scale.data.float()
    zero: torch.Tensor | int = 0
    if codes.dtype == torch.uint8:
        codes = E2M1[torch.stack([codes & 15, codes >> 4], -1).flatten(1).long()]
    elif codes.dtype == torch.int32:
        bits = codes.shape[1] * 32 // cols
        codes, zero = unpack(codes, bits, cols), 1 << bits - 1
        if hasattr(layer, "weight_zero_point"):
            zero = unpack(layer.weight_zero_point.data.T, bits, rows).T[..., None]
    if layer.weight_scale.dtype == torch.uint8:
        scale = torch.exp2(scale - 127)
    if hasattr(layer, "weight_global_scale"):
        scale = scale / layer.weight_global_scale.data.max()
    if scale.ndim == 1:
        scale = scale.repeat_interleave(torch.tensor(layer.output_partition_sizes))[:, None]
    elif block := getattr(layer, "weight_block_size", None):
        scale = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:rows, :cols]
    groups: torch.Tensor = (codes.float().unflatten(1, (scale.shape[1], -1)) - zero) * scale[..., None]
    return groups.flatten(1)


def dense_experts(layer: Any, stack: str, cols: int) -> torch.Tensor:
    """As `dense`, for the stack "w13" or "w2". vLLM gives it a Linear's parameters with one more axis in front."""
    parts = {name.removeprefix(f"{stack}_"): t for name, t in layer.named_parameters() if name.startswith(stack)}
    experts, rows = parts["weight_packed" if "weight_packed" in parts else "weight"].shape[:2]
    members = [rows // 2] * 2 if stack == "w13" else [rows]
    block = getattr(layer, "weight_block_size", None)
    sizes = dict(output_partition_sizes=members, input_size_per_partition=cols, weight_block_size=block)
    each = ({name: torch.atleast_1d(t[expert]) for name, t in parts.items()} for expert in range(experts))
    return torch.stack([dense(SimpleNamespace(**sizes, **tensors)) for tensors in each])


def decode(model: Any) -> None:
    from vllm.model_executor.layers.linear import UnquantizedLinearMethod

    for layer in model.modules():
        if hasattr(layer, "w13_weight_scale"):
            for stack, cols in dict(w13=layer.hidden_size, w2=layer.intermediate_size_per_partition).items():
                setattr(layer, f"{stack}_weight", torch.nn.Parameter(dense_experts(layer, stack, cols)))
        elif hasattr(layer, "scheme"):
            layer.weight, layer.quant_method = torch.nn.Parameter(dense(layer)), UnquantizedLinearMethod()
            layer._input_quant_key = None  # or the activation before it would quantize its input
    model.float()


def compare(config: Any, model: Any, source: str, text: Path) -> dict[str, float]:
    from vllm.forward_context import set_forward_context

    replace_kernels(model)
    decode(model)
    text_model = model.get_language_model() if hasattr(model, "language_model") else model

    def forward(input_ids: torch.Tensor, **_: Any) -> Any:
        with set_forward_context(None, config):
            hidden = text_model(input_ids=input_ids[0], positions=torch.arange(input_ids.shape[1]))
            return SimpleNamespace(logits=text_model.compute_logits(hidden)[None])

    return distance(load(source)[0], forward, windows(source, text, 4, 128))
