"""Every scheme from end to end: what transformers and vLLM's loader make of it, and whether `quern eval` agrees."""

import json
from collections import Counter
from statistics import geometric_mean

import pytest
import torch

from common import random_rows, read_config, read_tensors, write_recipe, write_rows
from judge import judge
from peer import run_oneshot
from schemes import ATTENTION, DOWN, EMBEDDING, GATE_UP, PRESETS, fp8, group, groups, int8, mix, preset, preset_group
from vllm_loader import run_serve_check
from windows import windows

SAMPLES, LENGTH = 8, 256
CASES = {name: preset(name) for name in PRESETS} | {
    "fp8 weights": groups(group(fp8("channel"))),
    "static int8": groups(group(int8("channel"), int8("tensor", symmetric=False))),
    "asymmetric tokens": groups(group(int8("channel"), int8("token", symmetric=False, dynamic=True))),
    "cache": preset("W8A16", kv_cache_scheme=fp8("tensor")),
    "cache by head": preset("FP8_DYNAMIC", kv_cache_scheme=fp8("attn_head")),
    "head": {"scheme": "W8A16"},
    "fp8 embedding": groups(group(fp8("channel"), targets=[EMBEDDING])),
    "int8 embedding": groups(preset_group("W8A16", [EMBEDDING]) | {"format": "naive-quantized"}),
    "mix": mix(FP8_DYNAMIC=[ATTENTION], NVFP4=[GATE_UP], W4A16=[DOWN]),
}
# transformers raises on this one, whichever tool wrote it.
VLLM_ONLY = {"packed embedding": mix(W8A16=[EMBEDDING])}
# The cases that vLLM serves, by a capability at which it does. Those at 89 have every format that it reads.
SERVED = {
    89: [
        *("W4A16", "W4A8", "W8A8", "FP8", "FP8_BLOCK", "fp8 weights", "NVFP4A16", "MXFP4A16", "MXFP8A16"),
        *("cache", "head", "packed embedding", "mix"),
    ],
    90: [
        *("W2A16", "W3A16", "W5A16", "W6A16", "W7A16", "W8A16", "W4A16_ASYM", "INT8", "W4AFP8", "FP8_DYNAMIC"),
        *("static int8", "asymmetric tokens", "cache by head"),
    ],
    100: ["NVFP4", "MXFP4", "MXFP4XFP8", "MXFP8"],
}


def engine(name):
    return "vllm" if any(name in names for names in SERVED.values()) else "transformers"


def long_unless(usual, names):
    return [pytest.param(name, marks=[] if name in usual else [pytest.mark.long]) for name in names]


@pytest.fixture(scope="module")
def model(twin):
    return twin("llama", layers=2, head_dim=64)  # vLLM wants fused FP8 blocks to be whole


@pytest.fixture(scope="module")
def calibration():
    return random_rows(*[128] * 8)


@pytest.fixture(scope="module")
def checkpoint(model, calibration, quern, tmp_path_factory):
    """checkpoint(name) gives quern's output for a case, and checkpoint(name, AWQModifier={}) puts AWQ in front."""
    made = {}

    def call(name, **before):
        if (key := (name, *before)) not in made:
            folder = tmp_path_factory.mktemp("scheme")
            recipe = write_recipe(folder, **before, QuantizationModifier=(CASES | VLLM_ONLY)[name])
            how = ["--recipe", recipe, "--data", write_rows(folder, calibration), "--engine", engine(name)]
            quern("quantize", model, *how, "-o", folder / "out")
            made[key] = folder / "out"
        return made[key]

    return call


@pytest.fixture(scope="module")
def evaluate(model, quern, evaluation_text, tmp_path_factory):
    """evaluate(checkpoint) gives the KL of `quern eval` on the judge's tokens."""
    rows = write_rows(tmp_path_factory.mktemp("rows"), windows(model, evaluation_text, SAMPLES, LENGTH))
    return lambda output: json.loads(quern("eval", model, output, "--data", rows, "--json").stdout)["kl"]


def judged_kl(model, output, text, samples=SAMPLES, length=LENGTH):
    report = judge(model, output, text, samples, length)
    assert report["first_faults"] == []
    return report["kl"]


def tolerance(output):
    """How far apart two correct programs may put the KL.

    A last bit that differs can tip an activation to the next code, and later layers then round quite differently. Over
    these 2,000 tokens that moves the KL by up to 0.9%, whereas leaving out the rounding of 8-bit activations beside
    8-bit weights takes off far more. With weights alone, the one difference is that transformers decodes FP4 to bf16.
    """
    config = read_config(output)["quantization_config"]
    rounds = config.get("kv_cache_scheme") or any(g.get("input_activations") for g in config["config_groups"].values())
    return 0.025 if rounds else 0.003


@pytest.mark.parametrize("name", CASES)
def test_transformers_loads_it_and_eval_agrees(name, model, checkpoint, evaluate, evaluation_text):
    output = checkpoint(name)
    assert evaluate(output) == pytest.approx(judged_kl(model, output, evaluation_text), rel=tolerance(output))


