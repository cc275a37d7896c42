"""SmoothQuant: its factors against llm-compressor's, the function that it must keep, `auto`, and what is refused."""

import json
import sys

import pytest
import torch
import yaml

from common import (
    ALL_BUT_THE_DECODER,
    assert_agree,
    assert_same_tensors,
    changed_copy,
    random_rows,
    read_tensors,
    reference_logits,
    smoothed_copy,
    write_recipe,
    write_rows,
)
from conftest import run
from judge import distance, image_prompts, load, load_in_float32, verdict
from peer import run_oneshot
from places import JUDGES
from schemes import DOWN, fp8, group, groups, int8, mix, preset
from twins import BY_NAME
from twins.pictures import write_picture_rows, write_pictures

ROWS = random_rows(*[64] * 4)
QKV = [["re:.*q_proj", "re:.*k_proj", "re:.*v_proj"], "re:.*input_layernorm"]
GATE_UP = [["re:.*gate_proj", "re:.*up_proj"], "re:.*post_attention_layernorm"]
W8A8 = preset("W8A8")
STATIC = groups(group(int8("channel"), int8("tensor")))
AUTO = {"smoothing_strength": "auto"}


@pytest.fixture
def quantize(quern, tmp_path):
    """quantize(model, *options, **modifiers) gives the checkpoint, which the next call replaces, and its summary."""

    def call(model, *options, program=quern, **modifiers):
        how = ["--recipe", write_recipe(tmp_path, **modifiers), "--data", write_rows(tmp_path, ROWS), *options]
        done = program("quantize", model, *how, "-o", tmp_path / "out", "--force", "--json")
        return tmp_path / "out", json.loads(done.stdout)

    return call


@pytest.fixture
def plan(sanitized_quern, tmp_path):
    def call(model, *options, status=0, quantizer=W8A8, **keys):
        recipe = write_recipe(tmp_path, SmoothQuantModifier=keys, QuantizationModifier=quantizer)
        done = sanitized_quern("plan", model, "--recipe", recipe, *options, "--json", status=status)
        return done.stderr if status else json.loads(done.stdout)

    return call


@pytest.fixture
def kl(quantize, quern, tmp_path):
    def call(model, **modifiers):
        output, _ = quantize(model, **modifiers)
        rows = write_rows(tmp_path, random_rows(*[64] * 12)[len(ROWS) :])
        return json.loads(quern("eval", model, output, "--data", rows, "--json").stdout)["kl"]

    return call


@pytest.mark.parametrize(
    ("family", "keys", "sites"),
    [
        ("llama", {}, 6),
        ("qwen2", {"smoothing_strength": 0.8, "mappings": [QKV, GATE_UP], "ignore": [r"re:.*\.1\.(post|mlp)"]}, 5),
        ("qwen3_5", {"algorithm": "log_equalization"}, 5),
        ("qwen3_moe", {}, 3),
    ],
)
def test_strict_smoothing_is_that_of_llm_compressor(family, keys, sites, twin, quantize, tmp_path):
    """Only Linears that SmoothQuant leaves alone are quantized, so that the others can be compared as they are."""
    model = twin(family, dtype=torch.float32)
    quantizer = {"scheme": "W8A8", "targets": [r"re:.*language_model.*o_proj|model\.layers.*o_proj"]}
    output, summary = quantize(model, "--strict", SmoothQuantModifier=keys, QuantizationModifier=quantizer)
    run_oneshot(model, tmp_path / "recipe.yaml", tmp_path / "theirs", rows=ROWS)
    source, ours, theirs = map(read_tensors, (model, output, tmp_path / "theirs"))
    smoothed = [name for name in source if "o_proj" not in name and not torch.equal(ours[name], source[name])]
    assert sum("norm" in name for name in smoothed) == summary["smoothed_inputs"] == sites
    for name in source.keys() & theirs.keys():
        torch.testing.assert_close(ours[name], theirs[name], rtol=1e-4, atol=1e-6, msg=lambda text: f"{name}: {text}")  # noqa: B023
    assert set(smoothed) <= theirs.keys()


