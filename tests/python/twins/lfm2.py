"""LFM2 in the style of 1.2B, whose config has older names for its keys, and LFM2-MoE in the style of 8B-A1B."""

import math

from .family import SIZES, Family
from .weights import branch

ATTENTION_LAYERS = (2, 6, 10, 14, 18, 21)
MLP_NAMES = ("w1", "w3", "w2")
COMMON = SIZES | {
    "conv_L_cache": 3,
    "conv_bias": False,
    "norm_eps": 1e-5,
    "pad_token_id": 0,
    "rope_theta": 1000.0,
    "use_cache": True,
}
DENSE = {key: value for key, value in COMMON.items() if key != "intermediate_size"} | {
    "architectures": ["Lfm2ForCausalLM"],
    "model_type": "lfm2",
    "torch_dtype": "bfloat16",
    "block_auto_adjust_ff_dim": True,
    "block_dim": 128,
    "block_ff_dim": 520,  # which comes to 384
    "block_ffn_dim_multiplier": 1.0,
    "block_mlp_init_scale": 1.0,
    "block_multiple_of": 128,
    "block_norm_eps": 1e-5,
    "block_out_init_scale": 1.0,
    "block_use_swiglu": True,
    "block_use_xavier_init": True,
    "conv_dim": 128,
    "conv_dim_out": 128,
    "conv_use_xavier_init": True,
    "initializer_range": 0.02,
    "num_heads": 4,
    "use_pos_enc": True,
}
MOE = COMMON | {
    "architectures": ["Lfm2MoeForCausalLM"],
    "model_type": "lfm2_moe",
    "dtype": "bfloat16",
    "moe_intermediate_size": 128,
    "norm_topk_prob": True,
    "num_dense_layers": 1,
    "num_experts": 8,
    "num_experts_per_tok": 2,
    "routed_scaling_factor": 1.0,
    "use_expert_bias": True,
}


def dense_config(layers):
    return DENSE | {"full_attn_idxs": [index for index in ATTENTION_LAYERS if index < layers]}


def moe_config(layers):
    return MOE | {"layer_types": ["full_attention" if i in ATTENTION_LAYERS else "conv" for i in range(layers)]}


def attends(config, index):
    if config.get("layer_types"):
        return config["layer_types"][index] == "full_attention"
    return config.get("full_attn_idxs") is None or index in config["full_attn_idxs"]


def dense_width(config):
    if config["model_type"] == "lfm2_moe":
        return config["intermediate_size"]
    width = config.get("block_ff_dim") or config["intermediate_size"]
    if not config.get("block_auto_adjust_ff_dim", True):
        return width
    multiplier, unit = config.get("block_ffn_dim_multiplier", 1.0), config.get("block_multiple_of", 256)
    return 2 * width // 3 if multiplier is None else unit * math.ceil(int(multiplier * (2 * width // 3)) / unit)


def draw_convolution(weights, prefix, config, gain):
    hidden, bias = weights.hidden, config.get("conv_bias")
    weights.linear(f"{prefix}.in_proj", 3 * hidden, hidden, bias=bias)
    weights.normal(f"{prefix}.conv.weight", 0.55, hidden, 1, config.get("conv_L_cache", 3))
    if bias:
        weights.normal(f"{prefix}.conv.bias", 0.3, hidden)
    weights.plain(f"{prefix}.out_proj", hidden, hidden, 0.6 * gain, bias)


def draw_attention(weights, prefix, config, gain):
    head_dim = config.get("head_dim") or weights.hidden // config["num_attention_heads"]
    q, kv = config["num_attention_heads"] * head_dim, config["num_key_value_heads"] * head_dim
    weights.attention(prefix, q, kv, 1.5 * gain, out="out_proj")
    weights.head_norms(prefix, head_dim, name="layernorm")


def draw_experts(weights, layer, config, gain):
    """Channel 0 is a constant that pulls every router logit down. The last expert chosen then weighs little, so that
    a rounding error that swaps it for the next does not drown the error of quantization."""
    prefix, count = f"{layer}.feed_forward", config.get("num_experts", 32)
    weights.linear(f"{prefix}.gate", count, weights.hidden, 2.5)
    weights.arrays["model.embed_tokens.weight"][:, 0] = 4.0
    weights.arrays[f"{prefix}.gate.weight"][:, 0] = (
        -0.3 * math.log2(count) / weights.arrays[f"{layer}.ffn_norm.weight"][0]
    )
    weights.experts(f"{prefix}.experts", count, config["moe_intermediate_size"], 1.3 * gain, names=MLP_NAMES)
    if config.get("use_expert_bias", True):
        weights.put_float32(f"{prefix}.expert_bias", weights.rng.normal(0, 0.4 / count, count))


def draw(weights, config, _whole):
    tied = config.get("tie_embedding", config.get("tie_word_embeddings", True))
    weights.ends("model", config["vocab_size"], tied, norm="embedding_norm")
    gain = branch(config["num_hidden_layers"])
    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}"
        weights.hot_norm(f"{prefix}.operator_norm")
        if attends(config, index):
            draw_attention(weights, f"{prefix}.self_attn", config, gain)
        else:
            draw_convolution(weights, f"{prefix}.conv", config, gain)
        weights.hot_norm(f"{prefix}.ffn_norm")
        if config["model_type"] == "lfm2_moe" and index >= config.get("num_dense_layers", 2):
            draw_experts(weights, prefix, config, gain)
        else:
            weights.mlp(f"{prefix}.feed_forward", dense_width(config), gain, names=MLP_NAMES)


FAMILIES = {"lfm2": Family(dense_config, draw, layers=4), "lfm2_moe": Family(moe_config, draw, layers=4)}
