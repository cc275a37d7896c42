"""GPTQ and --refine in whole runs, judged by transformers, vLLM's loader and llm-compressor on tokens held out."""

import json
import shutil

import pytest
import torch

from common import (
    ALL_BUT_THE_DECODER,
    assert_same_tensors,
    changed_copy,
    quantization,
    random_rows,
    read_tensors,
    weights,
    write_recipe,
    write_rows,
)
from conftest import run
from judge import image_prompts, verdict
from peer import run_oneshot
from schemes import PRESETS, fp8, group, groups, int8, preset_group
from twins import BY_NAME, FULL_DEPTH
from twins.pictures import write_picture_rows, write_pictures
from vllm_loader import run_serve_check
from windows import windows

ROWS = random_rows(*[128] * 24)
SEEN, HELD_OUT = ROWS[:16], ROWS[16:]
INT4 = quantization(ignore=ALL_BUT_THE_DECODER)
LAYERS = "model.layers"


class Runs:
    """Checkpoints of one test, each in a folder of its own."""

    def __init__(self, quern, folder):
        self.quern, self.folder, self.count, self.summary = quern, folder, 0, None

    def make(self, model, *options, rows=SEEN, program=None, **modifiers):
        self.count += 1
        output = self.folder / f"out-{self.count}"
        how = ["--recipe", write_recipe(self.folder, **modifiers)] if modifiers else []
        data = ["--data", write_rows(self.folder, rows)] if rows else []
        done = (program or self.quern)("quantize", model, *how, *data, *options, "-o", output, "--json")
        self.summary = json.loads(done.stdout)
        return output

    def kl(self, model, checkpoint, rows=HELD_OUT):
        """By `quern eval`, which test_evaluation.py holds to the judge. It also reads what transformers cannot."""
        done = self.quern("eval", model, checkpoint, "--data", write_rows(self.folder, rows), "--json")
        return json.loads(done.stdout)["kl"]

    def fallbacks(self):
        return {fallback["kind"]: fallback for fallback in self.summary["fallbacks"]}

    def warned(self, words):
        return any(words in warning for warning in self.summary["warnings"])


@pytest.fixture
def runs(quern, tmp_path):
    return Runs(quern, tmp_path)


def judged(model, checkpoint, prompts=HELD_OUT):
    result = verdict(model, checkpoint, prompts)
    assert result["load_faults"] == 0
    return result["kl"]


def assert_served(*checkpoints):
    done = run_serve_check(*checkpoints)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.splitlines()) == len(checkpoints)


def long_but(quick, cases):
    return [pytest.param(case, marks=() if case in quick else pytest.mark.long) for case in cases]


@pytest.mark.parametrize("keys", [{}, pytest.param({"actorder": None, "dampening_frac": 0.1}, marks=pytest.mark.long)])
def test_strict_gptq_is_that_of_llm_compressor(keys, twin, runs, tmp_path):
    model = twin("llama", dtype=torch.float32)
    ours = runs.make(model, "--strict", GPTQModifier=quantization() | keys)
    run_oneshot(model, tmp_path / "recipe.yaml", tmp_path / "theirs", "float32", SEEN)
    assert judged(model, ours) == pytest.approx(judged(model, tmp_path / "theirs"), rel=0.05)
    name = f"{LAYERS}.0.self_attn.q_proj.weight_packed"
    assert (read_tensors(ours)[name] == read_tensors(tmp_path / "theirs")[name]).float().mean() > 0.9


