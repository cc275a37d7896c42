"""Whole runs, judged by transformers, llm-compressor and vLLM's loader."""

import json
import subprocess
import sys

import pytest
import torch

from common import (
    FAMILIES,
    FEW_SAMPLES,
    REPORTS,
    W4,
    assert_same_tensors,
    changed_copy,
    quantization,
    quern_logits,
    random_rows,
    read_config,
    read_tensors,
    reference_logits,
    weights,
    write_recipe,
)
from judge import judge
from places import REAL_MODEL, ROOT

PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


def kl(model, checkpoint, text, samples=8, length=128):
    report = judge(model, checkpoint, text, samples, length)
    assert report["first_faults"] == []
    return report["kl"]


def add_edge_rows(tensors):
    for name in (name for name in tensors if name.endswith("_proj.weight")):
        w = tensors[name]
        w[0], w[1], w[2], w[3] = 0, -0.0, w[2].abs(), -w[3].abs()
        w[4] *= torch.finfo(w.dtype).smallest_normal
        w[5, 7] = 300


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_plain_rounding_gives_llm_compressors_bytes(dtype, twin, sanitized_quern, tmp_path):
    source = twin("qwen2", layers=2, dtype=getattr(torch, dtype), intermediate_size=224, head_dim=40)
    model = changed_copy(source, tmp_path / "model", add_edge_rows)
    shapes = [(bits, size, symmetric) for bits in range(2, 9) for size, symmetric in ((32, True), (None, False))]
    shapes[4:6] = (4, 32, False), (4, 16, True)
    targets = [f"re:model.layers.{layer}.*{name}" for layer in range(2) for name in PROJECTIONS]
    groups = {f"g{i}": {"targets": [targets[i]], "weights": weights(*shape)} for i, shape in enumerate(shapes)}
    recipe = write_recipe(tmp_path, QuantizationModifier={"config_groups": groups})
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    sanitized_quern("quantize", model, "--recipe", recipe, "--engine", "transformers", "-o", ours)
    peer = [sys.executable, ROOT / "judges/peer.py", model, "--recipe", recipe, "--dtype", dtype, "-o", theirs]
    subprocess.run(peer, check=True)
    assert_same_tensors(read_tensors(ours), read_tensors(theirs))
    rows = random_rows(20)
    assert torch.equal(reference_logits(ours, rows), reference_logits(theirs, rows))


@pytest.mark.parametrize("modifier", ["QuantizationModifier", "AWQModifier"])
def test_matrices_of_several_bands(modifier, twin, quern, build_dir, tmp_path):
    model, output = twin("llama", layers=1, hidden_size=512, intermediate_size=4224 + 8), tmp_path / "out"
    keys = quantization(weights(symmetric=False), targets=["re:.*(gate|up)_proj"])
    keys["config_groups"]["rest"] = {"targets": ["Linear"], "weights": weights(3, None, symmetric=False)}
    recipe, rows = write_recipe(tmp_path, **{modifier: keys}), random_rows(40)
    quern("quantize", model, "--recipe", recipe, *FEW_SAMPLES, "--engine", "transformers", "-o", output)
    got = quern_logits(build_dir, output, rows, tmp_path)
    torch.testing.assert_close(got, reference_logits(output, rows), rtol=0, atol=2e-4)
    if modifier == "QuantizationModifier":
        peer = [sys.executable, ROOT / "judges/peer.py", model, "--recipe", recipe, "--dtype", "bfloat16"]
        subprocess.run([*peer, "-o", tmp_path / "theirs"], check=True)
        assert_same_tensors(read_tensors(output), read_tensors(tmp_path / "theirs"))


