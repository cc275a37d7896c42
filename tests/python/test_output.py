"""The output folder appears whole or not at all, and replaces nothing that cannot be made again."""

import shutil
import subprocess

import pytest
import torch

from common import W4, assert_same_tensors, changed_copy, quantization, read_tensors, write_recipe
from judge import load


def test_a_model_or_a_folder_of_training_runs_is_not_replaced(twin, sanitized_quern, tmp_path):
    model, trained = twin("llama"), tmp_path / "trained"
    other = shutil.copytree(twin("qwen2"), tmp_path / "other")
    assert "model.safetensors" in sanitized_quern("quantize", model, *W4, "-o", other, "--force", status=1).stderr
    sanitized_quern("quantize", model, *W4, "-o", trained)
    (trained / "checkpoint-500").mkdir()
    assert "checkpoint-500" in sanitized_quern("quantize", model, *W4, "-o", trained, "--force", status=1).stderr


def test_parents_are_made_only_for_a_checkpoint(twin, sanitized_quern, tmp_path):
    output = tmp_path / "a/b/out"
    sanitized_quern("quantize", twin("llama"), *W4, "--data", tmp_path / "absent", "-o", output, status=1)
    assert list(tmp_path.iterdir()) == []
    sanitized_quern("quantize", twin("llama"), *W4, "-o", f"{output}/")
    assert "--samples 8 --seq-len 128 --seed 0" in (output / "recipe.yaml").read_text().splitlines()[0]


def test_a_closed_log_does_not_end_the_run(twin, build_dir, tmp_path):
    command = [build_dir / "quern", "quantize", twin("llama"), *map(str, W4), "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.close()
    assert process.returncode == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_missing_tokenizer_and_another_dtype_are_reported(twin, sanitized_quern, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", torch_dtype="float16")
    for file in model.glob("tokenizer*"):
        file.unlink()
    done = sanitized_quern("quantize", model, "--scheme", "W8A16", "-o", tmp_path / "out")
    assert "no tokenizer files" in done.stdout
    assert "names the dtype float16, but the weights are bfloat16" in done.stdout


@pytest.mark.parametrize("name", ["model.layers.0.self_attn.v_proj.bias", "model.layers.3.input_layernorm.weight"])
def test_a_weight_that_the_config_does_not_account_for_is_kept_and_reported(name, twin, sanitized_quern, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", lambda tensors: tensors.update({name: torch.ones(64)}))
    assert name in sanitized_quern("quantize", model, *W4, "-o", tmp_path / "out").stdout
    assert torch.equal(read_tensors(tmp_path / "out")[name], torch.ones(64))


def test_nan_in_the_last_layer_is_found_before_the_first_one_runs(twin, sanitized_quern, tmp_path):
    def damage(tensors):
        tensors["model.layers.0.input_layernorm.weight"].fill_(1e30)  # running it would be an error of its own
        tensors["model.layers.2.mlp.down_proj.weight"][0, 0] = torch.nan

    model = changed_copy(twin("llama"), tmp_path / "model", damage)
    assert "holds NaN" in sanitized_quern("quantize", model, *W4, "-o", tmp_path / "out", status=1).stderr


def test_both_engines_load_shards(twin, quern, build_dir, serve_check, tmp_path):
    whole, sharded = tmp_path / "whole", tmp_path / "sharded"
    quern("quantize", twin("llama"), *W4, "-o", whole)
    shutil.copytree(whole, sharded, ignore=shutil.ignore_patterns("*.safetensors"))
    subprocess.run([build_dir / "tests/c/probe_shards", whole, sharded, "100000"], check=True)
    assert len(list(sharded.glob("*.safetensors"))) > 3
    assert_same_tensors(read_tensors(sharded), read_tensors(whole))
    assert load(sharded)[1] == []
    report, status = serve_check(sharded)
    assert status == 0, report


def test_no_sync_changes_no_byte(twin, quern, tmp_path):
    for name, flags in (("synced", []), ("unsynced", ["--no-sync"])):
        quern("quantize", twin("llama"), "--scheme", "FP8_DYNAMIC", *flags, "-o", tmp_path / name)
    assert_same_tensors(read_tensors(tmp_path / "unsynced"), read_tensors(tmp_path / "synced"))


def test_force_spares_the_recipe_and_the_refusal_says_what_it_would_delete(twin, sanitized_quern, tmp_path):
    notes = tmp_path / "notes"
    notes.mkdir()
    recipe = write_recipe(notes, QuantizationModifier=quantization()).rename(notes / "mine.yaml")
    assert "NOT a checkpoint" in sanitized_quern("quantize", twin("llama"), *W4, "-o", notes, status=1).stderr
    done = sanitized_quern("quantize", twin("llama"), "--recipe", recipe, "-o", notes, "--force", status=1)
    assert "would replace the recipe" in done.stderr