@pytest.mark.parametrize("family", long_but(["llama", "qwen3_5_moe", "gemma4_e"], BY_NAME))
def test_each_method_beats_the_one_before(family, twin, runs, sanitized_quern):
    model = twin(family)
    plain = runs.make(model, QuantizationModifier=INT4)
    smoothed = runs.make(model, AWQModifier={}, QuantizationModifier=INT4)
    gptq = runs.make(model, GPTQModifier=INT4)
    both = runs.make(model, AWQModifier={}, GPTQModifier=INT4)
    refined = runs.make(model, "--refine", QuantizationModifier=INT4)
    plain, smoothed, gptq, both, refined = (runs.kl(model, made) for made in (plain, smoothed, gptq, both, refined))
    assert gptq < plain
    assert refined < both < smoothed
    # The sanitized search is slow, and MX has few ranges to try.
    keys = INT4 if family == "llama" else quantization(preset_group("MXFP4A16")["weights"], ignore=ALL_BUT_THE_DECODER)
    how = {"rows": [ROWS[0][:9], ROWS[1][:40]], "program": sanitized_quern}
    runs.make(model, "--refine", **how, GPTQModifier=keys)
    runs.make(model, **how, AWQModifier={}, GPTQModifier=keys)


@pytest.mark.parametrize("name", long_but(["W4A16_ASYM", "NVFP4", "W8A8", "FP8_BLOCK"], PRESETS))
def test_every_scheme_gains(name, twin, runs):
    model, keys = twin("llama"), groups(preset_group(name))
    made = [
        runs.make(model, "--engine", "transformers", *options, **{modifier: keys})
        for modifier, *options in (["QuantizationModifier"], ["GPTQModifier"], ["QuantizationModifier", "--refine"])
    ]
    plain, gptq, refined = (runs.kl(model, checkpoint) for checkpoint in made)
    assert max(gptq, refined) < plain
    layouts = [{name: (t.dtype, t.shape) for name, t in read_tensors(checkpoint).items()} for checkpoint in made]
    assert layouts[0] == layouts[1] == layouts[2]


STATIC_INT8 = groups(group(weights(), int8("tensor", symmetric=False)))
BESIDE_THE_WEIGHTS = {
    "a KV cache": (quantization() | {"kv_cache_scheme": fp8("tensor")}, {}),
    "an embedding and a head": (groups(group(fp8("channel"), targets=["Linear", "Embedding"]), ignore=[]), {}),
    "static inputs": (STATIC_INT8, {}),
    "F16": (quantization(), {"dtype": torch.float16}),
}


@pytest.mark.parametrize("case", BESIDE_THE_WEIGHTS)
def test_refining_gains_with(case, twin, runs):
    keys, form = BESIDE_THE_WEIGHTS[case]
    model, how = twin("llama", **form), ["--engine", "transformers"]
    made = [runs.make(model, *how, *more, AWQModifier={}, QuantizationModifier=keys) for more in ([], ["--refine"])]
    assert judged(model, made[1]) < 0.95 * judged(model, made[0])


def test_transformers_and_vllm_load_what_was_refined(twin, runs):
    dense, sparse = twin("qwen2"), twin("qwen3_moe")
    made = [
        runs.make(dense, "--scheme", "W4A16_ASYM", "--refine"),
        runs.make(dense, SmoothQuantModifier={}, GPTQModifier={"scheme": "W8A8", "ignore": ["lm_head"]}),
        runs.make(dense, GPTQModifier=quantization(ignore=[])),
        runs.make(sparse, "--scheme", "NVFP4", "--refine"),
        runs.make(dense, "--scheme", "NVFP4", "--scheme", "FP8_DYNAMIC", "--bits", 6, "--refine"),
    ]
    assert judged(dense, made[0]) == pytest.approx(runs.kl(dense, made[0]), rel=0.02)
    assert_served(*made)


@pytest.mark.parametrize("family", long_but(["qwen2_5_vl"], ["qwen2_vl", "qwen2_5_vl", "qwen3_5"]))
def test_a_tower_is_refined_on_pictures(family, twin, runs, tmp_path):
    model, data = twin(family), write_picture_rows(tmp_path, (1,) * 16)
    keys = quantization(weights(4, None), ignore=[], targets=[r"re:.*visual\.(blocks|merger).*(qkv|proj|fc.|mlp\.\d)$"])
    prompts = image_prompts(model, write_pictures(tmp_path, 4, seed=1))
    how = ["--data", data, "--engine", "transformers"]
    plain, refined = (
        judged(model, runs.make(model, *how, *more, rows=None, QuantizationModifier=keys), prompts)
        for more in ([], ["--refine"])
    )
    assert 0 < refined < 0.8 * plain


