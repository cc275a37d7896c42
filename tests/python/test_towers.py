"""Vision towers: logits with pictures against transformers', and checkpoints whose towers are quantized."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch

from common import (
    assert_agree,
    assert_same_tensors,
    changed_copy,
    quantization,
    quern_logits,
    random_rows,
    read_config,
    read_tensors,
    reference_logits,
    write_recipe,
    write_rows,
)
from judge import distance, load, load_in_float32
from twins import REMOVE
from twins.pictures import picture_prompts, write_picture_rows
from vllm_loader import run_serve_check

WIDE_GEMMA = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 4}
AXIAL = {"rope_type": "axial", "rope_theta": 30.0}
VARIANTS = {
    **{family: (family, {}) for family in ("qwen2_vl", "qwen2_5_vl", "qwen3_5", "qwen3_5_moe", "gemma4", "gemma4_e")},
    "Qwen2-VL, as transformers saves it": (
        "qwen2_vl",
        {
            "nested": True,
            "module_names": True,
            "tie_word_embeddings": True,
            "vision_config": {"hidden_act": "gelu", "mlp_ratio": 3, "rope_parameters": AXIAL},
        },
    ),
    "Qwen2.5-VL, other windows, and YaRN": (
        "qwen2_5_vl",
        {
            "rms_norm_eps": REMOVE,
            "use_sliding_window": True,
            "sliding_window": 20,
            "max_window_layers": 1,
            "rope_scaling": {"type": "yarn", "factor": 4.0, "mrope_section": [2, 9, 5]},
            "vision_config": {"window_size": 90, "fullatt_block_indexes": REMOVE},
        },
    ),
    "Qwen3.5, the usual sections": (
        "qwen3_5",
        {
            "rope_parameters": {"rope_type": "default", "rope_theta": 3.0, "partial_rotary_factor": 1.0},
            "vision_config": {"num_position_embeddings": 150, "hidden_act": "silu"},
        },
    ),
    "Gemma 4, causal pictures and shared heads": (
        "gemma4",
        {
            "use_bidirectional_attention": None,
            "vision_config": {"num_key_value_heads": 1, "rms_norm_eps": 0.1, "rope_parameters": REMOVE},
        },
    ),
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_picture_rows(tmp_path_factory.mktemp("pictures"), (2, 0, 3, 1))


@torch.no_grad()
def picture_logits(model, prompts):
    loaded, faults = load(model)
    assert faults == []
    return torch.cat([loaded(**prompt, use_cache=False).logits[0] for prompt in prompts])


def assert_logits_agree(build, model, rows, folder):
    subprocess.run([build / "tests/c/probe_logits", model, rows, folder / "logits.f32"], check=True)
    want = picture_logits(model, picture_prompts(model, rows))
    assert_agree(torch.from_numpy(np.fromfile(folder / "logits.f32", np.float32)).reshape(-1, want.shape[1]), want)


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits(variant, twin, rows, build_dir, sanitized_dir, tmp_path):
    family, options = VARIANTS[variant]
    model = twin(family, **options)
    if options.get("vision_config", {}).get("num_key_value_heads") == 1:
        model = changed_copy(model, tmp_path / "model", keep_one_kv_head)
    assert_logits_agree(build_dir if options else sanitized_dir, model, rows, tmp_path)


def keep_one_kv_head(tensors):
    for name in tensors:
        if "vision_tower" in name and name.endswith(("k_proj.linear.weight", "v_proj.linear.weight")):
            tensors[name] = tensors[name][:16].clone()


def test_logits_over_several_batches(twin, build_dir, tmp_path):
    """Both the patches and the tokens fill more than one, and each finds its own windows and positions."""
    assert_logits_agree(build_dir, twin("qwen2_5_vl"), write_picture_rows(tmp_path, (4, 0, 5) * 6), tmp_path)


def test_text_alone_needs_no_processor(twin, build_dir, tmp_path):
    model, ids = changed_copy(twin("qwen2_vl"), tmp_path / "model"), random_rows(60, 1, 9, vocab=300)
    (model / "preprocessor_config.json").unlink()
    assert_agree(quern_logits(build_dir, model, ids, tmp_path), reference_logits(model, ids))


RESCALED = {
    "qwen2_vl": ["norm1.bias", "norm2.weight", "attn.qkv.bias", "attn.proj.weight", "ln_q.bias", "mlp.0.weight"],
    "qwen2_5_vl": ["blocks.1.mlp.up_proj.bias", "blocks.1.mlp.down_proj.weight", "ln_q.weight"],
    "gemma4": ["encoder.layers.0.input_layernorm.weight", "down_proj.linear.weight"],
}


@pytest.mark.parametrize("family", RESCALED)
def test_smoothing_alone_keeps_the_logits(family, twin, rows, build_dir, tmp_path):
    model = twin(family, dtype=torch.float32, **({"vision_config": WIDE_GEMMA} if family == "gemma4" else {}))
    smoothed = tmp_path / "smoothed"
    smoothed.mkdir()
    recipe = write_recipe(tmp_path, **everywhere({"scheme": "W8A8"}, SmoothQuantModifier={"smoothing_strength": 0.5}))
    subprocess.run([build_dir / "tests/c/probe_smoothing", model, recipe, rows, smoothed], check=True)
    shutil.copy(model / "config.json", smoothed)
    before, after = read_tensors(model), read_tensors(smoothed)
    for ending in RESCALED[family]:
        names = [name for name in before if name.endswith(ending)]
        assert any(not torch.allclose(after[name], before[name], rtol=0.02) for name in names), ending
    prompts = picture_prompts(model, rows)
    assert_agree(picture_logits(smoothed, prompts), picture_logits(model, prompts))


INT8 = {"num_bits": 8, "type": "int", "symmetric": True}
STATIC_INT8 = {
    "config_groups": {
        "all": {
            "targets": ["Linear"],
            "weights": INT8 | {"strategy": "channel"},
            "input_activations": INT8 | {"strategy": "tensor"},
        }
    }
}


def everywhere(scheme, ignore=("lm_head", "re:.*audio"), **before):
    return before | {"QuantizationModifier": scheme | {"ignore": list(ignore)}}


CHECKPOINTS = {
    "static int8": ("qwen2_vl", {}, everywhere(STATIC_INT8, SmoothQuantModifier={}), []),
    "dynamic int8": ("qwen2_5_vl", {"nested": True}, everywhere({"scheme": "W8A8"}, AWQModifier={}), []),
    "strict FP8": ("qwen3_5", {}, everywhere({"scheme": "FP8"}), ["--strict"]),
    "clipped FP8": ("gemma4_e", {"vision_config": WIDE_GEMMA}, everywhere({"scheme": "FP8"}, AWQModifier={}), []),
    "ignored": ("qwen2_vl", {"module_names": True}, everywhere(STATIC_INT8, ["re:visual"], AWQModifier={}), []),
}


@pytest.fixture(scope="module")
def made(twin, sanitized_quern, rows, tmp_path_factory):
    """For each of CHECKPOINTS: its source, its folder and its summary."""

    def make(family, options, modifiers, flags):
        model, folder = twin(family, **options), tmp_path_factory.mktemp("towers")
        how = ["--recipe", write_recipe(folder, **modifiers), *flags, "--data", rows]
        done = sanitized_quern("quantize", model, *how, "-o", folder / "out", "--json")
        return model, folder / "out", json.loads(done.stdout)

    return {name: make(*way) for name, way in CHECKPOINTS.items()}


def scale_by_token(model):
    """compressed-tensors finds tokens only in inputs of three dimensions, and those of Qwen's towers have two."""
    for name, linear in model.named_modules():
        if "visual" in name and isinstance(linear, torch.nn.Linear):
            linear.register_forward_pre_hook(lambda _, inputs: inputs[0][None])
            linear.register_forward_hook(lambda _, __, output: output[0])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_transformers_and_eval_agree_on_a_checkpoint(name, made, quern, tmp_path):
    model, checkpoint, summary = made[name]
    assert [warning for warning in summary["warnings"] if "plain rounding" in warning] == []
    assert json.loads(quern("inspect", checkpoint, "--json").stdout)["faults"] == []
    assert any("vis" in key and key.endswith("weight_scale") for key in read_tensors(checkpoint)) != (name == "ignored")
    unseen = write_picture_rows(tmp_path, (1, 2, 1), seed=1)
    other, faults = load_in_float32(checkpoint)
    assert faults == []
    scale_by_token(other)
    want = distance(load(model)[0], other, picture_prompts(model, unseen))
    got = json.loads(quern("eval", model, checkpoint, "--data", unseen, "--json").stdout)
    assert 0 < want["kl"] < 0.1
    assert got["tokens"] == want["tokens"]
    assert got["kl"] == pytest.approx(want["kl"], rel=0.05)


