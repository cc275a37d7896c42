"""`quern plan`: whether it foretells what `quantize` does, and what it doubts."""

import json

import pytest

from common import changed_copy, quantization, random_rows, read_tensors, weights, write_recipe, write_rows
from stand_in_hub import NAME, StandInHub

ATTENTION, GATE_UP = "re:.*self_attn.*_proj$", "re:.*(gate|up)_proj$"
KV = {"num_bits": 8, "type": "float", "strategy": "tensor"}


@pytest.fixture
def plan(twin, sanitized_quern, tmp_path):
    def call(keys, *more, model=None):
        recipe = write_recipe(tmp_path, QuantizationModifier=keys)
        return json.loads(sanitized_quern("plan", model or twin("llama"), "--recipe", recipe, "--json", *more).stdout)

    return call


@pytest.mark.parametrize(
    "keys",
    [
        {"scheme": "W4A16_ASYM", "ignore": ["lm_head"]},
        {"scheme": "FP8_DYNAMIC"},
        {"scheme": "W4A8", "ignore": ["lm_head"]},
        {"scheme": {"FP8": [ATTENTION], "NVFP4": [GATE_UP]}, "kv_cache_scheme": KV},
    ],
)
def test_it_foretells_the_run(keys, twin, sanitized_quern, tmp_path):
    data = write_rows(tmp_path, random_rows(32))
    how = [twin("llama"), "--recipe", write_recipe(tmp_path, QuantizationModifier=keys), "--data", data, "--json"]
    how += ["-o", tmp_path / "out", "--force"]
    forecast = json.loads(sanitized_quern("plan", *how).stdout)
    assert not (tmp_path / "out").exists()
    summary = json.loads(sanitized_quern("quantize", *how).stdout)
    assert (forecast["bytes_in"], forecast["bytes_out"]) == (summary["bytes_in"], summary["bytes_out"])
    assert forecast["needs_data"] == bool(summary["tokens"])
    assert set(forecast["warnings"]) <= set(summary["warnings"])
    assert forecast["kv_cache"] == ("fp8 tensor" if "kv_cache_scheme" in keys else None)
    tensors = read_tensors(tmp_path / "out")
    assert set(forecast["quantized"]) == {
        n.removesuffix(".weight_scale") for n in tensors if n.endswith("weight_scale")
    }
    for row in forecast["schemes"]:
        modules = [module for module, scheme in forecast["quantized"].items() if scheme == row["name"]]
        stored = sum(tensor.nbytes for name, tensor in tensors.items() if name.rpartition(".")[0] in modules)
        assert row["name"] == "unquantized" or (row["module_count"], row["bytes"]) == (len(modules), stored)


def test_the_table(twin, sanitized_quern, tmp_path):
    keys = quantization(targets=[r"re:.*layers\.(0|1|2|9|10)\.mlp\..*"])
    recipe = write_recipe(tmp_path, QuantizationModifier=keys)
    text = sanitized_quern("plan", twin("llama", layers=12), "--recipe", recipe).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[1:5] == [
        "int4 g32 pack-quantized 15 4.50 405.2 KiB SM 7.5+",
        "model.layers.0-2,9-10: mlp.down_proj, mlp.gate_proj, mlp.up_proj",
        "unquantized dense 70 16.00 3.2 MiB all",
        "lm_head",
    ]
    assert "model.layers.3-8,11: mlp.down_proj, mlp.gate_proj, mlp.up_proj" in lines
    assert "data not needed" in lines


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (quantization(targets=["Linear", "re:.*absent", "re:layers.1"]), ["'re:.*absent' matches no", "one of 2"]),
        (quantization(targets=["Linear", "model.norm"]), ["'model.norm' matches no Linear"]),
        (quantization(ignore=["re:.*vision", "lm_haed"]), ["'lm_haed' matches nothing", "mean 'lm_head'?"]),
        (quantization(ignore=["model.layers.0.mlp"]), ["write 're:model.layers.0.mlp[.]'"]),
        (quantization(ignore=["*.down_proj"]), ["a pattern starts with 're:'"]),
        ({"scheme": {"W4A16": ["re:.*_proj$"], "W8A16": ["re:.*down_proj$"]}}, ["overlaps", "0.mlp.down_proj", ": 3)"]),
    ],
)
def test_one_warning_for_each_kind_of_doubt(keys, expected, plan):
    (warning,) = plan(keys)["warnings"]
    assert "recipe.yaml:" in warning
    assert [part for part in expected if part not in warning] == [], warning


def test_no_warning_for_what_is_usual(plan):
    keys = {"scheme": {"W8A16": ["Linear"], "W4A16": ["re:.*down_proj$"]}, "ignore": ["lm_head", "re:.*norm"]}
    assert plan(keys)["warnings"] == []


def test_it_refuses_what_quantize_refuses(twin, sanitized_quern, tmp_path):
    broken = changed_copy(twin("llama"), tmp_path / "broken", lambda tensors: tensors.pop("model.norm.weight"))
    ragged = write_recipe(tmp_path, QuantizationModifier=quantization(weights(group_size=48)))
    for how in [broken, "--scheme", "W8A16"], [twin("llama"), "--recipe", ragged]:
        first, second = (sanitized_quern(verb, *how, "-o", tmp_path / "out", status=1) for verb in ("plan", "quantize"))
        assert (first.stdout, first.stderr) == ("", second.stderr)


def test_a_hub_model_costs_its_config_and_headers(twin, plan, quern, tmp_path):
    files = {path.name: path.read_bytes() for path in twin("llama").iterdir()}
    with StandInHub() as hub:
        hub.publish(files)
        env = {
            "HF_HOME": tmp_path,
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": None,
            "HF_HUB_OFFLINE": None,
            "HF_TOKEN": None,
        }
        forecast = json.loads(quern("plan", NAME, "--scheme", "W8A16", "--json", env=env).stdout)
        assert hub.downloads() == ["config.json"]
        assert sum(hub.sent) < len(files["model.safetensors"]) / 10
    local = plan({"scheme": "W8A16", "ignore": ["lm_head"]})
    assert (forecast["download"], local["download"]) == (len(files["model.safetensors"]), 0)
    assert {key for key in local if forecast[key] != local[key]} <= {"download", "disk", "peak_memory"}