def test_pictures_pass_a_tower_that_stays_as_it_is(twin, runs, tmp_path):
    model, how = twin("qwen2_vl"), ["--data", write_picture_rows(tmp_path, (1,) * 16), "--scheme", "W4A16"]
    prompts = image_prompts(model, write_pictures(tmp_path, 4, seed=1))
    plain, refined = (judged(model, runs.make(model, *how, *more, rows=None), prompts) for more in ([], ["--refine"]))
    assert runs.summary["pictures"] == 16
    assert refined < plain


def test_the_same_threads_give_the_same_bytes(twin, runs):
    first, second = (runs.make(twin("lfm2_moe"), "--refine", "--threads", 2, GPTQModifier=INT4) for _ in range(2))
    assert_same_tensors(read_tensors(first), read_tensors(second))


def test_an_autoround_recipe_runs_as_refine_and_says_so(twin, runs):
    model = twin("llama")
    asked = runs.make(model, AutoRoundModifier=quantization() | {"iters": 200})
    assert runs.warned("--refine")
    assert_same_tensors(
        read_tensors(asked), read_tensors(runs.make(model, "--refine", QuantizationModifier=quantization()))
    )


def test_what_only_an_option_gives_is_warned_of(twin, runs):
    model = twin("llama")
    saved = runs.make(model, "--scheme", "W4A16", "--refine") / "recipe.yaml"
    runs.make(model, "--recipe", saved, "--refine")
    assert not runs.warned("--refine")
    again = runs.make(model, "--recipe", saved)
    assert runs.warned("saved by a run with --refine")
    assert "saved by a run with --refine" in (again / "README.md").read_text()
    for keys, options, warned in (
        ({}, [], False),
        ({"actorder": None}, [], True),
        ({"actorder": None}, ["--strict"], False),
    ):
        runs.make(model, *options, GPTQModifier=quantization() | keys)
        assert runs.warned("only with --strict") == warned


@pytest.mark.parametrize("tokens", [2, 24, 100])
def test_too_few_tokens_get_a_warning_and_do_no_harm(tokens, twin, runs):
    model, rows, how = twin("llama"), [SEEN[0][:tokens]], ["--scheme", "W4A16", "--group-size", 32]
    default = runs.make(model, *how, rows=rows)
    assert not runs.warned("shrinks")
    refined = runs.make(model, *how, "--refine", rows=rows)
    assert runs.warned(f"the data has {tokens} tokens, fewer than the")
    assert runs.fallbacks()["fewer tokens than inputs"]["most"] == tokens
    assert runs.kl(model, refined) <= runs.kl(model, default)


def test_a_hessian_that_will_not_factor_gets_more_damping(twin, runs, sanitized_quern):
    model, keys = twin("llama"), quantization() | {"dampening_frac": 0}
    made = runs.make(model, "--strict", rows=[SEEN[0][:16]], program=sanitized_quern, GPTQModifier=keys)
    assert runs.fallbacks()["more damping"]["count"] == runs.summary["quantized_modules"]
    assert runs.kl(model, made) < 1


@pytest.mark.parametrize("options", [[], ["--refine"]])
def test_a_starved_expert_borrows_tokens(options, twin, runs, tmp_path):
    def starve(tensors):
        tensors[f"{LAYERS}.1.feed_forward.expert_bias"][2] = -10

    fed = twin("lfm2_moe")
    made = runs.make(changed_copy(fed, tmp_path / "starved", starve), *options, GPTQModifier=INT4)
    assert "experts.2.w1" in runs.fallbacks()["borrowed statistics"]["modules"]
    bias = f"{LAYERS}.1.feed_forward.expert_bias"
    woken = changed_copy(made, tmp_path / "woken", lambda tensors: tensors[bias].copy_(read_tensors(fed)[bias]))
    assert runs.kl(fed, woken) < runs.kl(fed, runs.make(fed, QuantizationModifier=INT4))