@pytest.mark.long
def test_vllm_loads_the_checkpoints(made):
    done = run_serve_check(*[checkpoint for _, checkpoint, _ in made.values()])
    assert done.returncode == 0, done.stdout
    assert [bool(json.loads(line)["schemes"]) for line in done.stdout.splitlines()] == [True] * len(made)


@torch.no_grad()
def test_static_scales_are_the_extremes_of_what_each_linear_gets(twin, rows, quern, tmp_path):
    """After a Linear's own bounds, if it is clipped, and in the decoder with the pictures in place."""
    model = twin("gemma4_e", dtype=torch.float32, vision_config=WIDE_GEMMA)
    recipe = write_recipe(tmp_path, **everywhere(STATIC_INT8))
    quern("quantize", model, "--recipe", recipe, "--data", rows, "-o", tmp_path / "out")
    scales = {key: scale.item() for key, scale in read_tensors(tmp_path / "out").items() if "input_scale" in key}
    loaded, want, real = load(model)[0], dict.fromkeys(scales, 0), []

    def see(key, x):
        want[key] = max(want[key], (x[real[-1]] if "vision_tower" in key else x).abs().max().item() / 127.5)

    for key in scales:
        linear = loaded.get_submodule(key.removesuffix(".input_scale"))
        linear.register_forward_pre_hook(lambda _, inputs, key=key: see(key, inputs[0]))
    for prompt in picture_prompts(model, rows):
        if "image_position_ids" in prompt:
            real.append(prompt["image_position_ids"][..., 0] >= 0)  # transformers pads each picture's patches
        loaded(**prompt, use_cache=False)
    assert sum("vision" in key for key in scales) == 16
    assert scales == pytest.approx(want, rel=1e-4)