def smoothed_logits(build_dir, model, folder, **modifiers):
    quantizer = W8A8 | {"ignore": ALL_BUT_THE_DECODER}
    output = smoothed_copy(build_dir, model, ROWS, folder, **modifiers, QuantizationModifier=quantizer)
    source, written = read_tensors(model), read_tensors(output)
    moved = [name for name in source if not torch.allclose(written[name], source[name], rtol=0.1)]
    assert sum("norm" in name for name in moved) >= 4
    return reference_logits(output, ROWS[:1])


@pytest.mark.parametrize("family", BY_NAME)
def test_smoothing_keeps_the_logits(family, twin, build_dir, tmp_path):
    model = twin(family, dtype=torch.float32)
    keys = AUTO if "moe" in family else {"smoothing_strength": 0.7}
    assert_agree(
        smoothed_logits(build_dir, model, tmp_path, SmoothQuantModifier=keys), reference_logits(model, ROWS[:1])
    )


def test_a_quantized_tower_is_smoothed_on_pictures_and_only_on_them(twin, quern, quantize, tmp_path):
    model, modifiers = twin("qwen2_vl"), {"SmoothQuantModifier": AUTO, "QuantizationModifier": W8A8}
    how = ["--recipe", write_recipe(tmp_path, **modifiers), "--data", write_picture_rows(tmp_path, (1,) * 4)]
    summary = json.loads(quern("quantize", model, *how, "-o", tmp_path / "seen", "--json").stdout)
    assert (summary["smoothed_inputs"], quantize(model, **modifiers)[1]["smoothed_inputs"]) == (12 + 7, 12)
    judged = verdict(model, tmp_path / "seen", image_prompts(model, write_pictures(tmp_path, 2, seed=1)))
    assert judged["load_faults"] == 0
    assert 0 < judged["kl"] < 0.01


@pytest.mark.parametrize("order", [1, -1])
def test_awq_before_or_after_keeps_the_logits(order, twin, build_dir, tmp_path):
    model = twin("qwen2", dtype=torch.float32)
    modifiers = dict([("AWQModifier", {}), ("SmoothQuantModifier", AUTO)][::order])
    assert_agree(smoothed_logits(build_dir, model, tmp_path, **modifiers), reference_logits(model, ROWS[:1]))


def test_the_last_modifier_has_the_last_word(twin, quantize):
    """At full strength SmoothQuant gives every channel the same range, whatever came before it."""
    model, full = twin("llama", dtype=torch.float32), {"smoothing_strength": 1}

    def gains(**modifiers):
        output, summary = quantize(model, **modifiers, QuantizationModifier=preset("W4A8"))
        assert summary["smoothed_inputs"] == 12
        return read_tensors(output)["model.layers.1.input_layernorm.weight"]

    alone = gains(SmoothQuantModifier=full)
    assert torch.allclose(gains(AWQModifier={}, SmoothQuantModifier=full), alone, rtol=1e-4)
    assert not torch.allclose(gains(SmoothQuantModifier=full, AWQModifier={}), alone, rtol=0.1)


@pytest.mark.parametrize("quantizer", [W8A8, STATIC], ids=["dynamic", "static"])
def test_auto_is_as_good_as_the_best_single_strength(quantizer, twin, kl):
    model = twin("llama")
    fixed = {
        strength: kl(model, SmoothQuantModifier={"smoothing_strength": strength}, QuantizationModifier=quantizer)
        for strength in (0.2, 0.5, 0.8, 1)
    }
    auto = kl(model, SmoothQuantModifier=AUTO, QuantizationModifier=quantizer)
    assert auto < 1.1 * min(fixed.values()) < max(fixed.values())
    assert auto < 0.5 * kl(model, QuantizationModifier=quantizer)


@pytest.mark.parametrize("names", [("FP8", "NVFP4", "W4A8"), ("FP8_BLOCK", "W4A16_ASYM", "MXFP4")], ids="-".join)
def test_auto_helps_other_schemes_too(names, twin, kl):
    model = twin("llama", layers=2, head_dim=64)
    targets = ["re:.*self_attn"], GATE_UP[0], [DOWN]
    quantizer = mix(**dict(zip(names, targets, strict=True))) | {"kv_cache_scheme": fp8("tensor")}
    plain = kl(model, QuantizationModifier=quantizer)
    assert kl(model, SmoothQuantModifier=AUTO, QuantizationModifier=quantizer) < 0.9 * plain