@pytest.mark.parametrize("bits", [3, 4, 8])
@pytest.mark.parametrize("symmetric", [True, False])
def test_a_checkpoint_means_the_same_to_quern_and_transformers(bits, symmetric, twin, quern, sanitized_dir, tmp_path):
    model, output, rows = twin("qwen3"), tmp_path / "out", random_rows(40)
    recipe = write_recipe(tmp_path, AWQModifier=quantization(weights(bits, 64 if symmetric else None, symmetric)))
    quern("quantize", model, "--recipe", recipe, *FEW_SAMPLES, "-o", output)
    got = quern_logits(sanitized_dir, output, rows, tmp_path)
    torch.testing.assert_close(got, reference_logits(output, rows), rtol=0, atol=2e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("symmetric", [True, False])
def test_each_method_brings_the_checkpoint_closer(family, symmetric, twin, quern, evaluation_text, tmp_path):
    model, keys, distances = twin(family), quantization(weights(symmetric=symmetric)), []
    for modifier, options in (("QuantizationModifier", []), ("AWQModifier", ["--strict"]), ("AWQModifier", [])):
        recipe = write_recipe(tmp_path, **{modifier: keys})
        quern("quantize", model, "--recipe", recipe, *options, *FEW_SAMPLES, "-o", tmp_path / "out", "--force")
        distances.append(kl(model, tmp_path / "out", evaluation_text))
    rounded, smoothed, searched = distances
    assert searched < 0.95 * smoothed
    assert smoothed < 0.9 * rounded


@pytest.mark.parametrize(
    ("family", "scheme"), [("llama", "W4A16"), ("mistral", "W8A16"), ("qwen2", "W4A16_ASYM"), ("qwen3", "mixed")]
)
def test_vllm_reads_what_transformers_reads(family, scheme, twin, quern, serve_check, evaluation_text, tmp_path):
    model, output, how = twin(family), tmp_path / "out", ["--scheme", scheme]
    if scheme == "mixed":
        keys = quantization(ignore=["lm_head", "re:.*layers.1.mlp"])
        keys["config_groups"]["fine"] = {"targets": ["re:.*self_attn.*_proj"], "weights": weights(8, None)}
        how = ["--recipe", write_recipe(tmp_path, AWQModifier=keys)]
    quern("quantize", model, *how, *FEW_SAMPLES, "-o", output)
    report, status = serve_check(output, "--source", model, "--text", evaluation_text)
    assert status == 0, report
    assert sum(report["schemes"].values()) == (10 if scheme == "mixed" else 12)
    # Even unquantized, a bf16 twin in vLLM is 4e-5 from itself in transformers.
    assert report["logits"]["kl"] == pytest.approx(kl(model, output, evaluation_text, 4, 128), rel=0.02, abs=5e-5)


def test_the_real_model_by_name(real_model, quern, serve_check, evaluation_text, tmp_path):
    output, rounded = tmp_path / "out", tmp_path / "rounded"
    done = quern(
        "quantize", REAL_MODEL, "--scheme", "W4A16", "--group-size", 32, "--samples", 8, "-o", output, "--json"
    )
    summary = json.loads(done.stdout)
    assert summary["tokens"] == 8 * 512
    assert summary["bytes_in"] == (real_model / "model.safetensors").stat().st_size
    assert summary["bytes_out"] == (output / "model.safetensors").stat().st_size
    assert [warning for warning in summary["warnings"] if "built-in" in warning and warning in done.stderr]

    quern(
        "quantize", real_model, "--recipe", write_recipe(tmp_path, QuantizationModifier=quantization()), "-o", rounded
    )
    distance = kl(real_model, output, evaluation_text, 4, 512)
    ours, plain = (quern("eval", real_model, made, "--samples", 4, "--json").stdout for made in (output, rounded))
    assert json.loads(ours)["kl"] == pytest.approx(distance, rel=0.01)
    assert distance < 0.5 * json.loads(plain)["kl"]
    report, status = serve_check(output)
    assert (status, sum(report["schemes"].values())) == (0, 120), report


def test_the_benchmarks_accuracy(real_model, quern, shared, tmp_path):
    data = ["--data", shared / "data/wikitext-calibration.txt", "--samples", 32]
    quern("quantize", real_model, "--recipe", ROOT / "bench/recipes/awq-w4-g32.yaml", *data, "-o", tmp_path / "out")
    assert kl(real_model, tmp_path / "out", shared / "data/wikitext-evaluation.txt", 16, 512) <= 0.12


def test_every_form_of_a_recipe_and_its_saved_copy_give_the_same_bytes(twin, quern, tmp_path):
    model, first = twin("llama", shard_bytes=300_000), tmp_path / "first"
    quern("quantize", model, *W4, "-o", first)
    mappings = [
        {"smooth_layer": "re:.*input_layernorm", "balance_layers": ["re:.*[qkv]_proj"]},
        {"smooth_layer": "re:.*v_proj", "balance_layers": ["re:.*o_proj"]},
        {"smooth_layer": "re:.*post_attention_layernorm", "balance_layers": ["re:.*gate_proj", "re:.*up_proj"]},
        {"smooth_layer": "re:.*up_proj", "balance_layers": ["re:.*down_proj"]},
    ]
    forms = [
        None,
        {"AWQModifier": quantization(weights(observer="mse"))},
        {"AWQModifier": {"mappings": mappings}, "QuantizationModifier": quantization()},
    ]
    for form in forms:
        recipe = write_recipe(tmp_path, **form) if form else first / "recipe.yaml"
        quern("quantize", model, "--recipe", recipe, *FEW_SAMPLES, "-o", tmp_path / "again", "--force")
        for name in ("model.safetensors", "config.json"):
            assert (tmp_path / "again" / name).read_bytes() == (first / name).read_bytes()


def test_given_mappings_choose_the_sites_and_a_forgotten_consumer_is_rescaled(twin, quern, evaluation_text, tmp_path):
    model, output = twin("llama"), tmp_path / "out"
    mappings = [
        {"smooth_layer": "model.layers.1.input_layernorm", "balance_layers": ["re:.*[qk]_proj"]},
        {"smooth_layer": "model.norm", "balance_layers": ["lm_head"]},
        {"smooth_layer": "re:.*absent", "balance_layers": ["re:.*up_proj"]},
    ]
    keys = quantization(weights(8), ignore=["lm_head", "re:.*v_proj"]) | {"mappings": mappings}
    how = ["--recipe", write_recipe(tmp_path, AWQModifier=keys), "--engine", "transformers"]
    done = quern("quantize", model, *how, *FEW_SAMPLES, "-o", output)
    assert "also feeds self_attn.v_proj" in done.stdout
    assert "'re:.*absent' matches nothing" in done.stdout
    before, after = read_tensors(model), read_tensors(output)
    changed = sorted(name for name in before if name in after and not torch.equal(before[name], after[name]))
    assert changed == ["model.layers.1.input_layernorm.weight", "model.layers.1.self_attn.v_proj.weight"]
    assert kl(model, output, evaluation_text) < 1e-3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_dead_channels_and_extreme_gains_do_no_harm(dtype, twin, sanitized_quern, evaluation_text, tmp_path):
    def damage(tensors):
        for layer in range(3):
            tensors[f"model.layers.{layer}.input_layernorm.weight"][:40] = 0
            tensors[f"model.layers.{layer}.post_attention_layernorm.weight"][:3] = 1e-7
            tensors[f"model.layers.{layer}.mlp.up_proj.weight"][:33] = 0
            tensors[f"model.layers.{layer}.mlp.down_proj.weight"][:, 50] = 0

    model = changed_copy(twin("qwen2", dtype=dtype), tmp_path / "model", damage)
    sanitized_quern("quantize", model, *W4, "-o", tmp_path / "awq")
    recipe = write_recipe(tmp_path, QuantizationModifier=quantization())
    sanitized_quern("quantize", model, "--recipe", recipe, "-o", tmp_path / "rounded")
    assert kl(model, tmp_path / "awq", evaluation_text) < kl(model, tmp_path / "rounded", evaluation_text)


def test_side_files_are_copied_and_the_config_only_gains_its_block(twin, sanitized_quern, tmp_path):
    model, output = changed_copy(twin("llama"), tmp_path / "model", huge=10**30, note="}\u00e9"), tmp_path / "out"
    (model / "additional_chat_templates").mkdir()
    (model / "checkpoint-500").mkdir()
    (model / "dangling").symlink_to("nowhere")
    left_out = ("optimizer.pt", ".env", "checkpoint-500/a.json", "adapter_config.json")
    for name in ("LICENSE", "additional_chat_templates/tools.jinja", *left_out):
        (model / name).write_bytes(b"\xff\r\n" + name.encode())
    done = sanitized_quern("quantize", model, *W4, "-o", output)
    assert "adapter_config.json is left out" in done.stdout
    assert "dangling is left out" in done.stdout
    files = {str(path.relative_to(output)) for path in output.rglob("*") if path.is_file()}
    copied = {"LICENSE", "additional_chat_templates/tools.jinja", "chat_template.jinja"}
    copied |= {"tokenizer.json", "tokenizer_config.json"}
    assert files == copied | REPORTS | {"config.json", "model.safetensors", "recipe.yaml"}
    assert [name for name in copied if (output / name).read_bytes() != (model / name).read_bytes()] == []
    assert (output / "config.json").read_text().startswith((model / "config.json").read_text()[:-2])
    config = read_config(output)
    assert config.pop("quantization_config")["ignore"] == ["lm_head"]
    assert config == read_config(model)


@pytest.mark.parametrize("keeps_embedding", [True, False])
def test_a_tied_head_is_stored_once_as_the_embedding(keeps_embedding, twin, sanitized_quern, tmp_path):
    def add_head(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        if not keeps_embedding:
            del tensors["model.embed_tokens.weight"]

    sanitized_quern("quantize", changed_copy(twin("qwen3"), tmp_path / "model", add_head), *W4, "-o", tmp_path / "a")
    sanitized_quern("quantize", twin("qwen3"), *W4, "-o", tmp_path / "b")
    assert_same_tensors(read_tensors(tmp_path / "a"), read_tensors(tmp_path / "b"))


def test_a_stray_tensor_and_an_untied_head_are_kept_and_reported(twin, sanitized_quern, tmp_path):
    strays = {"mask": torch.tensor([-torch.inf]), "lm_head.weight": torch.ones(512, 128, dtype=torch.bfloat16)}
    model = changed_copy(twin("llama"), tmp_path / "model", lambda tensors: tensors.update(strays))
    done = sanitized_quern("quantize", model, *W4, "-o", tmp_path / "out")
    assert "such as mask" in done.stdout
    assert "differs from the embedding" in done.stdout
    assert_same_tensors({name: read_tensors(tmp_path / "out")[name] for name in strays}, strays)


def test_awq_before_blocks_one_row_tall_that_do_not_divide_it(twin, sanitized_quern, evaluation_text, tmp_path):
    args = weights(8, None, strategy="block", block_structure=[1, 100])
    how = ["--recipe", write_recipe(tmp_path, AWQModifier=quantization(args)), "--engine", "transformers"]
    sanitized_quern("quantize", twin("llama"), *how, *FEW_SAMPLES, "-o", tmp_path / "out")
    scores = sanitized_quern("eval", twin("llama"), tmp_path / "out", "--data", evaluation_text, *FEW_SAMPLES, "--json")
    assert json.loads(scores.stdout)["kl"] < 1e-3
