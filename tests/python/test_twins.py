"""Twins stand in for published models, so transformers must read them as they were meant."""

import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from common import read_tensors
from judge import load
from twins import FAMILIES, FULL_DEPTH, NEW_FAMILIES, PICTURE_FAMILIES, REMOVE
from twins.pictures import picture_prompts, write_picture_rows

VARIANTS = [
    *((family, {}) for family in FAMILIES + NEW_FAMILIES),
    ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": REMOVE, "head_dim": 48}),
    ("llama", {"head_dim": REMOVE, "num_key_value_heads": REMOVE, "hidden_size": 96, "dtype": torch.float16}),
    ("mistral", {"intermediate_size": 200, "vocab_size": 523, "num_key_value_heads": 1, "shard_bytes": 200_000}),
    ("qwen2", {"tie_word_embeddings": True, "layers": 1, "dtype": torch.float32}),
    ("qwen3", {"attention_bias": True, "head_dim": REMOVE}),
    ("gemma4", {"attention_k_eq_v": False, "attention_bias": True, "tie_word_embeddings": False, "layers": 2}),
    ("gemma4", {"per_layer_config": {"2": {"head_dim": 48}}, "layer_types": REMOVE, "vision_config": None}),
    ("gemma4_e", {"unused_kv": False, "hidden_size_per_layer_input": 24, "audio_config": {"num_hidden_layers": 2}}),
    ("gemma3", {"head_dim": 32, "tie_word_embeddings": False, "layers": 1}),
    ("qwen3_5", {"layer_types": REMOVE, "full_attention_interval": 2, "tie_word_embeddings": True}),
    ("qwen3_5_moe", {"stacked_experts": False, "attention_bias": True}),
    ("qwen3_moe", {"decoder_sparse_step": 2, "mlp_only_layers": [3], "layers": 4}),
    ("lfm2", {"conv_bias": True, "block_auto_adjust_ff_dim": False, "tie_embedding": False, "conv_L_cache": 4}),
    ("lfm2_moe", {"use_expert_bias": False, "num_dense_layers": REMOVE}),
    ("qwen2_vl", {"nested": True, "module_names": True, "tie_word_embeddings": True}),
    ("qwen2_5_vl", {"nested": True}),
    ("qwen2_5_vl", {"tie_word_embeddings": True}),
    *(pytest.param(family, options, marks=pytest.mark.long) for family, options in FULL_DEPTH.items()),
]


@pytest.mark.parametrize(("family", "options"), VARIANTS)
def test_a_twin_loads_whole_and_gives_lively_logits(twin, family, options):
    model, faults = load(twin(family, **options))
    assert faults == []
    assert 1 < model(input_ids=torch.arange(128)[None], use_cache=False).logits.std() < 4


@pytest.mark.parametrize("family", [*PICTURE_FAMILIES, "qwen3_5_moe", "gemma4_moe", "gemma4_e", "gemma4_unified"])
@torch.no_grad()
def test_a_twin_sees_its_pictures(twin, family, tmp_path):
    model, faults = load(twin(family))
    (prompt,) = picture_prompts(twin(family), write_picture_rows(tmp_path, [2]))
    seen = model(**prompt, use_cache=False).logits[0]
    inverted = model(**prompt | {"pixel_values": 1 - prompt["pixel_values"]}, use_cache=False).logits[0]
    assert faults == []
    assert 1 < seen.std() < 4
    assert (seen - inverted)[-1].abs().max() > 0.01


@pytest.mark.parametrize(
    ("family", "name", "dtype"),
    [
        ("qwen3_5", "model.language_model.layers.0.linear_attn.A_log", torch.float32),
        ("qwen3_5", "mtp.fc.weight", torch.bfloat16),
        ("gemma4_e", "model.language_model.layers.5.self_attn.k_proj.weight", torch.bfloat16),
        ("lfm2_moe", "model.layers.1.feed_forward.expert_bias", torch.float32),
    ],
)
def test_a_twin_has_what_loading_does_not_show(twin, family, name, dtype):
    assert read_tensors(twin(family))[name].dtype == dtype


@pytest.mark.long
@pytest.mark.parametrize("family", NEW_FAMILIES)
@torch.no_grad()
def test_every_tensor_of_the_text_model_matters(twin, family):
    model, _ = load(twin(family))
    ids = torch.randint(16, 512, (1, 128), generator=torch.Generator().manual_seed(0))
    before = model(input_ids=ids, use_cache=False).logits
    for name, tensor in model.get_decoder().state_dict().items():
        kept = tensor.clone()
        tensor.view(-1)[::2] = 0
        assert (model(input_ids=ids, use_cache=False).logits - before).abs().max() > 0.01, name
        tensor.copy_(kept)


@pytest.mark.parametrize("family", [*FAMILIES, "gemma4", "gemma3", "qwen3_5", "qwen2_vl", "lfm2"])
def test_transformers_keeps_to_the_twins_tokenizer_file(twin, family):
    text = "When they're at the café,  42 of them\nwill say 你好."
    ids = Tokenizer.from_file(str(twin(family) / "tokenizer.json")).encode(text).ids
    tokenizer = AutoTokenizer.from_pretrained(twin(family))
    assert tokenizer(text).input_ids == ids
    assert tokenizer.decode(ids, skip_special_tokens=True) == text