def test_what_cannot_be_refined_is_refused(twin, sanitized_quern, tmp_path):
    def refusal(*how):
        return sanitized_quern("plan", twin("llama"), *how, status=2).stderr

    assert "give one of them" in refusal("--scheme", "W4A16", "--refine", "--strict")
    assert "makes a bundle" in refusal("--scheme", "W8A8_SMOOTH", "--refine")
    assert "AutoRoundModifier" in refusal("--recipe", write_recipe(tmp_path, AutoRoundModifier=INT4), "--strict")


def test_memory_is_that_of_one_layer_and_is_foreseen(twin, quern, build_dir, tmp_path):
    peaks = []
    for layers in (1, 4):
        model = twin("llama", layers=layers, intermediate_size=2048)
        how = [model, "--scheme", "W4A16", "--refine", "--samples", 8, "--seq-len", 128, "--threads", 2]
        done = run(["/usr/bin/time", "-f", "%M", build_dir / "quern", "quantize", *how, "-o", tmp_path / str(layers)])
        assert done.returncode == 0
        peaks.append(int(done.stderr.split()[-1]) << 10)
    assert peaks[1] < 1.1 * peaks[0]
    assert json.loads(quern("plan", *how, "--json").stdout)["peak_memory"] == pytest.approx(peaks[1], rel=0.25)


PUBLISHED = {
    "gemma4": "gemma4-awq-w4a16.yaml",
    "qwen3_5": "qwen3_5-awq-g32.yaml",
    "lfm2_moe": "lfm2-moe-awq-g32.yaml",
    "llama": "llama-fp8-nvfp4.yaml",
}


@pytest.mark.long
@pytest.mark.parametrize("family", PUBLISHED)
def test_refining_a_published_recipe_lowers_its_kl(family, twin, shared, runs):
    model, how = (
        twin(family, **FULL_DEPTH.get(family, {"layers": 28})),
        ["--recipe", shared / "recipes" / PUBLISHED[family]],
    )
    seen, held_out = (
        windows(model, shared / f"data/wikitext-{part}.txt", 32, 128) for part in ("calibration", "evaluation")
    )
    made = [runs.make(model, *how, *more, rows=seen) for more in ([], ["--refine"])]
    before, after = (judged(model, checkpoint, held_out) for checkpoint in made)
    print(f"{family}: KL {before:.4f}, and {after:.4f} with --refine")
    assert after < before
    assert_served(made[1])


FORMATS = {
    "int4 asymmetric": quantization(weights(symmetric=False)),
    "int3": quantization(weights(3)),
    "NVFP4": groups(preset_group("NVFP4")),
    "MXFP4": groups(preset_group("MXFP4")),
}


@pytest.mark.long
@pytest.mark.parametrize("name", FORMATS)
def test_refining_lowers_the_real_models_kl(name, real_model, shared, runs):
    seen, held_out = (
        windows(real_model, shared / f"data/wikitext-{part}.txt", 8, 512) for part in ("calibration", "evaluation")
    )
    made = [
        runs.make(real_model, *more, rows=seen, AWQModifier={}, QuantizationModifier=FORMATS[name])
        for more in ([], ["--refine"])
    ]
    before, after = (judged(real_model, checkpoint, held_out) for checkpoint in made)
    print(f"{name}: KL {before:.4f}, and {after:.4f} with --refine")
    assert after < 0.95 * before
    assert_served(made[1])
    for checkpoint in made:
        shutil.rmtree(checkpoint)