def test_auto_follows_the_scheme(twin, quantize):
    """The coarser the inputs beside the weights, the more of their outliers should move into the weights."""
    model, name = twin("llama"), "model.layers.0.input_layernorm.weight"

    def spread(weight_bits, input_bits):
        scheme = group(int8("channel", num_bits=weight_bits), int8("token", dynamic=True, num_bits=input_bits))
        output, _ = quantize(
            model, "--engine", "transformers", SmoothQuantModifier=AUTO, QuantizationModifier=groups(scheme)
        )
        factors = (read_tensors(model)[name] / read_tensors(output)[name]).float()
        return factors.max() / factors.median()

    assert spread(8, 4) > spread(8, 8) > spread(4, 8)


def test_auto_can_leave_an_input_alone(twin, quantize, tmp_path):
    """These weights lie on their grid, and their inputs are not rounded, so any smoothing adds error."""
    norm = "model.layers.0.input_layernorm.weight"

    def put_on_grid(tensors):
        for name in (f"model.layers.0.self_attn.{letter}_proj.weight" for letter in "qkv"):
            tensors[name] = tensors[name].sign() / 16

    model = changed_copy(twin("llama"), tmp_path / "model", put_on_grid)
    output, _ = quantize(model, SmoothQuantModifier=AUTO, QuantizationModifier=groups(group(fp8("channel"))))
    assert torch.equal(read_tensors(output)[norm], read_tensors(model)[norm])


@pytest.mark.parametrize(
    ("keys", "options", "dtype"),
    [
        ({"smoothing_strength": 1}, [], torch.float16),
        ({"smoothing_strength": 0}, [], torch.bfloat16),
        (AUTO, [], torch.bfloat16),
        ({"algorithm": "log_equalization"}, ["--strict"], torch.bfloat16),
    ],
)
def test_dead_channels_and_inputs_give_sound_scales(keys, options, dtype, twin, quantize, sanitized_quern, tmp_path):
    def kill(tensors):
        tensors["model.embed_tokens.weight"][:, 3] = 0
        tensors["model.layers.0.mlp.up_proj.weight"][5] = 0
        tensors["model.layers.0.mlp.down_proj.weight"][:, 5:7] = 0
        tensors["model.layers.1.post_attention_layernorm.weight"][:] = 0

    model = changed_copy(twin("llama", dtype=dtype), tmp_path / "model", kill)
    output, _ = quantize(
        model, *options, program=sanitized_quern, SmoothQuantModifier=keys, QuantizationModifier=STATIC
    )
    source, written = read_tensors(model), read_tensors(output)
    assert all(tensor.float().isfinite().all() for tensor in written.values())
    assert all((tensor > 0).all() for name, tensor in written.items() if name.endswith("_scale"))
    assert "model.layers.1.mlp.down_proj.input_scale" in written
    growth = (written[name := "model.layers.0.input_layernorm.weight"] / source[name]).float()
    assert growth[3] > 5e4 if options else growth[3] < 10 * growth.median()


@pytest.mark.parametrize(
    ("keys", "quantizer", "sites", "warning"),
    [
        ({}, W8A8, 12, None),
        ({}, W8A8 | {"targets": [DOWN]}, 3, None),
        ({}, groups(group(int8("tensor"), int8("tensor"))), 6, None),
        ({"ignore": [r"re:model\.layers\.0\."]}, W8A8, 8, None),
        ({"ignore": [DOWN]}, W8A8, 9, None),
        ({"ignore": ["re:.*input_layernorm"]}, W8A8, 12, "input_layernorm is smoothed all the same"),
        ({"ignore": ["re:.*inpt"]}, W8A8, 12, "'re:.*inpt' matches nothing"),
        ({"mappings": [[DOWN, "re:.*up_proj"]]}, W8A8, 3, None),
        ({"mappings": [[["re:.*q_proj"], ["re:.*input_layernorm"]]]}, W8A8, 3, "also feeds self_attn.k_proj"),
        ({"mappings": [QKV, [["re:.*fc1"], "re:.*final_layer_norm"]]}, W8A8, 3, "mappings skipped: 1 of 2"),
    ],
)
def test_which_inputs_are_smoothed(keys, quantizer, sites, warning, twin, plan):
    forecast = plan(twin("llama"), quantizer=quantizer, **keys)
    assert forecast["smoothed_inputs"] == sites
    assert [warning in text for text in forecast["warnings"] if warning or "recipe.yaml" in text] == [True] * bool(
        warning
    )


