"""Twins: tiny random checkpoints laid out like published models.

The style of config.json and the tensor names follow the published checkpoints. Widths, the window and the RoPE
base are shrunk so that 128 tokens exercise them. transformers takes no part in making one, so that it can judge.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file

from . import gemma3, gemma4, lfm2, llama, qwen, qwen_vl
from .files import write_json, write_shards
from .tokenizer import WORDS, write_tokenizer
from .weights import Weights

__all__ = ["BY_NAME", "FAMILIES", "FULL_DEPTH", "NEW_FAMILIES", "PICTURE_FAMILIES", "REMOVE", "WORDS", "make_twin"]

REMOVE = object()  # as the value of an override, leaves the key out of config.json

BY_NAME = llama.FAMILIES | gemma4.FAMILIES | gemma3.FAMILIES | qwen.FAMILIES | lfm2.FAMILIES
FAMILIES = list(llama.FAMILIES)
NEW_FAMILIES = [name for name in BY_NAME if name not in FAMILIES]
BY_NAME |= qwen_vl.FAMILIES
PICTURE_FAMILIES = ["qwen2_vl", "qwen2_5_vl", "qwen3_5", "gemma4"]

# The options that give the layers of Gemma 4 31B, Qwen3.5 9B, LFM2-8B-A1B, Qwen2-VL-7B and Qwen2.5-VL-7B.
FULL_DEPTH = {
    "gemma4": {"layers": 60},
    "qwen3_5": {"layers": 32},
    "lfm2_moe": {"layers": 24, "num_dense_layers": 2, "num_experts": 32, "num_experts_per_tok": 4},
    "qwen2_vl": {"layers": 28, "vision_config": {"depth": 32}},
    "qwen2_5_vl": {"layers": 28, "vision_config": {"depth": 32, "fullatt_block_indexes": [7, 15, 23, 31]}},
}

SECTIONS = ("text_config", "vision_config", "audio_config")
OUTER_KEYS = (*SECTIONS, "architectures", "model_type", "quantization_config", "tie_word_embeddings")
# The tensors keep these as they were if an override removes them: transformers' defaults are far too large.
KEPT_KEYS = ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads")


def overridden(config, overrides):
    result = dict(config)
    for key, value in overrides.items():
        merges = key in SECTIONS and isinstance(value, dict)
        result[key] = overridden(config.get(key) or {}, value) if merges else value
    return {key: value for key, value in result.items() if value is not REMOVE}


def placed(config, overrides):
    """The overrides, each moved to where this config keeps its key."""
    if "text_config" not in config:
        return overrides
    outer = {key: value for key, value in overrides.items() if key in OUTER_KEYS}
    inner = {key: value for key, value in overrides.items() if key not in OUTER_KEYS or key == "tie_word_embeddings"}
    return outer | {"text_config": inner | overrides.get("text_config", {})}


def with_dtype(config, dtype):
    name = str(dtype).removeprefix("torch.")
    sections = {key: with_dtype(config[key], dtype) for key in SECTIONS if config.get(key)}
    return config | sections | {key: name for key in ("dtype", "torch_dtype") if key in config}


def make_twin(folder, family, *, layers=None, dtype=torch.bfloat16, shard_bytes=None, seed=0, **options):
    """Write a twin into `folder`, and give its Path.

    Options override config keys. Where there is a text_config they go into it, but for OUTER_KEYS;
    `tie_word_embeddings` goes into both, and `text_config`, `vision_config` and `audio_config` are merged key by key.
    The tensors follow the overridden config as transformers reads it, defaults included, but for KEPT_KEYS.
    Some options choose a layout on disk: `stacked_experts` (Gemma 4, Qwen3.5), `unused_kv` (Gemma 4), and for
    Qwen2-VL and Qwen2.5-VL `nested` (a text_config) and `module_names` (model.visual.*, model.language_model.*).
    """
    folder, twin = Path(folder), BY_NAME[family]
    folder.mkdir(parents=True, exist_ok=True)
    layers = layers or options.get("num_hidden_layers") or twin.layers
    layout = {key: options.pop(key, usual) for key, usual in twin.layout.items()}
    style = {key: options.pop(key, usual) for key, usual in twin.style.items()}
    base = with_dtype(twin.config(layers, **style), dtype)
    config = overridden(base, placed(base, {"num_hidden_layers": layers} | options))
    for name, content in (twin.files | {"config.json": config}).items():
        write_json(folder / name, content)

    usual = base.get("text_config", base)
    fixed = {"num_hidden_layers": layers, "model_type": usual["model_type"]}
    text = {key: usual[key] for key in KEPT_KEYS if key in usual} | config.get("text_config", config) | fixed
    weights = Weights(seed, text["hidden_size"])
    twin.draw(weights, text, config, **layout)
    tensors = {
        name: torch.from_numpy(values).to(torch.float32 if name in weights.float32 else dtype)
        for name, values in weights.arrays.items()
    }
    if shard_bytes:
        write_shards(folder, tensors, shard_bytes)
    else:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder, family)
    return folder
