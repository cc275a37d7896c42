"""Twins stand in for published models, so transformers must read them as they were meant."""

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

from twins import FAMILIES, REMOVE

VARIANTS = [
    *((family, {}) for family in FAMILIES),
    ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": REMOVE, "head_dim": 48}),
    ("llama", {"head_dim": REMOVE, "num_key_value_heads": REMOVE, "hidden_size": 96, "dtype": torch.float16}),
    ("mistral", {"intermediate_size": 200, "vocab_size": 523, "num_key_value_heads": 1, "shard_bytes": 200_000}),
    ("qwen2", {"tie_word_embeddings": True, "layers": 1, "dtype": torch.float32}),
    ("qwen3", {"attention_bias": True, "head_dim": REMOVE}),
]


@pytest.mark.parametrize(("family", "options"), VARIANTS)
def test_a_twin_loads_whole_and_gives_lively_logits(twin, family, options):
    folder = twin(family, **options)
    model, faults = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(faults.values())
    assert 1 < model(torch.arange(128)[None]).logits.std() < 4


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_keeps_to_the_twins_tokenizer_file(twin, family):
    text = "When they're at the café,  42 of them\nwill say 你好."
    ids = Tokenizer.from_file(str(twin(family) / "tokenizer.json")).encode(text).ids
    tokenizer = AutoTokenizer.from_pretrained(twin(family))
    assert tokenizer(text).input_ids == ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == text
