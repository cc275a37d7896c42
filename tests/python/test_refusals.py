"""Bad input gets a place, a cause and a remedy, and nothing is left behind or lost."""

import resource
import shutil
import signal
import subprocess
import time

import pytest
import torch

from common import W4, changed_copy, quantization, weights, write_recipe

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 269060552\n"


@pytest.fixture
def refused(sanitized_quern, tmp_path):
    """refused(words, *args): quantize fails with all the words in its message, and writes nothing."""

    def call(words, *args, status=1, **options):
        before = sorted(tmp_path.rglob("*"))
        done = sanitized_quern("quantize", "-o", tmp_path / "out", *args, status=status, **options)
        assert [word for word in words if word not in done.stderr] == [], done.stderr
        assert done.stdout == ""
        assert sorted(tmp_path.rglob("*")) == before

    return call


@pytest.fixture
def model(twin, tmp_path):
    return changed_copy(twin("llama"), tmp_path / "model")


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("config.json", None, ["no config.json"]),
        ("config.json", lambda old: old[:-9], ["config.json:", "not valid JSON"]),
        ("model.safetensors", None, ["no model.safetensors", "download"]),
        ("model.safetensors", lambda old: old[:-1], ["model.safetensors", "truncated", "again"]),
        ("model.safetensors", lambda _: b"<html>Not found</html>", ["not a safetensors file"]),
        ("model.safetensors", lambda _: LFS_POINTER.encode(), ["model.safetensors", "git lfs pull"]),
        ("tokenizer.json", None, ["tokenizer.json"]),
        ("tokenizer.json", lambda _: LFS_POINTER.encode(), ["tokenizer.json", "git lfs pull"]),
    ],
)
def test_missing_and_damaged_files(file, damage, words, model, refused):
    if damage:
        (model / file).write_bytes(damage((model / file).read_bytes()))
    else:
        (model / file).unlink()
    refused(words, model, *W4)


