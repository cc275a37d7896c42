"""Qwen2-VL and Qwen2.5-VL: Qwen2's decoder with three axes of positions, behind a tower."""

from . import llama
from .family import Family
from .tokenizer import QWEN_MEDIA, media_ids
from .weights import HOT_GAIN, branch, hot

SECTION = [4, 6, 6]
TEXT = {
    **llama.COMMON,
    **llama.CONFIGS["qwen2"],
    "torch_dtype": "bfloat16",
    "attention_dropout": 0.0,
    "initializer_range": 0.02,
    "rope_theta": 20.0,  # low, so that the slow frequencies, which are the width's, turn within a small picture
    "rope_scaling": {"type": "mrope", "mrope_section": SECTION},
    "use_cache": True,
}
PATCHES = {"in_chans": 3, "patch_size": 14, "spatial_merge_size": 2, "spatial_patch_size": 14, "temporal_patch_size": 2}
VISION = {
    "qwen2_vl": PATCHES | {"depth": 2, "embed_dim": 64, "hidden_size": 128, "mlp_ratio": 4, "num_heads": 4},
    "qwen2_5_vl": {
        **PATCHES,
        "depth": 3,
        "fullatt_block_indexes": [1],
        "hidden_act": "silu",
        "hidden_size": 64,
        "intermediate_size": 172,  # as the published 3420, it divides by 4 and not by 8
        "num_heads": 4,
        "out_hidden_size": 128,
        "tokens_per_second": 2,
        "window_size": 56,
    },
}
STEMS = {"qwen2_vl": "Qwen2VL", "qwen2_5_vl": "Qwen2_5_VL"}
IMAGE_PROCESSOR = {
    "image_processor_type": "Qwen2VLImageProcessor",
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
    "max_pixels": 224**2,
    "merge_size": 2,
    "min_pixels": 56**2,
    "patch_size": 14,
    "temporal_patch_size": 2,
}


def config_of(name, nested):
    """Flat, as published, or nested, as transformers saves a fine-tune."""
    outer = media_ids(QWEN_MEDIA) | {
        "architectures": [f"{STEMS[name]}ForConditionalGeneration"],
        "model_type": name,
        "tie_word_embeddings": False,
        "vision_config": VISION[name],
    }
    if not nested:
        return TEXT | outer
    text = {key: TEXT[key] for key in TEXT.keys() - {"architectures", "rope_scaling", "rope_theta", "torch_dtype"}}
    rope = {"mrope_section": SECTION, "rope_theta": TEXT["rope_theta"], "rope_type": "default", "type": "mrope"}
    text |= {"model_type": f"{name}_text", "dtype": "bfloat16", "rope_parameters": rope}
    vision = VISION[name] | {"model_type": f"{name}_vision", "dtype": "bfloat16", "in_channels": 3}
    return outer | {"dtype": "bfloat16", "text_config": text, "vision_config": vision}


def draw_block(weights, prefix, config, width, gated):
    """Qwen2.5-VL's blocks have a gated MLP, and norms without a bias."""
    gain = 1.6 * branch(config["depth"])
    for name in ("norm1", "norm2"):
        weights.norm(f"{prefix}.{name}", width, hot(width, HOT_GAIN), bias=not gated)
    weights.linear(f"{prefix}.attn.qkv", 3 * width, width, 1.3, bias=True)
    weights.plain(f"{prefix}.attn.proj", width, width, gain, bias=True)
    wide = config["intermediate_size"] if gated else width * config["mlp_ratio"]
    up, down = ("up_proj", "down_proj") if gated else ("fc1", "fc2")
    if gated:
        weights.linear(f"{prefix}.mlp.gate_proj", wide, width, bias=True)
    weights.linear(f"{prefix}.mlp.{up}", wide, width, hot_out=True, bias=True)
    weights.linear(f"{prefix}.mlp.{down}", width, wide, gain, bias=True)


def draw_tower(weights, config, gated):
    width, out = (
        config[key] for key in (("hidden_size", "out_hidden_size") if gated else ("embed_dim", "hidden_size"))
    )
    patch = (3, config["temporal_patch_size"], config["patch_size"], config["patch_size"])
    weights.normal("visual.patch_embed.proj.weight", 0.03, width, *patch)
    for index in range(config["depth"]):
        draw_block(weights, f"visual.blocks.{index}", config, width, gated)
    merged = config["spatial_merge_size"] ** 2 * width
    weights.norm("visual.merger.ln_q", width, bias=not gated)
    weights.linear("visual.merger.mlp.0", merged, merged, hot_in=False, hot_out=True, bias=True)
    weights.linear("visual.merger.mlp.2", out, merged, 1.3, bias=True)


def module_name(name):
    if name.startswith("model."):
        return name.replace("model.", "model.language_model.", 1)
    return f"model.{name}" if name.startswith("visual.") else name


def draw(weights, config, whole, module_names):
    draw_tower(weights, whole["vision_config"], gated=config["model_type"].startswith("qwen2_5"))
    llama.draw(weights, config | {"model_type": "qwen2"}, whole)
    if module_names:
        weights.arrays = {module_name(name): values for name, values in weights.arrays.items()}


def family(name):
    return Family(
        lambda _layers, nested: config_of(name, nested),
        draw,
        layout={"module_names": False},
        files={"preprocessor_config.json": IMAGE_PROCESSOR | {"processor_class": f"{STEMS[name]}Processor"}},
        style={"nested": False},
    )


FAMILIES = {name: family(name) for name in VISION}
