"""The sizes of three published models: the tensors of each kind of layer, and the arithmetic of its forward pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from generated import Shapes
from measure import Json


@dataclass(frozen=True)
class Part:
    """Half of a layer."""

    tensors: Shapes
    flops: int  # for one sequence


def products(tensors: Shapes, length: int) -> int:
    """Each token multiplies and adds once for each weight of a matrix or a convolution."""
    return 2 * length * sum(math.prod(shape) for shape in tensors.values() if len(shape) > 1)


def weights(prefix: str, **shapes: tuple[int, ...]) -> Shapes:
    return {f"{prefix}{name}.weight": shape for name, shape in shapes.items()}


def norms(config: Json, *names: str) -> Part:
    return Part(weights("", **dict.fromkeys(names, (config["hidden_size"],))), 0)


def attention(tensors: Shapes, width: int, length: int, window: int | None = None) -> Part:
    """Scores and their sum of values take two products of `width` for each pair that the mask lets through."""
    pairs = sum(min(seen, window or seen) for seen in range(1, length + 1))
    return Part(tensors, products(tensors, length) + 4 * width * pairs)


def mlp(prefix: str, names: str, hidden: int, width: int, length: int) -> Part:
    gate, up, down = names.split()
    tensors = weights(prefix, **{gate: (width, hidden), up: (width, hidden), down: (hidden, width)})
    return Part(tensors, products(tensors, length))


def dense_mlp(config: Json, length: int) -> Part:
    return mlp("mlp.", "gate_proj up_proj down_proj", config["hidden_size"], config["intermediate_size"], length)


def gemma4_layer(config: Json, index: int, length: int) -> list[Part]:
    hidden, sliding = config["hidden_size"], config["layer_types"][index] == "sliding_attention"
    head = config["head_dim" if sliding else "global_head_dim"]
    q = head * config["num_attention_heads"]
    kv = head * config["num_key_value_heads" if sliding else "num_global_key_value_heads"]
    shapes = weights("self_attn.", q_proj=(q, hidden), k_proj=(kv, hidden), o_proj=(hidden, q))
    shapes |= weights("self_attn.", q_norm=(head,), k_norm=(head,), **({"v_proj": (kv, hidden)} if sliding else {}))
    around = (f"{place}_layernorm" for place in ("input", "post_attention", "pre_feedforward", "post_feedforward"))
    mixer = attention(shapes, q, length, config["sliding_window"] if sliding else None)
    return [mixer, dense_mlp(config, length), norms(config, *around), Part({"layer_scalar": (1,)}, 0)]


def gated_delta(config: Json, length: int) -> Part:
    """Token by token, each element of a head's state decays (1), predicts (2), is corrected (2) and is read (2)."""
    hidden, heads, head = config["hidden_size"], config["linear_num_value_heads"], config["linear_value_head_dim"]
    mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * head
    rows = {"qkv": mixed, "z": heads * head, "a": heads, "b": heads}
    shapes = weights("linear_attn.in_proj_", **{name: (count, hidden) for name, count in rows.items()})
    shapes |= weights("linear_attn.", conv1d=(mixed, 1, config["linear_conv_kernel_dim"]), norm=(head,))
    shapes |= weights("linear_attn.", out_proj=(hidden, heads * head))
    shapes |= {"linear_attn.A_log": (heads,), "linear_attn.dt_bias": (heads,)}
    return Part(shapes, products(shapes, length) + 7 * length * heads * head * config["linear_key_head_dim"])


def gated_attention(config: Json, length: int) -> Part:
    hidden, head = config["hidden_size"], config["head_dim"]
    q, kv = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    shapes = weights("self_attn.", q_proj=(2 * q, hidden), k_proj=(kv, hidden), v_proj=(kv, hidden), o_proj=(hidden, q))
    return attention(shapes | weights("self_attn.", q_norm=(head,), k_norm=(head,)), q, length)


def qwen3_5_layer(config: Json, index: int, length: int) -> list[Part]:
    mixer = gated_delta if config["layer_types"][index] == "linear_attention" else gated_attention
    around = norms(config, "input_layernorm", "post_attention_layernorm")
    return [mixer(config, length), dense_mlp(config, length), around]


def lfm2_mixer(config: Json, index: int, length: int) -> Part:
    hidden, head = config["hidden_size"], config["hidden_size"] // config["num_attention_heads"]
    square, kv = (hidden, hidden), (head * config["num_key_value_heads"], hidden)
    if config["layer_types"][index] == "conv":
        shapes = weights(
            "conv.", in_proj=(3 * hidden, hidden), conv=(hidden, 1, config["conv_L_cache"]), out_proj=square
        )
        return Part(shapes, products(shapes, length))
    shapes = weights("self_attn.", q_proj=square, k_proj=kv, v_proj=kv, out_proj=square)
    return attention(shapes | weights("self_attn.", q_layernorm=(head,), k_layernorm=(head,)), hidden, length)


