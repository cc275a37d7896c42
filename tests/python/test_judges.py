"""A judge's approval means something only if it turns down a broken checkpoint."""

import json
import shutil
import subprocess

import pytest
from safetensors.torch import load_file, save_file

from common import changed_copy, quantization, write_recipe
from judge import image_prompts, judge, verdict
from places import JUDGES, VLLM_PYTHON
from twins import FAMILIES, NEW_FAMILIES, WORDS
from twins.pictures import write_pictures

MISSING, UNEXPECTED = "model.layers.1.self_attn.k_proj.weight", "model.layers.0.self_attn.rotary_emb.inv_freq"


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(f"{WORDS}\n" * 20)
    return tmp_path / "text.txt"


@pytest.fixture
def broken(twin, tmp_path):
    folder = shutil.copytree(twin("llama"), tmp_path / "broken")
    tensors = load_file(folder / "model.safetensors")
    tensors[UNEXPECTED] = tensors.pop(MISSING)
    save_file(tensors, tmp_path / "model.safetensors", {"format": "pt"})
    (tmp_path / "model.safetensors").replace(folder / "model.safetensors")
    return folder


def test_kl_is_zero_for_the_same_model_alone(twin, text):
    same = judge(twin("llama"), twin("llama"), text, 2, 64)
    assert (same["kl"], same["top1"], same["tokens"], same["load_faults"]) == (0, 1, 126, 0)
    assert judge(twin("llama"), twin("llama", seed=1), text, 2, 64)["kl"] > 1


def test_only_pictures_show_a_broken_tower(twin, text, tmp_path):
    source = twin("qwen2_vl")
    blind = changed_copy(source, tmp_path / "blind", lambda tensors: tensors["visual.merger.mlp.2.weight"].zero_())
    prompts = image_prompts(source, write_pictures(tmp_path, 2))
    assert judge(source, blind, text, 1, 16)["kl"] == verdict(source, source, prompts)["kl"] == 0
    assert verdict(source, blind, prompts)["kl"] > 0.1


def test_the_judge_names_a_missing_tensor(twin, broken, text):
    assert f"missing_keys: {MISSING}" in judge(twin("llama"), broken, text, 1, 16)["first_faults"]


def test_serve_check_names_missing_and_dropped_tensors(serve_check, broken):
    report, status = serve_check(broken)
    assert status == 1
    assert report["missing"]["first"] == ["model.layers.1.self_attn.qkv_proj.weight"]
    assert report["unexpected"]["first"] == [UNEXPECTED]


@pytest.mark.long
def test_serve_check_keeps_several_checkpoints_apart(twin, broken):
    command = [VLLM_PYTHON, JUDGES / "serve_check.py", twin("llama"), broken, twin("qwen2", layers=1)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 1
    assert [(report["unquantized"], report["missing"]["count"]) for report in reports] == [(12, 0), (12, 1), (4, 0)]


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES + NEW_FAMILIES)
def test_vllm_and_transformers_agree_on_a_twin(serve_check, twin, text, family):
    report, status = serve_check(twin(family), "--source", twin(family), "--text", text)
    assert status == 0, report
    assert report["logits"]["kl"] < 1e-3


@pytest.mark.long
@pytest.mark.parametrize(("family", "split"), [("lfm2_moe", {}), ("qwen3_5_moe", {"stacked_experts": False})])
def test_both_engines_read_the_peers_experts_alike_and_see_two_swapped(
    serve_check, twin, text, family, split, tmp_path
):
    from peer import run_oneshot

    source, output = twin(family), tmp_path / "peer"
    only_experts = quantization(targets=[r"re:.*\.experts\..*"])
    run_oneshot(source, write_recipe(tmp_path, QuantizationModifier=only_experts), output)
    shutil.copytree(source, output, ignore=shutil.ignore_patterns("config.json", "model*"), dirs_exist_ok=True)
    judged = judge(source, output, text, 4, 128)
    report, status = serve_check(output, "--source", source, "--text", text)
    assert (judged["load_faults"], status) == (0, 0), report
    assert report["logits"]["kl"] == pytest.approx(judged["kl"], rel=0.1)

    def swap(tensors):
        for name in [name for name in tensors if ".experts.0." in name]:
            other = name.replace(".experts.0.", ".experts.1.")
            tensors[name], tensors[other] = tensors[other], tensors[name]

    swapped = changed_copy(twin(family, **split), tmp_path / "swapped", swap)
    assert serve_check(swapped, "--source", source, "--text", text)[0]["logits"]["kl"] > 0.02
