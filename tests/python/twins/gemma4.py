"""Gemma 4 in the styles of 31B, 26B-A4B, E2B, the unified 12B and a text model alone."""

import numpy as np

from . import gemma4_towers as towers
from .family import SIZES, Family, every
from .tokenizer import GEMMA_MEDIA, media_ids
from .weights import HOT_GAIN, branch, hot

TEXT = SIZES | {
    "model_type": "gemma4_text",
    "dtype": "bfloat16",
    "attention_bias": False,
    "attention_dropout": 0.0,
    "attention_k_eq_v": True,
    "enable_moe_block": False,
    "expert_intermediate_size": None,
    "final_logit_softcapping": 8.0,
    "global_head_dim": 64,
    "head_dim": 32,
    "hidden_activation": "gelu_pytorch_tanh",
    "hidden_size_per_layer_input": 0,
    "initializer_range": 0.02,
    "num_attention_heads": 8,
    "num_experts": None,
    "num_global_key_value_heads": 2,
    "num_key_value_heads": 4,
    "num_kv_shared_layers": 0,
    "pad_token_id": 0,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "full_attention": {"partial_rotary_factor": 0.25, "rope_theta": 1000.0, "rope_type": "proportional"},
        "sliding_attention": {"rope_theta": 100.0, "rope_type": "default"},
    },
    "sliding_window": 24,
    "tie_word_embeddings": True,
    "top_k_experts": None,
    "use_bidirectional_attention": "vision",
    "use_cache": True,
    "use_double_wide_mlp": False,
    "vocab_size_per_layer_input": 512,
}
MOE = {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 128}
EDGE = {
    "attention_k_eq_v": False,
    "hidden_size_per_layer_input": 128,
    "num_global_key_value_heads": None,
    "num_key_value_heads": 2,
    "use_bidirectional_attention": None,
    "use_double_wide_mlp": True,
}
DEFAULTS = {
    "global_head_dim": 512,
    "head_dim": 256,
    "hidden_size_per_layer_input": 256,
    "num_key_value_heads": 4,
    "num_kv_shared_layers": 0,
    "vocab_size_per_layer_input": 262144,
}
UNIFIED_LACKS = {"hidden_size_per_layer_input": 0, "enable_moe_block": False}


def ending_in_full(kinds):
    return [*kinds[:-1], "full_attention"]


def text_config(layers, period=6):
    return TEXT | {"layer_types": ending_in_full(every(period, layers, "sliding_attention"))}


def wrapped(text, vision, audio=None, model_type="gemma4", architecture="Gemma4ForConditionalGeneration"):
    ids = media_ids(GEMMA_MEDIA)
    return ids | {
        "architectures": [architecture],
        "model_type": model_type,
        "dtype": "bfloat16",
        "eoa_token_index": ids["eoa_token_id"],
        "initializer_range": 0.02,
        "tie_word_embeddings": True,
        "vision_soft_tokens_per_image": 70,
        "text_config": text,
        "vision_config": vision,
        "audio_config": audio,
    }


def edge_config(layers):
    """The second half of the layers borrows keys and values, once the first half has a layer of each kind."""
    shared = layers // 2 if layers > 4 else 0
    text = text_config(layers, period=3) | EDGE | {"num_kv_shared_layers": shared}
    return wrapped(text, towers.VISION | {"use_clipped_linears": True, "standardize": False}, towers.AUDIO)


def unified_config(layers):
    text = text_config(layers) | {"model_type": "gemma4_unified_text", "num_global_key_value_heads": 1}
    architecture = "Gemma4UnifiedForConditionalGeneration"
    return wrapped(text, towers.UNIFIED_VISION, towers.UNIFIED_AUDIO, "gemma4_unified", architecture)


def head_sizes(config, index, sliding):
    """The size of a head, and the number of key heads."""
    own = {}
    if "per_layer_config" in config:  # as transformers saves it
        own = {int(key): value for key, value in config["per_layer_config"].items()}.get(index, {})
    elif not sliding:
        own = {"head_dim": config["global_head_dim"]}
        if config.get("attention_k_eq_v") and config.get("num_global_key_value_heads"):
            own["num_key_value_heads"] = config["num_global_key_value_heads"]
    return (config | own)["head_dim"], (config | own)["num_key_value_heads"]


def draw_attention(weights, prefix, config, index, sliding):
    head_dim, kv_heads = head_sizes(config, index, sliding)
    q, bias = config["num_attention_heads"] * head_dim, config.get("attention_bias")
    weights.attention(prefix, q, kv_heads * head_dim, 1.0, bias=bias, out_bias=bias)
    weights.head_norms(prefix, head_dim, 1.2 * head_dim**-0.25)  # the scores are not divided by anything
    if config.get("attention_k_eq_v") and not sliding:
        weights.drop(f"{prefix}.v_proj")


