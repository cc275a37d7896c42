"""Gemma 3 with its SigLIP tower, in the style of 4B, and as a text model alone, in the style of 1B."""

from .family import SIZES, Family
from .tokenizer import GEMMA_MEDIA, media_ids
from .weights import branch

# The published text_config leaves nearly everything to these defaults.
DEFAULTS = {"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "query_pre_attn_scalar": 256}
IDS = media_ids(GEMMA_MEDIA)
MULTIMODAL = {
    "architectures": ["Gemma3ForConditionalGeneration"],
    "model_type": "gemma3",
    "torch_dtype": "bfloat16",
    **{f"{role}_token_index": IDS[f"{role}_token_id"] for role in ("boi", "eoi", "image")},
    "eos_token_id": [2],
    "initializer_range": 0.02,
    "mm_tokens_per_image": 4,
    "text_config": {
        "model_type": "gemma3_text",
        "hidden_size": 128,
        "intermediate_size": 384,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"},
        "sliding_window": 24,
        "vocab_size": 512,
    },
    "vision_config": {
        "model_type": "siglip_vision_model",
        "hidden_size": 32,
        "image_size": 56,
        "intermediate_size": 72,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "patch_size": 14,
        "vision_use_head": False,
    },
}
TEXT = SIZES | {
    "architectures": ["Gemma3ForCausalLM"],
    "model_type": "gemma3_text",
    "torch_dtype": "bfloat16",
    "attention_bias": False,
    "attention_dropout": 0.0,
    "attn_logit_softcapping": None,
    "cache_implementation": "hybrid",
    "final_logit_softcapping": None,
    "head_dim": 64,
    "hidden_activation": "gelu_pytorch_tanh",
    "initializer_range": 0.02,
    "pad_token_id": 0,
    "query_pre_attn_scalar": 48,
    "rms_norm_eps": 1e-6,
    "rope_local_base_freq": 100,
    "rope_scaling": None,
    "rope_theta": 1000,
    "sliding_window": 24,
    "sliding_window_pattern": 3,
    "use_cache": True,
}
FILES = {
    "preprocessor_config.json": {
        "processor_class": "Gemma3Processor",
        "image_processor_type": "Gemma3ImageProcessor",
        "size": {"height": 56, "width": 56},
    },
    "processor_config.json": {"processor_class": "Gemma3Processor", "image_seq_length": 4},
}


def draw_tower(weights, config):
    tower, width, patch = "vision_tower.vision_model", config["hidden_size"], config["patch_size"]
    weights.normal(f"{tower}.embeddings.patch_embedding.weight", 0.04, width, 3, patch, patch)
    weights.normal(f"{tower}.embeddings.patch_embedding.bias", 0.3, width)
    weights.normal(f"{tower}.embeddings.position_embedding.weight", 0.5, (config["image_size"] // patch) ** 2, width)
    for prefix in (f"{tower}.encoder.layers.{i}" for i in range(config["num_hidden_layers"])):
        for name in ("layer_norm1", "layer_norm2"):
            weights.norm(f"{prefix}.{name}", width, bias=True)
        for name in ("q", "k", "v", "out"):
            weights.plain(f"{prefix}.self_attn.{name}_proj", width, width, bias=True)
        weights.plain(f"{prefix}.mlp.fc1", config["intermediate_size"], width, bias=True)
        weights.plain(f"{prefix}.mlp.fc2", width, config["intermediate_size"], bias=True)
    weights.norm(f"{tower}.post_layernorm", width, bias=True)
    weights.norm("multi_modal_projector.mm_soft_emb_norm", width, offset=1)
    weights.normal("multi_modal_projector.mm_input_projection_weight", width**-0.5, width, weights.hidden)


def draw_layer(weights, prefix, config):
    gain, head_dim, bias = branch(config["num_hidden_layers"]), config["head_dim"], config.get("attention_bias")
    q, kv = config["num_attention_heads"] * head_dim, config["num_key_value_heads"] * head_dim
    weights.hot_norm(f"{prefix}.input_layernorm", offset=1)
    weights.attention(f"{prefix}.self_attn", q, kv, 1.0, bias=bias, out_bias=bias)
    weights.head_norms(f"{prefix}.self_attn", head_dim, offset=1)
    weights.norm(f"{prefix}.post_attention_layernorm", weights.hidden, gain, offset=1)
    weights.hot_norm(f"{prefix}.pre_feedforward_layernorm", offset=1)
    weights.mlp(f"{prefix}.mlp", config["intermediate_size"], 1.0)
    weights.norm(f"{prefix}.post_feedforward_layernorm", weights.hidden, gain, offset=1)


def draw(weights, config, whole):
    outer, tied = "language_model." if "text_config" in whole else "", whole.get("tie_word_embeddings", True)
    std = weights.hidden**-0.5
    weights.ends(f"{outer}model", config["vocab_size"], tied, head=f"{outer}lm_head", offset=1, std=std)
    for index in range(config["num_hidden_layers"]):
        draw_layer(weights, f"{outer}model.layers.{index}", DEFAULTS | config)
    if whole.get("vision_config"):
        draw_tower(weights, whole["vision_config"])


FAMILIES = {
    "gemma3": Family(lambda _layers: MULTIMODAL, draw, layers=6, files=FILES),  # the sixth is the first global one
    "gemma3_text": Family(lambda _layers: TEXT, draw),
}
