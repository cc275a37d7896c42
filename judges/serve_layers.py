"""Plain float32 stand-ins for the layers whose work vLLM leaves to kernels. Each takes one sequence, and no cache."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

keys_and_values: dict[str, list[Tensor]] = {}  # by layer, for the layers that borrow them


def attend(layer: Any, queries: Tensor, *own: Tensor) -> Tensor:
    lender = layer.kv_sharing_target_layer_name
    keys_and_values[layer.layer_name] = pair = keys_and_values[lender] if lender else list(own)
    q, k, v = (t.reshape(len(t), -1, layer.head_size).transpose(0, 1) for t in (queries, *pair))
    seen = torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).tril().triu(1 - (layer.sliding_window or q.shape[1]))
    out = functional.scaled_dot_product_attention(q, k, v, seen, scale=layer.impl.scale, enable_gqa=True)
    return out.transpose(0, 1).flatten(1)


def convolve(layer: Any, x: Tensor) -> Tensor:
    """Causal and depthwise."""
    padded = functional.pad(x.T, (layer.weight.shape[-1] - 1, 0))
    return functional.conv1d(padded, layer.weight, layer.bias, groups=x.shape[1]).T


def short_convolution(layer: Any, x: Tensor, output: Tensor) -> None:
    before, after, values = layer.in_proj(x)[0].chunk(3, -1)
    output[:] = layer.out_proj(after * convolve(layer.conv, before * values))[0]


def gated_delta(layer: Any, hidden_states: Tensor) -> Any:
    widths, heads = [layer.key_dim, layer.key_dim, layer.value_dim], layer.num_v_heads
    mixed, z = layer.in_proj_qkvz(hidden_states)[0].split([sum(widths), layer.value_dim], -1)
    b, a = layer.in_proj_ba(hidden_states)[0].chunk(2, -1)
    q, k, v = functional.silu(convolve(layer.conv1d, mixed)).split(widths, -1)
    q, k = (t.unflatten(1, (layer.num_k_heads, -1)).repeat_interleave(heads // layer.num_k_heads, 1) for t in (q, k))
    q, k = (t * (t.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for t in (q, k))
    v, decay = v.unflatten(1, (heads, -1)), (-layer.A_log.exp() * functional.softplus(a + layer.dt_bias)).exp()
    state, out = torch.zeros(heads, layer.head_k_dim, layer.head_v_dim), torch.empty_like(v)
    for t in range(len(v)):
        state *= decay[t, :, None, None]
        state += k[t, :, :, None] * b[t, :, None, None].sigmoid() * (v[t, :, None] - k[t, :, None] @ state)
        out[t] = (q[t, :, None] @ state)[:, 0] * layer.head_k_dim**-0.5
    return layer._output_projection(out, z.unflatten(1, (heads, -1)))


def route(experts: Any, x: Tensor, logits: Tensor) -> Any:
    """The weights and the numbers of each token's experts."""
    if experts.custom_routing_function:
        return experts.custom_routing_function(x, logits, experts.top_k, experts.renormalize)
    scores = logits.sigmoid() if experts.scoring_func == "sigmoid" else logits.softmax(-1)
    bias = experts.e_score_correction_bias
    chosen = (scores if bias is None else scores + bias).topk(experts.top_k).indices
    weights = scores.gather(1, chosen)
    weights = weights / weights.sum(1, keepdim=True) if experts.renormalize else weights
    return weights * experts.routed_scaling_factor, chosen


def mixture(runner: Any, hidden_states: Tensor, router_logits: Tensor) -> Tensor:
    x, experts = hidden_states, runner.routed_experts
    weights, chosen = route(experts, x, runner.gate(x)[0] if runner.gate else router_logits)
    activation = {"silu": torch.nn.SiLU(), "gelu_tanh": torch.nn.GELU("tanh")}[experts.activation.value]
    out = torch.zeros_like(x)
    for expert, (gate_up, down) in enumerate(zip(experts.w13_weight, experts.w2_weight, strict=True)):
        gate, up = (x @ gate_up.T).chunk(2, -1)
        out += (weights * (chosen == expert)).sum(1, keepdim=True) * ((activation(gate) * up) @ down.T)
    return out + runner.shared_experts._layer(x) if runner.shared_experts else out


def replace_kernels(model: torch.nn.Module) -> None:
    from vllm.model_executor.layers.linear import ReplicatedLinear
    from vllm.model_executor.models import gemma4

    gemma4.gemma4_fused_routing_kernel_triton = gemma4.gemma4_routing_function_torch
    stand_ins = dict(
        Attention=attend,
        GateLinear=ReplicatedLinear.forward,
        MoERunner=mixture,
        QwenGatedDeltaNetAttention=gated_delta,
        ShortConv=short_convolution,
    )
    for layer in model.modules():
        if type(layer).__name__ in stand_ins:
            type(layer).forward = stand_ins[type(layer).__name__]
        if hasattr(layer, "use_fused_qk_norm_rope_gate"):
            vars(layer)["use_fused_qk_norm_rope_gate"] = False
