"""quern's forward pass against transformers', in float32."""

import json
import os
import platform

import pytest
import torch

from common import (
    FAMILIES,
    W4,
    assert_agree,
    quern_logits,
    random_rows,
    read_tensors,
    reference_logits,
    smoothed_copy,
)
from judge import judge
from twins import REMOVE
from windows import windows

ROWS = random_rows(150, 1, 37)
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
VARIANTS = {
    **{family: (family, {}) for family in FAMILIES},
    "f16 in shards": ("llama", {"dtype": torch.float16, "shard_bytes": 200_000}),
    "f32, untied, with biases": (
        "llama",
        {"dtype": torch.float32, "tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True},
    ),
    "defaults": (
        "llama",
        dict.fromkeys(["rope_scaling", "rope_theta", "num_key_value_heads", "head_dim", "rms_norm_eps"], REMOVE),
    ),
    "odd sizes": ("llama", {"hidden_size": 72, "intermediate_size": 101, "head_dim": 18, "num_key_value_heads": 1}),
    "linear RoPE": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}}),
    "dynamic RoPE": ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}),
    "YaRN": ("qwen2", {"rope_scaling": YARN}),
    "YaRN's options": (
        "qwen3",
        {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 0.5, "beta_fast": 8, "truncate": False}},
    ),
    "rope_parameters": ("qwen3", {"rope_theta": REMOVE, "rope_parameters": {"rope_type": "default", "rope_theta": 50}}),
    "no window": ("mistral", {"sliding_window": None}),
    "late windows": ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}),
    "layer_types": (
        "qwen3",
        {
            "use_sliding_window": True,
            "sliding_window": 16,
            "attention_bias": True,
            "head_dim": REMOVE,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        },
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_of_twins(variant, twin, sanitized_dir, tmp_path):
    family, options = VARIANTS[variant]
    model = twin(family, **options)
    assert_agree(quern_logits(sanitized_dir, model, ROWS, tmp_path), reference_logits(model, ROWS))


@pytest.mark.parametrize("level", ["plain", "baseline" if platform.machine() == "x86_64" else "neon"])
def test_logits_with_other_kernels_and_several_batches(level, twin, build_dir, tmp_path):
    model, rows = twin("mistral"), random_rows(900, 1000, 300, 2100, 5)
    got = quern_logits(build_dir, model, rows, tmp_path, os.environ | {"QUERN_KERNELS": level})
    assert_agree(got, reference_logits(model, rows), 1e-3)


def test_logits_of_the_real_model(real_model, build_dir, evaluation_text, tmp_path):
    rows = windows(real_model, evaluation_text, 2, 300)
    assert_agree(quern_logits(build_dir, real_model, rows, tmp_path), reference_logits(real_model, rows), 2e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_smoothing_alone_keeps_the_logits(family, twin, sanitized_dir, tmp_path):
    model = twin(family, dtype=torch.float32, attention_bias=True, mlp_bias=True)
    smoothed = smoothed_copy(sanitized_dir, model, ROWS, tmp_path)
    before, after = read_tensors(model), read_tensors(smoothed)
    for module in ("input_layernorm", "post_attention_layernorm", "self_attn.o_proj", "mlp.down_proj"):
        names = [name for name in before if name.endswith(f"{module}.weight")]
        assert any(not torch.allclose(after[name], before[name], rtol=0.02) for name in names), module
    assert_agree(reference_logits(smoothed, ROWS), reference_logits(model, ROWS))


def test_smoothing_the_real_model_costs_only_its_rounding(real_model, build_dir, evaluation_text, tmp_path):
    rows = windows(real_model, evaluation_text, 2, 256)
    smoothed = smoothed_copy(build_dir, real_model, rows, tmp_path)
    p, q = (reference_logits(model, rows).log_softmax(-1) for model in (real_model, smoothed))
    assert 0 < (p.exp() * (p - q)).sum(-1).mean() < 5e-4  # bf16 has 16 times the steps of int4, which costs 0.1


@pytest.mark.parametrize("family", FAMILIES)
def test_eval_gives_the_judges_figures(family, twin, sanitized_quern, evaluation_text, tmp_path):
    model, output = twin(family, vocab_size=2500), tmp_path / "out"  # more than one slice of the vocabulary
    sanitized_quern("quantize", model, *W4, "-o", output)
    data = ["--data", evaluation_text, "--samples", 9, "--seq-len", 128, "--json"]
    want = judge(model, output, evaluation_text, 9, 128)
    got = json.loads(sanitized_quern("eval", model, output, *data).stdout)
    for key in ("kl", "perplexity", "source_perplexity", "tokens", "top1"):
        assert got[key] == pytest.approx(want[key], rel=2e-3), key
    alone = json.loads(sanitized_quern("eval", output, *data).stdout)
    assert alone == {key: got[key] for key in ("tokens", "samples", "perplexity", "perplexity_stderr")}
