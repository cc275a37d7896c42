"""Qwen3-MoE, and Qwen3.5: dense or with experts, and with its tower or as a text model alone."""

from . import llama
from .family import SIZES, Family, every
from .tokenizer import QWEN_MEDIA, media_ids
from .weights import branch

EXPERTS = {"moe_intermediate_size": 128, "num_experts": 8, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.001}
QWEN3_MOE = {
    **llama.COMMON,
    **EXPERTS,
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "torch_dtype": "bfloat16",
    "attention_bias": False,
    "decoder_sparse_step": 1,
    "head_dim": 64,
    "max_window_layers": 48,
    "mlp_only_layers": [],
    "norm_topk_prob": True,
    "output_router_logits": False,
    "rope_scaling": None,
    "sliding_window": None,
    "tie_word_embeddings": False,
    "use_sliding_window": False,
}
TEXT = {key: value for key, value in SIZES.items() if key != "bos_token_id"} | {
    "model_type": "qwen3_5_text",
    "dtype": "bfloat16",
    "attention_bias": False,
    "attention_dropout": 0.0,
    "attn_output_gate": True,
    "full_attention_interval": 4,
    "head_dim": 64,
    "hidden_act": "silu",
    "initializer_range": 0.02,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_value_head_dim": 32,
    "mamba_ssm_dtype": "float32",
    "mlp_only_layers": [],
    "mtp_num_hidden_layers": 1,
    "mtp_use_dedicated_embeddings": False,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "mrope_interleaved": True,
        "mrope_section": [3, 3, 2],
        "partial_rotary_factor": 0.25,
        "rope_theta": 1000,
        "rope_type": "default",
    },
    "use_cache": True,
}
VISION = {
    "deepstack_visual_indexes": [],
    "depth": 2,
    "hidden_act": "gelu_pytorch_tanh",
    "hidden_size": 32,
    "in_channels": 3,
    "intermediate_size": 72,
    "num_heads": 2,
    "num_position_embeddings": 36,
    "out_hidden_size": 128,
    "patch_size": 16,
    "spatial_merge_size": 2,
    "temporal_patch_size": 2,
}
DEFAULTS = {
    "full_attention_interval": 4,
    "head_dim": 256,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_value_head_dim": 128,
}
FILES = {
    "preprocessor_config.json": {
        "processor_class": "Qwen3VLProcessor",
        "image_processor_type": "Qwen2VLImageProcessor",
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "merge_size": 2,
        "patch_size": 16,
        "size": {"shortest_edge": 64**2, "longest_edge": 256**2},
        "temporal_patch_size": 2,
    }
}


def text_config(layers):
    return TEXT | {"layer_types": every(4, layers, "linear_attention")}


def wrapped(text, model_type, architecture):
    return media_ids(QWEN_MEDIA) | {
        "architectures": [architecture],
        "model_type": model_type,
        "tie_word_embeddings": False,
        "text_config": text,
        "vision_config": VISION | {"model_type": model_type},
    }


def dense_config(layers):
    return wrapped(text_config(layers), "qwen3_5", "Qwen3_5ForConditionalGeneration")


def text_only_config(layers):
    """As transformers saves a fine-tune: the config still counts an MTP layer, but the files have none."""
    return text_config(layers) | {"architectures": ["Qwen3_5ForCausalLM"], "tie_word_embeddings": False}


def moe_config(layers):
    text = text_config(layers) | EXPERTS | {"model_type": "qwen3_5_moe_text", "shared_expert_intermediate_size": 256}
    del text["intermediate_size"]
    return wrapped(text, "qwen3_5_moe", "Qwen3_5MoeForConditionalGeneration")


def draw_routed(weights, prefix, config, gain, stacked=False):
    count = config.get("num_local_experts") or config["num_experts"]
    weights.linear(f"{prefix}.gate", count, weights.hidden, 2.5)
    weights.experts(f"{prefix}.experts", count, config["moe_intermediate_size"], 1.3 * gain, stacked=stacked)


def draw_qwen3_moe(weights, config, _whole):
    weights.ends("model", config["vocab_size"], config.get("tie_word_embeddings"))
    gain = branch(config["num_hidden_layers"])
    for index in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{index}"
        weights.hot_norm(f"{prefix}.input_layernorm")
        llama.draw_attention(weights, f"{prefix}.self_attn", config, gain)
        weights.hot_norm(f"{prefix}.post_attention_layernorm")
        if index in (config.get("mlp_only_layers") or []) or (index + 1) % config.get("decoder_sparse_step", 1):
            weights.mlp(f"{prefix}.mlp", config["intermediate_size"], gain)
        else:
            draw_routed(weights, f"{prefix}.mlp", config, gain)