def test_an_ignored_tower_is_copied(made):
    source, written = ({k: t for k, t in read_tensors(each).items() if "visual" in k} for each in made["ignored"][:2])
    assert_same_tensors(written, source)


@pytest.mark.parametrize("module_names", [False, True])
@pytest.mark.parametrize(("tower", "text"), [("visual", "model"), ("model.visual", "model.language_model")])
def test_either_spelling_names_a_module(tower, text, module_names, twin, quern, tmp_path):
    how = {"scheme": "W8A16", "targets": [f"{tower}.merger.mlp.2", f"re:{text}.layers.1.mlp.down"]}
    model = twin("qwen2_vl", **({"module_names": True} if module_names else {}))
    plan = json.loads(
        quern("plan", model, "--recipe", write_recipe(tmp_path, QuantizationModifier=how), "--json").stdout
    )
    assert ["".join(name.split(".")[-3:]) for name in plan["quantized"]] == ["mergermlp2", "1mlpdown_proj"]


IMATRIX = quantization({"num_bits": 8, "type": "int", "strategy": "channel", "observer": "imatrix_mse"})


@pytest.mark.parametrize("scheme", [STATIC_INT8, IMATRIX])
def test_a_tower_that_needs_pictures_is_refused_without(scheme, twin, sanitized_quern, tmp_path):
    how = [twin("qwen2_vl"), "--recipe", write_recipe(tmp_path, **everywhere(scheme)), "-o", tmp_path / "out"]
    text = ["--data", write_rows(tmp_path, random_rows(20, vocab=300))]
    for command in (["plan", *how], ["quantize", *how, *text]):
        refusal = sanitized_quern(*command, status=1).stderr
        assert "visual.blocks.0.attn.qkv, but its inputs need" in refusal
        assert "give --data with pictures" in refusal
        assert "add 're:(.*[.])?(visual)[.]' to 'ignore'" in refusal
    assert not (tmp_path / "out").exists()
    sanitized_quern("plan", *how, *text)


def test_without_pictures_a_tower_is_rounded_plainly(twin, sanitized_quern, tmp_path):
    text = ["--data", write_rows(tmp_path, random_rows(20, vocab=300))]
    written = []
    for name, first in {"plain": {}, "awq": {"AWQModifier": {}}}.items():
        recipe = write_recipe(tmp_path, **everywhere({"scheme": "W8A8"}, **first))
        done = sanitized_quern("quantize", twin("qwen2_vl"), "--recipe", recipe, *text, "-o", tmp_path / name, "--json")
        assert "quantizes visual too, by plain rounding" in done.stderr
        written.append({key: tensor for key, tensor in read_tensors(tmp_path / name).items() if "visual" in key})
    assert_same_tensors(*written)
    assert json.loads(done.stdout)["smoothed_inputs"] == 4 * read_config(twin("qwen2_vl"))["num_hidden_layers"]


def add_a_matrix(tensors):
    tensors["visual.adapter.weight"] = torch.ones(8, 8)