def test_a_missing_shard(twin, refused, tmp_path):
    model = shutil.copytree(twin("llama", shard_bytes=300_000), tmp_path / "model")
    shard = sorted(model.glob("*.safetensors"))[1]
    shard.unlink()
    refused([shard.name, "missing"], model, *W4)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"hidden_size": "128"}, ["hidden_size", "whole number"]),
        ({"num_attention_heads": 0}, ["num_attention_heads"]),
        ({"num_key_value_heads": 3}, ["num_key_value_heads", "divide"]),
        ({"num_hidden_layers": 10**7}, ["num_hidden_layers", "limit"]),
        ({"head_dim": 2**22}, ["head_dim", "up to 4096"]),
        ({"num_hidden_layers": 4}, ["model.layers.3.input_layernorm.weight is missing"]),
        ({"intermediate_size": 256}, ["gate_proj.weight", "[384, 128]", "[256, 128]"]),
        ({"rope_scaling": {"rope_type": "llama3"}}, ["'factor' is missing"]),
        ({"rope_scaling": {"type": "dynamic"}, "max_position_embeddings": 64}, ["--seq-len 64"]),
        ({"quantization_config": {"quant_method": "awq"}}, ["already quantized", "original"]),
    ],
)
def test_configs_that_cannot_be_followed(config, words, twin, refused, tmp_path):
    refused(words, changed_copy(twin("llama"), tmp_path / "model", **config), *W4)


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"model_type": "bert"}, ["bert", "llama, mistral, qwen2, qwen2_vl, qwen2_5_vl, qwen3"]),
        ({"architectures": ["LlamaForSequenceClassification"]}, ["LlamaForSequenceClassification"]),
        ({"hidden_act": "relu"}, ["hidden_act", "relu"]),
        ({"rope_scaling": {"rope_type": "longrope"}}, ["longrope"]),
        ({"partial_rotary_factor": 0.5}, ["partial_rotary_factor"]),
    ],
)
def test_models_that_cannot_be_run_on_data(config, words, twin, refused, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", **config)
    refused(
        [*words, "cannot run", "FP8_DYNAMIC"], model, "--recipe", write_recipe(tmp_path, AWQModifier=quantization())
    )


@pytest.mark.parametrize("name", ["model.layers.2.mlp.down_proj.weight", "model.embed_tokens.weight"])
@pytest.mark.parametrize(("scheme", "value", "word"), [("W4A16", torch.nan, "NaN"), ("W8A16", -torch.inf, "infinity")])
def test_weights_that_are_not_finite(name, scheme, value, word, twin, refused, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", lambda tensors: tensors[name][0, 5].fill_(value))
    refused([name, f"{word} at element 5"], model, "--scheme", scheme)


def test_activations_that_overflow(twin, refused, tmp_path):
    name = "model.layers.1.input_layernorm.weight"
    model = changed_copy(twin("llama"), tmp_path / "model", lambda tensors: tensors[name].fill_(1e30))
    refused(["model.layers.1.self_attn.q_proj", "overflows"], model, *W4)


def test_quantized_tensors_without_their_config(model, quern, refused, tmp_path):
    quern("quantize", model, *W4, "-o", tmp_path / "first")
    shutil.copy(model / "config.json", tmp_path / "first")
    refused(["q_proj is already quantized"], tmp_path / "first", *W4)


def test_a_group_size_that_does_not_divide_is_found_without_weights(twin, refused, tmp_path):
    model = changed_copy(twin("llama", intermediate_size=192), tmp_path / "model")
    (model / "model.safetensors").unlink()
    refused(["192 inputs of model.layers.0.mlp.down_proj", "--group-size 64"], model, "--scheme", "W4A16")


def mapping(smooth, *balance):
    return quantization() | {"mappings": [{"smooth_layer": smooth, "balance_layers": list(balance)}]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        (quantization() | {"n_gird": 3}, ["recipe.yaml:", "n_gird", "n_grid"]),
        (quantization(weights(group_size=48)), ["recipe.yaml:", "group_size: 128"]),
        (quantization(targets=["re:nothing"]), ["quantizes nothing"]),
        (quantization(ignore=["lm_head", "re:.*k_proj"]), ["qkv_proj", "--engine transformers"]),
        (mapping("re:.*gate_proj", "re:.*down_proj"), ["recipe.yaml:", "change the model's function", "up_proj"]),
        (mapping("re:.*input_layernorm", "re:.*_proj"), ["change the model's function", "o_proj"]),
        (mapping("re:.*input_layernorm", "absent"), ["feeds none"]),
    ],
)
def test_recipes_that_do_not_fit(keys, words, model, refused, tmp_path):
    refused(words, model, "--recipe", write_recipe(tmp_path, AWQModifier=keys))


@pytest.mark.parametrize(("text", "words"), [("", ["data.jsonl"]), ('{"input_ids": [512]}', ["data.jsonl:1", "512"])])
def test_unusable_data(text, words, model, refused, tmp_path):
    (tmp_path / "data.jsonl").write_text(text)
    refused(words, model, *W4, "--data", tmp_path / "data.jsonl")


@pytest.mark.parametrize(
    ("args", "word"),
    [
        ([], "--scheme"),
        (["--scheme", "W4A61"], "W4A16"),
        (["--scheme", "W4A16", "--recipe", "r.yaml"], "without --scheme"),
        (["--scheme"], "needs a value"),
        (["--samples", "0"], "--samples"),
        (["--seq-len=-1"], "--seq-len"),
        (["--threads", "1000"], "at most 256"),
        (["--engine", "llama.cpp"], "vllm or transformers"),
        (["--froce"], "--froce"),
        (["second"], "unexpected argument"),
    ],
)
def test_wrong_calls_exit_with_2(args, word, model, refused):
    refused([word], model, *args, status=2)


def test_help_and_version(quern):
    assert quern("--version").stdout.startswith("quern 0.")
    assert all(command in quern("--help").stdout for command in ("quantize", "eval", "tokenize"))
    assert "--group-size" in quern("quantize", "--help").stdout
    assert "--group-size" not in quern("eval", "--help").stdout
    assert "unknown command" in quern("quantise", status=2).stderr


def test_an_existing_output_is_replaced_only_by_force_and_success(model, refused, sanitized_quern, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old.txt").write_text("old")
    refused(["exists", "--force"], model, *W4)
    refused(["absent.txt"], model, *W4, "--force", "--data", tmp_path / "absent.txt")
    refused(["would replace the data"], model, *W4, "--force", "--data", tmp_path / "out/old.txt")
    sanitized_quern("quantize", model, *W4, "-o", tmp_path / "out", "--force")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "out"]
    assert (tmp_path / "out/config.json").exists()
    assert not (tmp_path / "out/old.txt").exists()


def test_the_source_is_never_replaced(model, refused, tmp_path):
    (tmp_path / "link").symlink_to(model)
    for output in (model, tmp_path, tmp_path / "link", model / "../model/"):
        refused(["would replace the source"], model, *W4, "-o", output, "--force")
    (tmp_path / "out").mkdir()
    (model / "model.safetensors").rename(tmp_path / "out/blob")
    (model / "model.safetensors").symlink_to(tmp_path / "out/blob")
    refused(["would replace the source"], model, *W4, "--force")


def test_a_folder_of_other_things_is_not_replaced(model, refused, tmp_path):
    (tmp_path / "out/thesis").mkdir(parents=True)
    refused(["not replaced", "thesis"], model, *W4, "--force")


def test_a_failed_write_leaves_nothing(model, refused):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    refused(["model.safetensors", "File too large"], model, *W4, preexec_fn=limit_files)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_checkpoint(number, real_model, build_dir, tmp_path):
    command = [build_dir / "quern", "quantize", real_model, "--scheme", "W4A16", "--group-size", "32"]
    with subprocess.Popen([*command, "-o", tmp_path / "out"]) as process:
        while process.poll() is None and not list(tmp_path.glob("*/*/model.safetensors")):
            time.sleep(0.01)
        process.send_signal(number)
    assert process.returncode == -number
    assert list(tmp_path.rglob("config.json")) == []
    assert len(list(tmp_path.iterdir())) == (number == signal.SIGKILL)


def test_eval_refuses_what_it_cannot_compare(model, twin, sanitized_quern, tmp_path):
    assert "tokens" in sanitized_quern("eval", model, twin("llama", vocab_size=2500), status=1).stderr
    assert "second token" in sanitized_quern("eval", model, "--seq-len", 1, status=1).stderr
    other = changed_copy(model, tmp_path / "other", quantization_config={"quant_method": "gptq"})
    assert "gptq" in sanitized_quern("eval", model, other, status=1).stderr


def test_eval_refuses_fp8_codes_that_are_nan(model, sanitized_quern, tmp_path):
    def damage(tensors):
        tensors["model.layers.0.mlp.up_proj.weight"].view(torch.uint8)[3, 3] = 0xFF

    sanitized_quern("quantize", model, "--scheme", "FP8_DYNAMIC", "-o", tmp_path / "out")
    damaged = changed_copy(tmp_path / "out", tmp_path / "damaged", damage)
    assert "up_proj.weight holds NaN" in sanitized_quern("eval", model, damaged, status=1).stderr
