"""What describes a family of twins."""

from collections.abc import Callable
from dataclasses import dataclass, field

SIZES = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 384,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@dataclass(frozen=True)
class Family:
    config: Callable  # config(layers, **style) gives config.json, less num_hidden_layers
    draw: Callable  # draw(weights, the text model's config, the whole config, **layout)
    layers: int = 3
    layout: dict = field(default_factory=dict)  # the options that are not config keys, with their defaults
    files: dict = field(default_factory=dict)  # more JSON files, by name
    style: dict = field(default_factory=dict)  # as `layout`, for the options that `config` takes


def every(period, layers, usual):
    """layer_types with full attention in the last layer of each period."""
    return [usual if (i + 1) % period else "full_attention" for i in range(layers)]