@pytest.mark.parametrize(
    "name", long_unless(["W4A8", "FP8_BLOCK", "MXFP4", "MXFP6A8", "static int8", "cache by head", "head", "mix"], CASES)
)
def test_eval_reads_llm_compressors_checkpoint(name, model, calibration, evaluate, evaluation_text, tmp_path):
    output = tmp_path / "theirs"
    run_oneshot(model, write_recipe(tmp_path, QuantizationModifier=CASES[name]), output, rows=calibration)
    assert evaluate(output) == pytest.approx(judged_kl(model, output, evaluation_text), rel=tolerance(output))


def test_eval_reads_a_packed_embedding_as_it_reads_the_same_codes_unpacked(checkpoint, evaluate):
    assert evaluate(checkpoint("packed embedding")) == evaluate(checkpoint("int8 embedding"))


@pytest.mark.parametrize("capability", long_unless([89], SERVED))
def test_vllm_loads_it(capability, checkpoint):
    names = SERVED[capability]
    done = run_serve_check(*map(checkpoint, names), capability=capability)
    reports = dict(zip(names, map(json.loads, done.stdout.splitlines()), strict=True))
    assert done.returncode == 0, "\n".join(f"{name}: {report}" for name, report in reports.items())
    layers = {name: sum(report["schemes"].values()) for name, report in reports.items()}
    assert layers == {name: {"head": 9, "packed embedding": 1}.get(name, 8) for name in names}


@pytest.mark.parametrize(
    "name", ["W4A16", "W4A16_ASYM", "W4A8", "W4AFP8", "NVFP4A16", "NVFP4", "MXFP4A16", "MXFP4", "mix"]
)
def test_awq_helps_at_four_bits(name, checkpoint, evaluate):
    assert evaluate(checkpoint(name, AWQModifier={})) < 0.9 * evaluate(checkpoint(name))


@pytest.mark.parametrize("name", ["W8A16", "W8A8", "static int8", "fp8 weights", "FP8_DYNAMIC", "MXFP6A16", "MXFP8"])
def test_awq_does_no_harm_to_wider_formats(name, checkpoint, evaluate):
    assert evaluate(checkpoint(name, AWQModifier={})) < evaluate(checkpoint(name))


@pytest.mark.parametrize("name", ["FP8", "FP8_BLOCK"])
def test_awq_does_no_harm_on_average_where_rows_share_a_float_scale(name, twin, calibration, quern, tmp_path):
    """Smoothing changes which errors FP8 makes but not their size. That moves one twin's KL some 7% either way."""
    data, output = write_rows(tmp_path, calibration), tmp_path / "out"

    def kl(model, **before):
        recipe = write_recipe(tmp_path, **before, QuantizationModifier=CASES[name])
        quern("quantize", model, "--recipe", recipe, "--data", data, "-o", output, "--force")
        return json.loads(quern("eval", model, output, "--samples", 2, "--json").stdout)["kl"]

    models = [twin("llama", layers=2, head_dim=64, seed=seed) for seed in range(12)]
    assert geometric_mean(kl(model, AWQModifier={"duo_scaling": False}) / kl(model) for model in models) < 1.05


def census(output):
    tensors = read_tensors(output)
    modules = [name.removesuffix(".weight_scale") for name in tensors if name.endswith(".weight_scale")]
    return Counter("NVFP4" if f"{m}.input_global_scale" in tensors else tensors[f"{m}.weight"].dtype for m in modules)


def check_split(model, recipe, expected, quern, text, folder, samples=4):
    rows, ours, theirs = windows(model, text, 4, 128), folder / "ours", folder / "theirs"
    quern("quantize", model, "--recipe", recipe, "--data", write_rows(folder, rows), "-o", ours)
    assert read_config(ours)["quantization_config"]["format"] == "mixed-precision"
    assert census(ours) == expected
    run_oneshot(model, recipe, theirs, rows=rows)
    assert judged_kl(model, ours, text, samples, 512) <= 1.05 * judged_kl(model, theirs, text, samples, 512)
    return ours


def test_the_published_mixed_recipe_runs_unchanged(shared, twin, quern, evaluation_text, tmp_path):
    model, recipe = twin("llama", layers=28), shared / "recipes/llama-fp8-nvfp4.yaml"
    check_split(model, recipe, {"NVFP4": 28, torch.float8_e4m3fn: 168}, quern, evaluation_text, tmp_path)


@pytest.mark.long
def test_the_same_split_on_the_real_model(real_model, quern, serve_check, evaluation_text, tmp_path):
    """The gate and up projections of the first half of its 30 layers are NVFP4, and all else is FP8."""
    early = [rf"re:.*layers\.{layer}\.mlp\.(gate|up)_proj" for layer in range(15)]
    recipe = write_recipe(tmp_path, QuantizationModifier=preset({"FP8_DYNAMIC": ["Linear"], "NVFP4": early}))
    expected = {"NVFP4": 30, torch.float8_e4m3fn: 180}
    # Input scales that differ by under 1% move this model's KL on four windows by 8%, so it takes sixteen.
    output = check_split(real_model, recipe, expected, quern, evaluation_text, tmp_path, samples=16)
    report, status = serve_check(output, capability=100)
    assert (status, sorted(report["schemes"].values())) == (0, [15, 105]), report