def draw_experts(weights, prefix, config, stacked):
    hidden, count = weights.hidden, config["num_experts"]
    weights.linear(f"{prefix}.router.proj", count, hidden, 2.5)
    weights.arrays[f"{prefix}.router.scale"] = hidden**0.5 * hot(hidden, HOT_GAIN) * weights.gains(hidden)
    weights.arrays[f"{prefix}.router.per_expert_scale"] = weights.gains(count)
    weights.hot_norm(f"{prefix}.pre_feedforward_layernorm_2")
    weights.experts(f"{prefix}.experts", count, config["moe_intermediate_size"], 1.0, stacked=stacked)
    weights.norm(f"{prefix}.post_feedforward_layernorm_1", hidden)
    weights.norm(f"{prefix}.post_feedforward_layernorm_2", hidden)


def draw_per_layer_source(weights, root, config):
    width = config["hidden_size_per_layer_input"]
    total = config["num_hidden_layers"] * width
    weights.normal(f"{root}.embed_tokens_per_layer.weight", width**-0.5, config["vocab_size_per_layer_input"], total)
    weights.plain(f"{root}.per_layer_model_projection", total, weights.hidden)
    weights.norm(f"{root}.per_layer_projection_norm", width)


def draw_layer(weights, prefix, config, index, gain, *, stacked_experts, unused_kv):
    hidden, sliding = weights.hidden, config["layer_types"][index] == "sliding_attention"
    shared = index >= config["num_hidden_layers"] - config["num_kv_shared_layers"]
    weights.hot_norm(f"{prefix}.input_layernorm")
    draw_attention(weights, f"{prefix}.self_attn", config, index, sliding)
    if shared and not unused_kv:
        weights.drop(*(f"{prefix}.self_attn.{name}" for name in ("k_proj", "v_proj", "k_norm")))
    weights.norm(f"{prefix}.post_attention_layernorm", hidden, gain * (0.6 if sliding else 1.2))
    weights.hot_norm(f"{prefix}.pre_feedforward_layernorm")
    doubled = shared and config.get("use_double_wide_mlp")
    weights.mlp(f"{prefix}.mlp", config["intermediate_size"] * (2 if doubled else 1), 1.0)
    weights.norm(f"{prefix}.post_feedforward_layernorm", hidden, gain)
    if config.get("enable_moe_block"):
        draw_experts(weights, prefix, config, stacked_experts)
    if width := config["hidden_size_per_layer_input"]:
        weights.plain(f"{prefix}.per_layer_input_gate", width, hidden)
        weights.plain(f"{prefix}.per_layer_projection", hidden, width)
        weights.norm(f"{prefix}.post_per_layer_input_norm", hidden, gain)


def draw(weights, config, whole, **layout):
    layers, unified = config["num_hidden_layers"], config["model_type"] == "gemma4_unified_text"
    kinds = ending_in_full(config.get("layer_types") or every(6, layers, "sliding_attention"))
    config = DEFAULTS | config | {"layer_types": kinds} | (UNIFIED_LACKS if unified else {})
    root = "model.language_model" if "text_config" in whole else "model"
    weights.ends(root, config["vocab_size"], whole.get("tie_word_embeddings", True), std=weights.hidden**-0.5)
    if config["hidden_size_per_layer_input"]:
        draw_per_layer_source(weights, root, config)
    level = 1.0  # the product of the layer scalars so far, which the branches follow so that each layer counts
    for index in range(layers):
        draw_layer(weights, f"{root}.layers.{index}", config, index, level * branch(layers), **layout)
        scalar = weights.rng.uniform(0.5, 1.6) / level
        weights.arrays[f"{root}.layers.{index}.layer_scalar"] = np.array([scalar])
        level *= scalar
    (towers.draw_unified if unified else towers.draw)(weights, whole.get("vision_config"), whole.get("audio_config"))


def family(config, files, layers=3, unused_kv=False):
    return Family(config, draw, layers, {"stacked_experts": True, "unused_kv": unused_kv}, files)


FAMILIES = {
    "gemma4": family(lambda layers: wrapped(text_config(layers), towers.VISION), towers.FILES),
    "gemma4_moe": family(lambda layers: wrapped(text_config(layers) | MOE, towers.VISION), towers.FILES),
    "gemma4_e": family(edge_config, towers.FILES, layers=6, unused_kv=True),
    "gemma4_unified": family(unified_config, towers.UNIFIED_FILES),
    "gemma4_text": family(lambda layers: text_config(layers) | {"architectures": ["Gemma4ForCausalLM"]}, {}),
}