def draw_delta(weights, prefix, config, gain):
    heads, head_dim = config["linear_num_value_heads"], config["linear_value_head_dim"]
    mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * head_dim
    for name, rows in {"qkv": mixed, "z": heads * head_dim, "a": heads, "b": heads}.items():
        weights.linear(f"{prefix}.in_proj_{name}", rows, weights.hidden)
    weights.normal(f"{prefix}.conv1d.weight", 0.5, mixed, 1, config["linear_conv_kernel_dim"])
    weights.put_float32(f"{prefix}.A_log", weights.rng.uniform(-3.0, 0.5, heads))
    weights.arrays[f"{prefix}.dt_bias"] = weights.rng.uniform(-3.0, 0.5, heads)
    weights.put_float32(f"{prefix}.norm.weight", weights.gains(head_dim))
    weights.plain(f"{prefix}.out_proj", weights.hidden, heads * head_dim, 1.3 * gain)


def draw_layer(weights, prefix, config, kind, stacked):
    gain, head_dim, bias = branch(config["num_hidden_layers"]), config["head_dim"], config.get("attention_bias")
    weights.hot_norm(f"{prefix}.input_layernorm", offset=1)
    if kind == "linear_attention":
        draw_delta(weights, f"{prefix}.linear_attn", config, gain)
    else:
        q, kv = config["num_attention_heads"] * head_dim, config["num_key_value_heads"] * head_dim
        weights.attention(f"{prefix}.self_attn", q, kv, 3 * gain, bias=bias, out_bias=bias, gated=True)
        weights.head_norms(f"{prefix}.self_attn", head_dim, offset=1)
    weights.hot_norm(f"{prefix}.post_attention_layernorm", offset=1)
    if config["model_type"] == "qwen3_5_moe_text":
        draw_routed(weights, f"{prefix}.mlp", config, gain, stacked)
        weights.mlp(f"{prefix}.mlp.shared_expert", config["shared_expert_intermediate_size"], gain)
        weights.linear(f"{prefix}.mlp.shared_expert_gate", 1, weights.hidden)
    else:
        weights.mlp(f"{prefix}.mlp", config["intermediate_size"], gain)


def draw_mtp(weights, config):
    """Its experts are never stacked."""
    for index in range(config["mtp_num_hidden_layers"]):
        draw_layer(weights, f"mtp.layers.{index}", config, "full_attention", stacked=False)
    weights.plain("mtp.fc", weights.hidden, 2 * weights.hidden)
    for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"):
        weights.norm(f"mtp.{name}", weights.hidden, offset=1)


def draw_tower(weights, config):
    tower, width, wide = "model.visual", config["hidden_size"], config["intermediate_size"]
    patch = (config["in_channels"], config["temporal_patch_size"], config["patch_size"], config["patch_size"])
    weights.normal(f"{tower}.patch_embed.proj.weight", 0.04, width, *patch)
    weights.normal(f"{tower}.patch_embed.proj.bias", 0.3, width)
    weights.normal(f"{tower}.pos_embed.weight", 0.5, config["num_position_embeddings"], width)
    shapes = {"attn.qkv": (3 * width, width), "attn.proj": (width, width)}
    shapes |= {"mlp.linear_fc1": (wide, width), "mlp.linear_fc2": (width, wide)}
    for prefix in (f"{tower}.blocks.{i}" for i in range(config["depth"])):
        for name in ("norm1", "norm2"):
            weights.norm(f"{prefix}.{name}", width, bias=True)
        for name, shape in shapes.items():
            weights.plain(f"{prefix}.{name}", *shape, bias=True)
    merged = config["spatial_merge_size"] ** 2 * width
    weights.norm(f"{tower}.merger.norm", width, bias=True)
    weights.plain(f"{tower}.merger.linear_fc1", merged, merged, bias=True)
    weights.plain(f"{tower}.merger.linear_fc2", config["out_hidden_size"], merged, bias=True)


def draw_qwen3_5(weights, config, whole, stacked_experts=False):
    config, multimodal = DEFAULTS | config, "text_config" in whole
    root = "model.language_model" if multimodal else "model"
    weights.ends(root, config["vocab_size"], whole.get("tie_word_embeddings"), offset=1)
    usual = every(config["full_attention_interval"], config["num_hidden_layers"], "linear_attention")
    for index, kind in enumerate(config.get("layer_types") or usual):
        draw_layer(weights, f"{root}.layers.{index}", config, kind, stacked_experts)
    if multimodal and config.get("mtp_num_hidden_layers"):
        draw_mtp(weights, config)
    if whole.get("vision_config"):
        draw_tower(weights, whole["vision_config"])


FAMILIES = {
    "qwen3_5": Family(dense_config, draw_qwen3_5, layers=4, files=FILES),
    "qwen3_5_text": Family(text_only_config, draw_qwen3_5, layers=4),
    "qwen3_5_moe": Family(moe_config, draw_qwen3_5, layers=4, layout={"stacked_experts": True}, files=FILES),
    "qwen3_moe": Family(lambda _layers: QWEN3_MOE, draw_qwen3_moe),
}
