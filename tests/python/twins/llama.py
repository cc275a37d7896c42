"""Llama, and the families that differ from it by a few keys."""

from .family import SIZES, Family
from .weights import branch

COMMON = SIZES | {"hidden_act": "silu", "rms_norm_eps": 1e-6, "rope_theta": 1000.0}
CONFIGS = {
    "llama": {
        "architectures": ["LlamaForCausalLM"],
        "tie_word_embeddings": True,
        "head_dim": 32,
        "rms_norm_eps": 1e-5,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "mistral": {
        "architectures": ["MistralForCausalLM"],
        "tie_word_embeddings": False,
        "rms_norm_eps": 1e-5,
        "sliding_window": 24,
    },
    "qwen2": {
        "architectures": ["Qwen2ForCausalLM"],
        "tie_word_embeddings": False,
        # As in the published config, a window is given but switched off.
        "sliding_window": 24,
        "use_sliding_window": False,
        "max_window_layers": 28,
    },
    "qwen3": {"architectures": ["Qwen3ForCausalLM"], "tie_word_embeddings": True, "head_dim": 64},
}


def draw_attention(weights, prefix, config, gain):
    family, heads = config["model_type"], config["num_attention_heads"]
    head_dim = config.get("head_dim") or (128 if family == "qwen3" else weights.hidden // heads)
    q, kv = heads * head_dim, (config.get("num_key_value_heads") or heads) * head_dim
    out_bias = family not in ("mistral", "qwen2") and config.get("attention_bias")
    weights.attention(prefix, q, kv, gain, bias=out_bias or family == "qwen2", out_bias=out_bias)
    if family.startswith("qwen3"):
        weights.head_norms(prefix, head_dim)


def draw(weights, config, _whole):
    weights.ends("model", config["vocab_size"], config.get("tie_word_embeddings"))
    gain = branch(config["num_hidden_layers"])
    bias = config["model_type"] == "llama" and config.get("mlp_bias")
    for prefix in (f"model.layers.{i}" for i in range(config["num_hidden_layers"])):
        weights.hot_norm(f"{prefix}.input_layernorm")
        draw_attention(weights, f"{prefix}.self_attn", config, gain)
        weights.hot_norm(f"{prefix}.post_attention_layernorm")
        weights.mlp(f"{prefix}.mlp", config["intermediate_size"], gain, bias=bias)


def family(name):
    return Family(lambda _layers: COMMON | CONFIGS[name] | {"model_type": name, "torch_dtype": "bfloat16"}, draw)


FAMILIES = {name: family(name) for name in CONFIGS}
