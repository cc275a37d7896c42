"""A bf16 checkpoint of random numbers with the shapes of Llama 3.2 1B: 2.5 GB that nobody has to download."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

SHARD_BYTES = 10**9
WEIGHT_STD = 0.02
CONFIG: dict[str, Any] = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "dtype": "bfloat16",
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "hidden_act": "silu",
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "tie_word_embeddings": True,
}
LLAMA_3_8B = CONFIG | {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "head_dim": 128,
    "tie_word_embeddings": False,
}

Shapes = dict[str, tuple[int, ...]]


def shapes(config: dict[str, Any]) -> Shapes:
    hidden, width = config["hidden_size"], config["intermediate_size"]
    q, kv = (config[heads] * config["head_dim"] for heads in ("num_attention_heads", "num_key_value_heads"))
    layer: Shapes = {
        "self_attn.q_proj": (q, hidden),
        "self_attn.k_proj": (kv, hidden),
        "self_attn.v_proj": (kv, hidden),
        "self_attn.o_proj": (hidden, q),
        "mlp.gate_proj": (width, hidden),
        "mlp.up_proj": (width, hidden),
        "mlp.down_proj": (hidden, width),
        "input_layernorm": (hidden,),
        "post_attention_layernorm": (hidden,),
    }
    modules: Shapes = {"embed_tokens": (config["vocab_size"], hidden)}
    modules |= {f"layers.{i}.{name}": layer[name] for i in range(config["num_hidden_layers"]) for name in layer}
    modules["norm"] = (hidden,)
    head: Shapes = {} if config["tie_word_embeddings"] else {"lm_head.weight": modules["embed_tokens"]}
    return {f"model.{name}.weight": shape for name, shape in modules.items()} | head


def size(shape: tuple[int, ...]) -> int:
    return torch.Size(shape).numel() * torch.bfloat16.itemsize


def cut_into_shards(tensors: Shapes, shard_bytes: int) -> list[Shapes]:
    """As transformers does: in the model's order, with a new file whenever the next tensor would not fit."""
    shards: list[Shapes] = []
    for name, shape in tensors.items():
        if not shards or sum(map(size, shards[-1].values())) + size(shape) > shard_bytes:
            shards.append({})
        shards[-1][name] = shape
    return shards


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n")


def write_weights(folder: Path, tensors: Shapes, shard_bytes: int) -> None:
    generator = torch.Generator().manual_seed(0)

    def draw(shape: tuple[int, ...]) -> torch.Tensor:
        mean = 1 if len(shape) == 1 else 0  # a norm's gains
        return torch.empty(shape).normal_(mean, WEIGHT_STD, generator=generator).bfloat16()

    shards, weight_map = cut_into_shards(tensors, shard_bytes), {}
    for number, shard in enumerate(shards, 1):
        file = f"model-{number:05d}-of-{len(shards):05d}.safetensors"
        save_file({name: draw(shape) for name, shape in shard.items()}, folder / file, {"format": "pt"})
        weight_map.update(dict.fromkeys(shard, file))
    index = {"metadata": {"total_size": sum(map(size, tensors.values()))}, "weight_map": weight_map}
    write_json(folder / "model.safetensors.index.json", index)


def write_tokenizer(folder: Path) -> None:
    """One token for each byte."""
    tokenizer = Tokenizer(
        models.BPE({byte: i for i, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})


def generate(folder: Path, config: dict[str, Any] = CONFIG, shard_bytes: int = SHARD_BYTES) -> Path:
    """Gives `folder`, after writing it if it is not there. An interrupted run leaves nothing under that name."""
    if not folder.is_dir():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write_json(partial / "config.json", config)
        write_weights(partial, shapes(config), shard_bytes)
        write_tokenizer(partial)
        partial.rename(folder)
    return folder
