"""What Gemma 4 has for images and sound: towers, or in the unified model a projection each."""

import numpy as np

VISION = {
    "model_type": "gemma4_vision",
    "dtype": "bfloat16",
    "default_output_length": 70,
    "head_dim": 16,
    "hidden_activation": "gelu_pytorch_tanh",
    "hidden_size": 32,
    "intermediate_size": 72,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "patch_size": 16,
    "pooling_kernel_size": 3,
    "position_embedding_size": 256,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {"rope_theta": 100.0, "rope_type": "default"},
    "standardize": True,
    "use_clipped_linears": False,
}
AUDIO = {
    "model_type": "gemma4_audio",
    "dtype": "bfloat16",
    "conv_kernel_size": 5,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "output_proj_dims": 48,
    "subsampling_conv_channels": [128, 4],
    "use_clipped_linears": True,
}
UNIFIED_VISION = {
    "model_type": "gemma4_unified_vision",
    "mm_embed_dim": 32,
    "mm_posemb_size": 70,
    "model_patch_size": 12,
    "num_soft_tokens": 70,
    "output_proj_dims": 32,
    "patch_size": 4,
    "pooling_kernel_size": 3,
    "rms_norm_eps": 1e-6,
}
UNIFIED_AUDIO = {"model_type": "gemma4_unified_audio", "audio_embed_dim": 640, "rms_norm_eps": 1e-6}


def processor(stem, patch_size):
    patches = {"max_soft_tokens": 70, "patch_size": patch_size}
    return {
        "processor_class": f"{stem}Processor",
        "image_seq_length": 70,
        "image_processor": patches | {"image_processor_type": f"{stem}ImageProcessor"},
        "video_processor": patches | {"video_processor_type": f"{stem}VideoProcessor"},
        "feature_extractor": {"feature_extractor_type": f"{stem}AudioFeatureExtractor"},
    }


FILES = {"processor_config.json": processor("Gemma4", VISION["patch_size"])}
UNIFIED_FILES = {"processor_config.json": processor("Gemma4Unified", UNIFIED_VISION["patch_size"])}


def draw_clippable(weights, prefix, config, shapes):
    """Each Linear lies a level down, beside its bounds, which have no dimensions."""
    for name, (rows, cols) in shapes.items():
        weights.plain(f"{prefix}.{name}.linear", rows, cols)
        if config["use_clipped_linears"]:
            for bound, sign in {"input_min": -1, "input_max": 1, "output_min": -1, "output_max": 1}.items():
                weights.arrays[f"{prefix}.{name}.{bound}"] = np.array(sign * weights.rng.uniform(2, 4))


def draw_vision(weights, tower, config):
    width, wide = config["hidden_size"], config["intermediate_size"]
    weights.plain(f"{tower}.patch_embedder.input_proj", width, 3 * config["patch_size"] ** 2, 2.0)
    weights.normal(f"{tower}.patch_embedder.position_embedding_table", 0.4, 2, config["position_embedding_size"], width)
    attention = {f"{name}_proj": (width, width) for name in "qkvo"}
    mlp = {"gate_proj": (wide, width), "up_proj": (wide, width), "down_proj": (width, wide)}
    for prefix in (f"{tower}.encoder.layers.{i}" for i in range(config["num_hidden_layers"])):
        for name, gain in {"input": 1, "post_attention": 0.3, "pre_feedforward": 1, "post_feedforward": 0.3}.items():
            weights.norm(f"{prefix}.{name}_layernorm", width, gain)
        draw_clippable(weights, f"{prefix}.self_attn", config, attention)
        weights.head_norms(f"{prefix}.self_attn", config["head_dim"], 0.6)
        draw_clippable(weights, f"{prefix}.mlp", config, mlp)
    if config["standardize"]:
        weights.normal(f"{tower}.std_bias", 2.0, width)
        weights.arrays[f"{tower}.std_scale"] = weights.gains(width)


def draw_conformer(weights, prefix, config):
    width = config["hidden_size"]
    shapes = {f"self_attn.{name}": (width, width) for name in ("q_proj", "k_proj", "v_proj", "post")}
    shapes |= {"lconv1d.linear_start": (2 * width, width), "lconv1d.linear_end": (width, width)}
    norms = ["norm_pre_attn", "norm_post_attn", "norm_out", "lconv1d.pre_layer_norm", "lconv1d.conv_norm"]
    for block in ("feed_forward1", "feed_forward2"):
        shapes |= {f"{block}.ffw_layer_1": (4 * width, width), f"{block}.ffw_layer_2": (width, 4 * width)}
        norms += [f"{block}.pre_layer_norm", f"{block}.post_layer_norm"]
    draw_clippable(weights, prefix, config, shapes)
    for name in norms:
        weights.norm(f"{prefix}.{name}", width)
    weights.plain(f"{prefix}.self_attn.relative_k_proj", width, width)
    weights.normal(f"{prefix}.self_attn.per_dim_scale", 0.5, width // config["num_attention_heads"])
    weights.normal(f"{prefix}.lconv1d.depthwise_conv1d.weight", 0.5, width, 1, config["conv_kernel_size"])


def draw_audio(weights, tower, config):
    width, (first, second) = config["hidden_size"], config["subsampling_conv_channels"]
    front = f"{tower}.subsample_conv_projection"
    for name, (inputs, outputs) in {"layer0": (1, first), "layer1": (first, second)}.items():
        weights.normal(f"{front}.{name}.conv.weight", (9 * inputs) ** -0.5, outputs, inputs, 3, 3)
        weights.norm(f"{front}.{name}.norm", outputs)
    weights.plain(f"{front}.input_proj_linear", width, first // 4 * second)
    for index in range(config["num_hidden_layers"]):
        draw_conformer(weights, f"{tower}.layers.{index}", config)
    weights.plain(f"{tower}.output_proj", config["output_proj_dims"], width, bias=True)


def draw(weights, vision, audio):
    if vision:
        draw_vision(weights, "model.vision_tower", vision)
        weights.plain("model.embed_vision.embedding_projection", weights.hidden, vision["hidden_size"])
    if audio:
        draw_audio(weights, "model.audio_tower", audio)
        weights.plain("model.embed_audio.embedding_projection", weights.hidden, audio["output_proj_dims"])


def draw_unified(weights, vision, audio):
    """transformers renames all of the vision tensors as it loads them."""
    if vision:
        patch, width = 3 * vision["model_patch_size"] ** 2, vision["mm_embed_dim"]
        for name, size in {"patch_ln1": patch, "patch_ln2": width, "pos_norm": width}.items():
            weights.norm(f"model.vision_embedder.{name}", size, bias=True)
        weights.plain("model.vision_embedder.patch_dense", width, patch, bias=True)
        weights.normal("model.vision_embedder.pos_embedding", 0.4, vision["mm_posemb_size"], 2, width)
        weights.plain("model.embed_vision.embedding_projection", weights.hidden, vision["output_proj_dims"])
    if audio:
        weights.plain("model.embed_audio.embedding_projection", weights.hidden, audio["audio_embed_dim"])