def test_a_mapping_that_changes_the_function_is_refused(twin, plan):
    assert "would change the model's function" in plan(twin("llama"), status=1, mappings=[GATE_UP[::-1]])
    assert "its smooth_layer is model.layers.0.pre_feedforward" in plan(
        twin("gemma3_text"), status=1, mappings=[GATE_UP]
    )


def test_the_preset_smooths_and_saves_how(twin, quern, tmp_path):
    model, output = twin("qwen3"), tmp_path / "out"
    quern("quantize", model, "--scheme", "W8A8", "--data", write_rows(tmp_path, ROWS), "-o", output)
    quern("quantize", model, "--recipe", write_recipe(tmp_path, QuantizationModifier=W8A8), "-o", tmp_path / "plain")
    (smoothed, faults), (plain, _), (source, _) = *map(load_in_float32, (output, tmp_path / "plain")), load(model)
    assert faults == []
    assert distance(source, smoothed, ROWS)["kl"] < 0.5 * distance(source, plain, ROWS)["kl"]
    again = ["--recipe", output / "recipe.yaml", "--data", tmp_path / "rows.jsonl"]
    quern("quantize", model, *again, "-o", tmp_path / "again")
    assert_same_tensors(read_tensors(tmp_path / "again"), read_tensors(output))


@pytest.mark.long
@pytest.mark.parametrize(("family", "quantizer"), [("llama", STATIC), ("qwen3_moe", W8A8), ("qwen2_vl", W8A8)])
def test_vllm_loads_it(family, quantizer, twin, quantize, serve_check):
    quantizer = quantizer | {"ignore": ALL_BUT_THE_DECODER}
    output, _ = quantize(twin(family), SmoothQuantModifier={}, QuantizationModifier=quantizer)
    report, status = serve_check(output)
    assert status == 0, report


@pytest.mark.long
def test_both_judges_pass_w8a8_with_its_tower(twin, quern, serve_check, tmp_path):
    model, output = twin("qwen2_vl"), tmp_path / "out"
    recipe = write_recipe(tmp_path, SmoothQuantModifier={}, QuantizationModifier=W8A8)
    quern("quantize", model, "--recipe", recipe, "--data", write_picture_rows(tmp_path), "-o", output)
    done = run([sys.executable, JUDGES / "judge.py", model, output, "--images", *write_pictures(tmp_path, 2, seed=1)])
    assert done.returncode == 0, done.stderr
    assert 0 < json.loads(done.stdout)["kl"] < 0.01
    report, status = serve_check(output)
    assert (status, report["unquantized"]) == (0, 0), report


def test_the_preset_only_rounds_where_there_are_no_samples(twin, sanitized_quern, quantize, tmp_path):
    model, output = changed_copy(twin("llama"), tmp_path / "model"), tmp_path / "preset"
    (model / "tokenizer.json").unlink()
    summary = json.loads(sanitized_quern("quantize", model, "--scheme", "W8A8", "-o", output, "--json").stdout)
    assert (summary["smoothed_inputs"], summary["samples"]) == (0, 0)
    assert any("only rounded" in text and "tokenizer" in text for text in summary["warnings"])
    assert_same_tensors(read_tensors(output), read_tensors(quantize(model, QuantizationModifier=W8A8)[0]))
    [modifiers] = yaml.safe_load((output / "recipe.yaml").read_text())["default_stage"].values()
    assert list(modifiers) == ["QuantizationModifier"]
    recipe = write_recipe(tmp_path, SmoothQuantModifier={}, QuantizationModifier=W8A8)
    assert "tokenizer" in sanitized_quern("quantize", model, "--recipe", recipe, "-o", tmp_path / "no", status=1).stderr
