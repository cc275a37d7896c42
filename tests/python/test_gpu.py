"""Whole runs on the GPU, against transformers and the same runs on the CPU. Nothing here needs the network."""

import os
import subprocess

import numpy as np
import pytest
import torch

from common import (
    ALL_BUT_THE_DECODER,
    assert_agree,
    assert_same_tensors,
    quantization,
    read_tensors,
    usual_and_long,
    weights,
    write_recipe,
    write_rows,
)
from gpus import HELD_OUT, SEEN, any_gpu, quantize, scores
from judge import load, verdict
from twins import BY_NAME, PICTURE_FAMILIES
from twins.pictures import picture_prompts, write_picture_rows

CPU, CUDA = ["--device", "cpu"], ["--device", "cuda"]
INT4 = quantization(ignore=ALL_BUT_THE_DECODER)
AWQ = {"AWQModifier": {}, "QuantizationModifier": INT4}
# The others differ from one of these only in their sizes, or in the wrapping of their text model.
ONE_OF_EACH = set(BY_NAME) - {"gemma3", "gemma4_text", "gemma4_unified", "qwen3_5_text"}


@pytest.fixture
def gpu(build_dir):
    return any_gpu(build_dir)


@pytest.fixture
def on_both(quern, gpu, tmp_path):
    """on_both(model, how) gives the checkpoints of the GPU and of the CPU. `how` is options, or else modifiers."""

    def make(model, how, *more, **options):
        how = ["--recipe", write_recipe(tmp_path, **how)] if isinstance(how, dict) else how
        summary = quantize(quern, model, tmp_path / "gpu", *how, *more, *CUDA, env=gpu, **options)
        assert summary["device"].startswith("GPU")
        assert quantize(quern, model, tmp_path / "cpu", *how, *more, *CPU, **options)["device"].startswith("CPU")
        return tmp_path / "gpu", tmp_path / "cpu"

    return make


def assert_as_accurate(quern, model, made, *data):
    """Rougher products move some near ties, as another seed would. Where a few tokens change their experts, those
    make most of the KL, and its standard error says so.
    """
    of_gpu, of_cpu = (scores(quern, model, checkpoint, *data, *CPU) for checkpoint in made)
    assert of_gpu["kl"] == pytest.approx(of_cpu["kl"], rel=0.15, abs=of_cpu["kl_stderr"])
    return of_gpu["kl"]


def assert_logits_agree(build_dir, gpu, model, data, prompts, folder):
    """The probe leaves the device open, and would warn if it took the CPU. So the CPU's logits must differ."""
    found = []
    for env in (gpu, {"CUDA_VISIBLE_DEVICES": "", "EMULATED_GPU_CARDS": 0}):
        variables = os.environ | {name: str(value) for name, value in env.items()}
        subprocess.run([build_dir / "tests/c/probe_logits", model, data, folder / "logits"], check=True, env=variables)
        found.append(torch.from_numpy(np.fromfile(folder / "logits", np.float32)))
        (folder / "logits").unlink()
    assert not torch.equal(*found)
    with torch.no_grad():
        loaded = load(model)[0]
        want = torch.cat([loaded(**prompt, use_cache=False).logits[0] for prompt in prompts])
    assert_agree(found[0].reshape(want.shape), want)


@pytest.mark.parametrize("family", BY_NAME)
def test_logits(family, twin, build_dir, gpu, tmp_path):
    prompts = [{"input_ids": torch.tensor([row])} for row in SEEN[-3:]]
    assert_logits_agree(build_dir, gpu, twin(family), write_rows(tmp_path, SEEN[-3:]), prompts, tmp_path)


@pytest.mark.parametrize("family", usual_and_long(["gemma4"], PICTURE_FAMILIES))
def test_logits_with_pictures(family, twin, build_dir, gpu, tmp_path):
    model, data = twin(family), write_picture_rows(tmp_path, (2, 0, 1))
    assert_logits_agree(build_dir, gpu, model, data, picture_prompts(model, data), tmp_path)


@pytest.mark.parametrize("family", usual_and_long(ONE_OF_EACH, BY_NAME))
def test_awq(family, twin, quern, on_both):
    assert_as_accurate(quern, twin(family), on_both(twin(family), AWQ))


FP8_BY_HEAD = {"num_bits": 8, "type": "float", "strategy": "attn_head", "symmetric": True, "dynamic": False}
METHODS = {
    "GPTQ": ({"GPTQModifier": INT4},),
    "strict GPTQ": ({"GPTQModifier": INT4}, "--strict"),
    "refined": ({"QuantizationModifier": INT4}, "--refine"),
    "SmoothQuant": (["--scheme", "W8A8"],),
    "NVFP4": (["--scheme", "NVFP4"],),
    "static FP8": (["--scheme", "FP8"], "--strict"),
    "mix": (["--scheme", "W4A16", "--scheme", "W8A16", "--bits", 6],),
    "KV cache": ({"QuantizationModifier": INT4 | {"kv_cache_scheme": FP8_BY_HEAD}},),
    "imatrix": ({"QuantizationModifier": quantization(weights(observer="imatrix_mse"), ALL_BUT_THE_DECODER)},),
}
USUAL = [("llama", method) for method in ("GPTQ", "refined", "SmoothQuant", "NVFP4", "mix")]
FOR_VLLM_ALONE = [
    ("lfm2_moe", "SmoothQuant"),
    ("lfm2_moe", "NVFP4"),
    ("lfm2_moe", "static FP8"),
    ("gemma4_e", "KV cache"),
]
ALL = [(family, method) for family in ("llama", "lfm2_moe", "qwen3_5", "gemma4_e") for method in METHODS]


