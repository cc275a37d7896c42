"""Twins: tiny random checkpoints laid out like published models.

The style of config.json and the tensor names follow the published checkpoints. Widths, the window and the RoPE
base are shrunk so that 128 tokens exercise them. transformers takes no part in making one, so that it can judge.
"""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

REMOVE = object()  # as the value of an override, leaves the key out of config.json

COMMON = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 384,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000.0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
FAMILIES = {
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

LOGIT_STD = 2.0
STACK_STD = 0.7  # what all residual branches together add to an embedding of size 1
HOT_GAIN, HOT_WEIGHT = 10.0, 0.3  # outlier channels: large activations meet modest weights

WORDS = (
    "the of and to in is that it for was on are as with they at be this from have or by one not but "
    "what all were when we there can an which their if do will each about how up out many some"
)
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def hot(width, value):
    """Per-channel factors: `value` on the outlier channels (one in 37), 1 elsewhere."""
    return np.where(np.arange(width) % 37 == 5, value, 1.0)


class Weights:
    """Draws tensors under their names on disk, scaled so that activations stay near size 1."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.arrays = {}

    def normal(self, name, std, *shape):
        self.arrays[name] = self.rng.normal(0, std, shape)

    def gains(self, width):
        return self.rng.lognormal(-0.1, 0.3, width)

    def norm(self, name, width, gain):
        self.arrays[f"{name}.weight"] = gain * self.gains(width)

    def hot_norm(self, name, width):
        self.norm(name, width, hot(width, HOT_GAIN))

    def linear(self, name, rows, cols, gain=1.0, *, hot_in=True, hot_out=False, bias=False):
        """A projection with outputs of size `gain`; `hot_in` says that its input has outliers."""
        columns = hot(cols, HOT_WEIGHT if hot_in else 1.0)
        columns /= np.linalg.norm(columns * hot(cols, HOT_GAIN if hot_in else 1.0))
        row_gains = gain * self.gains(rows) * hot(rows, HOT_GAIN if hot_out else 1.0)
        self.arrays[f"{name}.weight"] = self.rng.normal(0, 1, (rows, cols)) * columns * row_gains[:, None]
        if bias:
            self.normal(f"{name}.bias", 0.4 * gain, rows)


def draw_ends(weights, config):
    vocab, hidden = config["vocab_size"], config["hidden_size"]
    weights.normal("model.embed_tokens.weight", 1.0, vocab, hidden)
    if config.get("tie_word_embeddings"):
        signs = weights.rng.choice([-1.0, 1.0], hidden)  # they keep a tied head from echoing its input
        weights.norm("model.norm", hidden, signs * LOGIT_STD / hidden**0.5)
    else:
        weights.hot_norm("model.norm", hidden)
        weights.linear("lm_head", vocab, hidden, LOGIT_STD)


def draw_attention(weights, prefix, family, config, gain):
    hidden, heads = config["hidden_size"], config["num_attention_heads"]
    head_dim = config.get("head_dim") or (128 if family == "qwen3" else hidden // heads)
    q, kv = heads * head_dim, (config.get("num_key_value_heads") or heads) * head_dim
    out_bias = family in ("llama", "qwen3") and config.get("attention_bias")
    bias = out_bias or family == "qwen2"
    weights.linear(f"{prefix}.q_proj", q, hidden, 1.3, bias=bias)
    weights.linear(f"{prefix}.k_proj", kv, hidden, 1.3, bias=bias)
    weights.linear(f"{prefix}.v_proj", kv, hidden, bias=bias)
    weights.linear(f"{prefix}.o_proj", hidden, q, gain, hot_in=False, bias=out_bias)
    if family == "qwen3":
        weights.norm(f"{prefix}.q_norm", head_dim, 1.3)
        weights.norm(f"{prefix}.k_norm", head_dim, 1.3)


def draw_mlp(weights, prefix, family, config, gain):
    hidden, width = config["hidden_size"], config["intermediate_size"]
    bias = family == "llama" and config.get("mlp_bias")
    weights.linear(f"{prefix}.gate_proj", width, hidden, bias=bias)
    weights.linear(f"{prefix}.up_proj", width, hidden, hot_out=True, bias=bias)
    weights.linear(f"{prefix}.down_proj", hidden, width, gain, bias=bias)


def draw(family, config, layers, seed):
    weights = Weights(seed)
    draw_ends(weights, config)
    gain = 1.6 * STACK_STD / (2 * layers) ** 0.5
    for prefix in (f"model.layers.{i}" for i in range(layers)):
        weights.hot_norm(f"{prefix}.input_layernorm", config["hidden_size"])
        draw_attention(weights, f"{prefix}.self_attn", family, config, gain)
        weights.hot_norm(f"{prefix}.post_attention_layernorm", config["hidden_size"])
        draw_mlp(weights, f"{prefix}.mlp", family, config, gain)
    return weights.arrays


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n", encoding="utf-8")


def write_shards(folder, tensors, shard_bytes):
    """Shards and their index, cut by size so that layers straddle files."""
    shards, total = {}, 0
    for name in sorted(tensors):
        shards.setdefault(total // shard_bytes, {})[name] = tensors[name]
        total += tensors[name].nbytes
    weight_map = {}
    for number, shard in enumerate(shards.values(), 1):
        file = f"model-{number:05d}-of-{len(shards):05d}.safetensors"
        save_file(shard, folder / file, {"format": "pt"})
        weight_map |= dict.fromkeys(shard, file)
    write_json(folder / "model.safetensors.index.json", {"metadata": {"total_size": total}, "weight_map": weight_map})


def bpe(specials, alphabet, space, **options):
    """A tokenizer whose merges spell out common words. Special tokens take the first ids."""
    merges = list(dict.fromkeys((space + word[:i], word[i]) for word in WORDS.split() for i in range(len(word))))
    pieces = [*specials.values(), *alphabet, *(left + right for left, right in merges)]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges, **options))
    tokenizer.add_special_tokens(list(specials.values()))
    return tokenizer


def byte_level_tokenizer():
    specials = {"pad_token": "<|endoftext|>", "bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}
    tokenizer = bpe(specials, sorted(pre_tokenizers.ByteLevel.alphabet()), "\u0120")
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(SPLIT), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer, specials


def byte_fallback_tokenizer():
    """What a SentencePiece model becomes in tokenizer.json."""
    specials, space = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}, "\u2581"
    alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), space, *map(chr, range(33, 127))]
    tokenizer = bpe(specials, alphabet, space, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(space, prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(space, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    return tokenizer, specials


def write_tokenizer(folder, family):
    tokenizer, specials = byte_fallback_tokenizer() if family == "mistral" else byte_level_tokenizer()
    if family.startswith("qwen"):
        del specials["bos_token"]
    else:
        bos = specials["bos_token"]
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
        )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": 4096}
    write_json(folder / "tokenizer_config.json", specials | settings)
    (folder / "chat_template.jinja").write_text(
        "{% for turn in messages %}{{ turn.role + '\\n' + turn.content + eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}{{ 'assistant\\n' }}{% endif %}",
        encoding="utf-8",
    )


def make_twin(folder, family, *, layers=3, dtype=torch.bfloat16, shard_bytes=None, seed=0, **config_overrides):
    """Write a twin into `folder`, and give its Path.

    The tensors follow the overridden config as the family's model reads it: only Llama knows `mlp_bias`, and only
    Llama and Qwen3 know `attention_bias`. A size that is removed keeps its usual value in the tensors, but for
    `head_dim` and `num_key_value_heads`, which have defaults. The tokenizer always has some 400 to 500 ids.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    own = {"model_type": family, "num_hidden_layers": layers, "torch_dtype": str(dtype).removeprefix("torch.")}
    config = COMMON | FAMILIES[family] | own | config_overrides
    config = {key: value for key, value in config.items() if value is not REMOVE}
    write_json(folder / "config.json", config)

    sizes = {key: COMMON[key] for key in ("vocab_size", "hidden_size", "intermediate_size", "num_attention_heads")}
    tensors = {name: torch.from_numpy(a).to(dtype) for name, a in draw(family, sizes | config, layers, seed).items()}
    if shard_bytes:
        write_shards(folder, tensors, shard_bytes)
    else:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    write_tokenizer(folder, family)
    return folder
