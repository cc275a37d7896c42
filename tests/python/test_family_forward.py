"""The forward passes of the hybrid, Gemma and expert families against transformers', in float32."""

import pytest
import torch

from common import assert_agree, quern_logits, random_rows, read_tensors, reference_logits, smoothed_copy
from twins import NEW_FAMILIES, REMOVE

ROWS = random_rows(150, 1, 37)  # the first is longer than the windows, and than several chunks of the delta rule
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64, "rope_theta": 1000.0}
BY_KIND = {
    "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 500.0},
    "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
}
PROPORTIONAL = {"rope_type": "proportional", "partial_rotary_factor": 0.4, "factor": 2.0, "rope_theta": 300.0}
VARIANTS = {
    **{family: (family, {}) for family in NEW_FAMILIES},
    "Gemma 4, values of their own": (
        "gemma4",
        {"attention_k_eq_v": False, "attention_bias": True, "tie_word_embeddings": False},
    ),
    "Gemma 4, as transformers saves it": (
        "gemma4",
        {"layers": 12, "per_layer_config": {f"{i:02}": {"head_dim": 48, "num_key_value_heads": 1} for i in (5, 11)}},
    ),
    "Gemma 4, defaults": (
        "gemma4_text",
        {"layers": 8} | dict.fromkeys(["layer_types", "rope_parameters", "final_logit_softcapping"], REMOVE),
    ),
    "Gemma 4, scaled RoPEs": (
        "gemma4_text",
        {"rope_parameters": {"full_attention": PROPORTIONAL, "sliding_attention": YARN}},
    ),
    "Gemma 4, shared keys as values": ("gemma4_e", {"attention_k_eq_v": True, "unused_kv": False}),
    "Gemma 3, RoPE by kind": ("gemma3_text", {"rope_parameters": BY_KIND, "final_logit_softcapping": 5.0}),
    "Qwen3.5, tied, with YaRN": (
        "qwen3_5",
        {
            "layer_types": REMOVE,
            "full_attention_interval": 2,
            "tie_word_embeddings": True,
            "rope_parameters": YARN | {"partial_rotary_factor": 0.5, "mrope_section": [6, 5, 5]},
        },
    ),
    "Qwen3.5, experts apart": ("qwen3_5_moe", {"stacked_experts": False, "attention_bias": True}),
    "Qwen3-MoE, dense layers and a window": (
        "qwen3_moe",
        {
            "layers": 4,
            "decoder_sparse_step": 2,
            "mlp_only_layers": [3],
            "norm_topk_prob": False,
            "use_sliding_window": True,
            "sliding_window": 20,
        },
    ),
    "LFM2, biases": (
        "lfm2",
        {"conv_bias": True, "block_auto_adjust_ff_dim": False, "tie_embedding": False, "conv_L_cache": 4},
    ),
    "LFM2-MoE, plain routing": (
        "lfm2_moe",
        {"use_expert_bias": False, "norm_topk_prob": False, "routed_scaling_factor": 1.7, "dtype": torch.float16},
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits(variant, twin, sanitized_dir, tmp_path):
    family, options = VARIANTS[variant]
    model = twin(family, **options)
    assert_agree(quern_logits(sanitized_dir, model, ROWS, tmp_path), reference_logits(model, ROWS))


@pytest.mark.parametrize("family", ["gemma4_e", "gemma4_moe", "qwen3_5_moe"])
def test_logits_over_several_batches(family, twin, build_dir, tmp_path):
    """What lasts from batch to batch: lent caches, each layer's inputs, and an expert's tokens."""
    every_token = {"gemma4_moe": {"top_k_experts": 8}, "qwen3_5_moe": {"num_experts": 3, "num_experts_per_tok": 3}}
    model, rows = twin(family, **every_token.get(family, {})), random_rows(700, 900, 600, 5)
    assert_agree(quern_logits(build_dir, model, rows, tmp_path), reference_logits(model, rows), 1e-3)


RESCALED = {
    "gemma4": ["input_layernorm.weight", "pre_feedforward_layernorm.weight", "mlp.down_proj.weight"],
    "gemma4_e": ["5.input_layernorm.weight"],
    "gemma4_moe": ["pre_feedforward_layernorm_2.weight", "experts.gate_up_proj", "experts.down_proj"],
    "gemma3": ["input_layernorm.weight", "o_proj.weight"],
    "qwen3_5": ["in_proj_a.weight", "o_proj.weight", "post_attention_layernorm.weight"],
    "qwen3_5_moe": ["mlp.gate.weight", "shared_expert_gate.weight", "experts.down_proj"],
    "qwen3_moe": ["mlp.gate.weight", "experts.1.up_proj.weight", "experts.1.down_proj.weight"],
    "lfm2": ["operator_norm.weight", "conv.out_proj.weight", "conv.in_proj.bias", "self_attn.out_proj.weight"],
    "lfm2_moe": ["feed_forward.gate.weight", "experts.1.w1.weight", "experts.1.w2.weight"],
}


@pytest.mark.parametrize("family", RESCALED)
def test_smoothing_alone_keeps_the_logits(family, twin, sanitized_dir, tmp_path):
    model = twin(family, dtype=torch.float32, **({"conv_bias": True} if family == "lfm2" else {}))
    smoothed = smoothed_copy(sanitized_dir, model, ROWS, tmp_path)
    before, after = read_tensors(model), read_tensors(smoothed)
    assert sorted(after) == sorted(before)
    for ending in RESCALED[family]:
        names = [name for name in before if name.endswith(ending)]
        assert any(not torch.allclose(after[name], before[name], rtol=0.02) for name in names), ending
    assert_agree(reference_logits(smoothed, ROWS), reference_logits(model, ROWS))