@pytest.mark.parametrize(
    ("settings", "change", "reason"),
    [
        ({"hidden_act": "relu"}, None, "'hidden_act' is"),
        ({"in_channels": 1}, None, "'in_channels' is"),
        ({"rope_parameters": {"rope_type": "yarn"}}, None, "'rope_type' is"),
        ({"window_size": 20}, None, "'window_size' is"),
        ({"num_heads": 32}, None, "must divide by 4"),
        ({"depth": "3"}, None, "'depth' is"),
        ({"temporal_patch_size": 1 << 24}, None, "at most"),
        ({"intermediate_size": 100}, None, "gate_proj.bias has the shape"),
        ({}, lambda tensors: tensors.pop("visual.merger.ln_q.weight"), "ln_q.weight is missing"),
        ({}, add_a_matrix, "has 18 matrices"),
    ],
)
def test_an_odd_tower_leaves_the_text_as_it_was(settings, change, reason, twin, rows, sanitized_quern, tmp_path):
    vision = read_config(twin("qwen2_5_vl"))["vision_config"] | settings
    model = changed_copy(twin("qwen2_5_vl"), tmp_path / "model", change, vision_config=vision)
    done = sanitized_quern("quantize", model, "--scheme", "W8A8", "--data", rows, "-o", tmp_path / "out")
    assert reason in done.stderr
    recipe = write_recipe(tmp_path, **everywhere(STATIC_INT8))
    assert reason in sanitized_quern("plan", model, "--recipe", recipe, "--data", rows, status=1).stderr


def test_pictures_that_a_tower_cannot_take_are_refused(twin, rows, sanitized_quern, tmp_path):
    def cross(tensors):
        tensors["model.vision_tower.encoder.layers.1.mlp.up_proj.input_max"].fill_(torch.nan)

    def refusal(*models):
        return sanitized_quern("eval", *models, "--data", rows, status=1).stderr

    assert "only 30 positions" in refusal(twin("gemma4", vision_config={"position_embedding_size": 30}))
    assert "up_proj.linear are NaN" in refusal(changed_copy(twin("gemma4_e"), tmp_path / "crossed", cross))
    assert "use text alone" in refusal(
        twin("qwen2_5_vl"), changed_copy(twin("qwen2_5_vl"), tmp_path / "odd", add_a_matrix)
    )


def test_mappings_reach_a_tower_only_where_it_is_quantized(twin, rows, quern, tmp_path):
    def plan(ignore, status):
        mappings = [{"smooth_layer": "re:.*up_proj", "balance_layers": ["re:.*down_proj"]}]
        recipe = write_recipe(tmp_path, **everywhere({"scheme": "W8A8"}, ignore, AWQModifier={"mappings": mappings}))
        model = twin("gemma4_e", vision_config=WIDE_GEMMA)
        return quern("plan", model, "--recipe", recipe, "--data", rows, status=status).stderr

    plan(["lm_head", "re:.*(vision|audio)"], 0)
    assert "a bound, an activation or a norm stands between" in plan(["lm_head", "re:.*audio"], 1)


def test_the_forecast_counts_the_tower(twin, build_dir, quern, tmp_path):
    """A picture of 10,000 patches, whose scores alone would take 400 MB."""
    model = changed_copy(twin("qwen2_vl", vision_config={"depth": 1, "num_heads": 1}), tmp_path / "model")
    settings = model / "preprocessor_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"max_pixels": 1 << 24}))
    how = [model, "--scheme", "W8A8", "--samples", "1", "--seq-len", "64", "--threads", "2", "-o", tmp_path / "out"]
    how += ["--data", write_picture_rows(tmp_path, (1,), sizes=[(1400, 1400)]), "--max-pixels", str(1400**2)]
    estimate = json.loads(quern("plan", *how, "--json").stdout)["peak_memory"]
    timed = ["/usr/bin/time", "-f", "%M", "-o", tmp_path / "kib", build_dir / "quern", "quantize", *how]
    subprocess.run(timed, check=True)
    assert 0.7 < estimate / (1024 * int((tmp_path / "kib").read_text())) < 1.3


def test_pictures_that_cannot_be_read_can_be_left_out(twin, quern, tmp_path):
    data = tmp_path / "rows.jsonl"
    for picture in "gone.png", "https://example.invalid/a.png":
        data.write_text(
            json.dumps({"image": picture, "question": "What is it?", "answers": ["A mill.", "Stones."]}) + "\n"
        )
        how = ["quantize", twin("qwen2_vl"), "--scheme", "W4A16", "--data", data, "-o", tmp_path / "out", "--force"]
        assert "--no-pictures" in quern(*how, status=1).stderr
        summary = json.loads(quern(*how, "--no-pictures", "--json").stdout)
        assert (summary["samples"], summary["pictures"]) == (1, 0)
        assert any("--no-pictures is given" in warning for warning in summary["warnings"])


def test_an_evaluation_that_misses_a_quantized_tower_says_so(twin, quern, tmp_path):
    data = write_picture_rows(tmp_path)
    how = ["quantize", twin("qwen2_vl"), "--scheme", "W8A8_SMOOTH", "--data", data, "-o", tmp_path / "out", "--force"]
    for text, warned in ("builtin", True), (data, False):
        assert ("leaves the quantized tower out" in quern(*how, "--eval", text, "--eval-samples", 2).stderr) == warned