@pytest.mark.parametrize("case", usual_and_long(USUAL, ALL), ids=" ".join)
def test_other_methods(case, twin, quern, on_both):
    model = twin(case[0], layers=2) if case[0] == "llama" else twin(case[0])
    made = on_both(model, *METHODS[case[1]], "--engine", "vllm" if case in FOR_VLLM_ALONE else "transformers")
    assert_as_accurate(quern, model, made)


@pytest.mark.parametrize("family", usual_and_long(["qwen2_5_vl"], PICTURE_FAMILIES))
def test_a_tower_is_calibrated_on_pictures(family, twin, quern, on_both, tmp_path):
    data = ["--data", write_picture_rows(tmp_path, (1,) * 4)]
    keys = quantization(weights(4, None), ignore=["lm_head", "re:.*audio"])
    made = on_both(
        twin(family), {"AWQModifier": {}, "QuantizationModifier": keys}, *data, "--engine", "transformers", rows=None
    )
    assert_as_accurate(quern, twin(family), made, *data)


@pytest.mark.long
@pytest.mark.parametrize("family", ["qwen2_vl", "qwen2_5_vl"])
def test_a_bundle(family, twin, quern, gpu, on_both, tmp_path):
    """A twin's KL moves by a quarter when a few tokens are cut from the data, so the scales are compared instead."""
    data = ["--data", write_picture_rows(tmp_path, (1,) * 4)]
    made = on_both(twin(family), ["--scheme", "W8A8_SMOOTH"], *data, rows=None)
    got, want = ({name: value for name, value in read_tensors(folder).items() if "scale" in name} for folder in made)
    assert want
    torch.testing.assert_close(got, want, rtol=5e-3, atol=0)
    kl = scores(quern, twin(family), made[0], *data, *CPU)["kl"]
    assert scores(quern, twin(family), made[0], *data, *CUDA, env=gpu)["kl"] == pytest.approx(kl, rel=0.1)


@pytest.mark.long
@pytest.mark.parametrize("family", ["llama", "gemma4_e"])
def test_the_embedding_and_the_head(family, twin, quern, gpu, on_both):
    keys = quantization(weights(4, None), ignore=ALL_BUT_THE_DECODER[1:], targets=["Linear", "re:.*embed_tokens$"])
    made = on_both(twin(family), {"GPTQModifier": keys})
    kl = assert_as_accurate(quern, twin(family), made)
    assert scores(quern, twin(family), made[0], *CUDA, env=gpu)["kl"] == pytest.approx(kl, rel=1e-3)


WITHOUT_DATA = {
    "int4 with zero points": {"QuantizationModifier": quantization(weights(symmetric=False))},
    "an observer's search": {"QuantizationModifier": quantization(weights(observer="mse"))},
    "FP8 in blocks": ["--scheme", "FP8_BLOCK", "--engine", "transformers"],
    "NVFP4": {"QuantizationModifier": {"scheme": "NVFP4A16", "targets": ["Linear"], "ignore": ["lm_head"]}},
}


@pytest.mark.parametrize("name", WITHOUT_DATA)
def test_rounding_without_data_gives_the_bytes_of_the_cpu(name, twin, on_both):
    assert_same_tensors(*map(read_tensors, on_both(twin("llama", layers=2), WITHOUT_DATA[name], rows=None)))


def test_a_run_gives_the_same_bytes_again(twin, quern, gpu, tmp_path):
    how = ["--recipe", write_recipe(tmp_path, AWQModifier={}, GPTQModifier=INT4), *CUDA]
    for name in "ab":
        quantize(quern, twin("llama", layers=2), tmp_path / name, *how, env=gpu)
    assert_same_tensors(read_tensors(tmp_path / "a"), read_tensors(tmp_path / "b"))


@pytest.mark.parametrize("scheme", usual_and_long(["W4A16", "W8A8"], ["W4A16", "W8A8", "NVFP4", "FP8"]))
def test_eval_is_that_of_the_cpu(scheme, twin, quern, gpu, tmp_path):
    """Quantized activations round some near ties the other way."""
    model, tolerance = twin("llama", layers=2), 1e-4 if scheme == "W4A16" else 0.1
    quantize(quern, model, tmp_path / "out", "--scheme", scheme, *CPU)
    got, want = scores(quern, model, tmp_path / "out", *CUDA, env=gpu), scores(quern, model, tmp_path / "out", *CPU)
    assert got["source_perplexity"] == pytest.approx(want["source_perplexity"], rel=1e-5)
    assert got["kl"] == pytest.approx(want["kl"], rel=tolerance)


def test_transformers_loads_a_checkpoint_and_agrees_with_its_evaluation(twin, quern, gpu, tmp_path):
    pytest.importorskip("compressed_tensors")
    model, held_out = twin("qwen3"), write_rows(tmp_path, HELD_OUT).rename(tmp_path / "held-out.jsonl")
    summary = quantize(quern, model, tmp_path / "out", "--scheme", "W4A16", "--eval", held_out, env=gpu)
    assert summary["device"].startswith("GPU")
    judged = verdict(model, tmp_path / "out", HELD_OUT)
    assert judged["load_faults"] == 0
    assert summary["evaluation"]["kl"] == pytest.approx(judged["kl"], rel=0.02)