def lfm2_experts(config: Json, length: int) -> Part:
    hidden, count, width = config["hidden_size"], config["num_experts"], config["moe_intermediate_size"]
    router = weights("feed_forward.", gate=(count, hidden)) | {"feed_forward.expert_bias": (count,)}
    experts = [mlp(f"feed_forward.experts.{i}.", "w1 w3 w2", hidden, width, length) for i in range(count)]
    tensors = router | {name: shape for expert in experts for name, shape in expert.tensors.items()}
    return Part(tensors, products(router, length) + config["num_experts_per_tok"] * experts[0].flops)


def lfm2_layer(config: Json, index: int, length: int) -> list[Part]:
    dense = mlp("feed_forward.", "w1 w3 w2", config["hidden_size"], config["intermediate_size"], length)
    feed_forward = dense if index < config["num_dense_layers"] else lfm2_experts(config, length)
    return [lfm2_mixer(config, index, length), feed_forward, norms(config, "operator_norm", "ffn_norm")]


@dataclass(frozen=True)
class Published:
    """A text model cut down to one layer of each kind."""

    title: str
    recipe: str  # a file of bench/recipes
    kinds: dict[str, int]  # for each layer of `config`, how many the whole model has like it
    layer: Callable[[Json, int, int], list[Part]]
    config: Json
    final_norm: str = "norm"
    norm_offset: int = 0  # its norms multiply by this plus their weights

    def shapes(self) -> Shapes:
        table = (self.config["vocab_size"], self.config["hidden_size"])
        shapes = weights("model.", embed_tokens=table, **{self.final_norm: table[1:]})
        for index in range(len(self.kinds)):
            for part in self.layer(self.config, index, 1):
                shapes |= {f"model.layers.{index}.{name}": shape for name, shape in part.tensors.items()}
        return shapes | ({} if self.config["tie_word_embeddings"] else weights("", lm_head=table))

    def flops(self, samples: int, length: int) -> list[int]:
        """What each layer's forward pass needs. Norms, activations and softmax count for nothing."""
        return [
            samples * sum(part.flops for part in self.layer(self.config, i, length)) for i in range(len(self.kinds))
        ]


COMMON: Json = {"dtype": "bfloat16", "max_position_embeddings": 32768, "tie_word_embeddings": True}
GEMMA4: Json = COMMON | {
    "architectures": ["Gemma4ForCausalLM"],
    "model_type": "gemma4_text",
    "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"],
    "vocab_size": 262144,
    "hidden_size": 5376,
    "intermediate_size": 21504,
    "num_attention_heads": 32,
    "num_key_value_heads": 16,
    "head_dim": 256,
    "num_global_key_value_heads": 4,
    "global_head_dim": 512,
    "attention_k_eq_v": True,
    "sliding_window": 1024,
    "hidden_size_per_layer_input": 0,
    "hidden_activation": "gelu_pytorch_tanh",
    "final_logit_softcapping": 30.0,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
        "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25},
    },
}
QWEN3_5: Json = COMMON | {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "vocab_size": 248320,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_key_head_dim": 128,
    "linear_num_value_heads": 32,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
    "tie_word_embeddings": False,
}
LFM2_MOE: Json = COMMON | {
    "architectures": ["Lfm2MoeForCausalLM"],
    "model_type": "lfm2_moe",
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "num_dense_layers": 1,
    "vocab_size": 65536,
    "hidden_size": 2048,
    "intermediate_size": 7168,
    "moe_intermediate_size": 1792,
    "num_experts": 32,
    "num_experts_per_tok": 4,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "conv_L_cache": 3,
    "norm_eps": 1e-5,
    "rope_theta": 1e6,
}
MODELS = {
    "gemma4-31b": Published("Gemma 4 31B", "gemma4-awq.yaml", {"sliding": 50, "global": 10}, gemma4_layer, GEMMA4),
    "qwen3.5-9b": Published(
        "Qwen3.5 9B", "qwen3_5-awq.yaml", {"delta": 24, "attention": 8}, qwen3_5_layer, QWEN3_5, norm_offset=1
    ),
    "lfm2-8b-a1b": Published(
        "LFM2-8B-A1B",
        "lfm2-moe-awq.yaml",
        {"convolution, dense": 2, "attention, experts": 6, "convolution, experts": 16},
        lfm2_layer,
        LFM2_MOE,
        final_norm="embedding_norm",
    ),
}
