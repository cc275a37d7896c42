"""Runs vLLM's model code in float32 on the parameters that it loaded, to compare its logits with the source's."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from judge import distance, load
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


def attend(layer: Any, *qkv: torch.Tensor) -> torch.Tensor:
    """Causal attention over one sequence, with no cache."""
    q, k, v = (t.unflatten(1, (-1, layer.head_size)).transpose(0, 1) for t in qkv)
    seen = torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).tril().triu(1 - (layer.sliding_window or q.shape[1]))
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, seen, scale=layer.impl.scale, enable_gqa=True)
    return out.transpose(0, 1).flatten(1)


def compare(config: Any, model: Any, source: str, text: Path) -> dict[str, float] | None:
    from vllm.forward_context import set_forward_context
    from vllm.model_executor.layers.attention import Attention
    from vllm.model_executor.layers.linear import UnquantizedLinearMethod

    if config.model_config.is_moe or config.model_config.is_hybrid:
        return None
    Attention.forward = attend
    for layer in model.modules():
        if hasattr(layer, "scheme"):
            layer.weight, layer.quant_method = torch.nn.Parameter(dense(layer)), UnquantizedLinearMethod()
            layer._input_quant_key = None  # or the activation before it would quantize its input
    model.float()

    def forward(input_ids: torch.Tensor, **_: Any) -> Any:
        with set_forward_context(None, config):
            hidden = model(input_ids=input_ids[0], positions=torch.arange(input_ids.shape[1]))
            return SimpleNamespace(logits=model.compute_logits(hidden)[None])

    return distance(load(source)[0], forward, windows(source, text, 4, 128))
