"""Whole runs on the hybrid, Gemma and expert families, judged by transformers, vLLM's loader and llm-compressor."""

import json
import re

import pytest
import torch

from common import (
    ALL_BUT_THE_DECODER,
    FEW_SAMPLES,
    assert_same_tensors,
    changed_copy,
    random_rows,
    read_config,
    read_tensors,
    write_recipe,
    write_rows,
)
from conftest import run
from judge import distance, judge, load, load_in_float32
from peer import run_oneshot
from stand_in_hub import NAME, StandInHub
from twins import FULL_DEPTH, NEW_FAMILIES
from vllm_loader import run_serve_check
from windows import windows

ROWS = random_rows(*[128] * 8)
AWQ = ["--scheme", "W4A16", "--group-size", 32]
KV = {"num_bits": 8, "type": "float"}
NOT_DECODER = re.compile("vis|audio|mtp|projector")
FAMILIES = [*NEW_FAMILIES, "qwen2_vl", "qwen2_5_vl"]
# transformers cannot load the quantized experts of Gemma 4.
FOR_BOTH_ENGINES = [family for family in FAMILIES if family != "gemma4_moe"]


@pytest.fixture(scope="module")
def made(twin, quern, sanitized_quern, tmp_path_factory):
    """made(family, how, *options) gives a checkpoint and its summary. `how` is flags, or a recipe's modifiers."""
    folder = tmp_path_factory.mktemp("families")
    data, known = write_rows(folder, ROWS), {}

    def call(family, how=AWQ, *options, **settings):
        model, key = twin(family, **settings), repr((family, how, options, settings))
        if key not in known:
            output = folder / f"{family}-{len(known)}"
            how = how if isinstance(how, list) else ["--recipe", write_recipe(folder, **how)]
            program = sanitized_quern if "moe" in family or family == "gemma4_e" else quern  # these have all the parts
            done = program("quantize", model, *how, *options, "--data", data, "-o", output, "--json")
            assert json.loads(sanitized_quern("inspect", output, "--json").stdout)["faults"] == []
            known[key] = output, json.loads(done.stdout)
        return known[key]

    return call


def kl_of(source, checkpoint):
    other, faults = load_in_float32(checkpoint)
    assert faults == []
    return distance(load(source)[0], other, ROWS[:2])["kl"]


def quern_kl(quern, source, checkpoint, folder):
    return json.loads(quern("eval", source, checkpoint, "--data", write_rows(folder, ROWS[:2]), "--json").stdout)["kl"]


def assert_served(checkpoints):
    done = run_serve_check(*checkpoints)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, [(path.name, report) for path, report in zip(checkpoints, reports, strict=True)]
    assert len(reports) == len(checkpoints)
    assert all(report["schemes"] for report in reports)


@pytest.mark.parametrize("family", FOR_BOTH_ENGINES)
def test_a_preset_needs_no_recipe(family, made, twin, quern, tmp_path):
    checkpoint, summary = made(family)
    assert summary["smoothed_inputs"] > 0
    assert [
        warning for warning in summary["warnings"] if not re.search("tokens|picture token|borrow theirs", warning)
    ] == []
    kl = kl_of(twin(family), checkpoint)
    assert 0 < kl < 0.1
    assert quern_kl(quern, twin(family), checkpoint, tmp_path) == pytest.approx(kl, rel=0.02)
    source, written = read_tensors(twin(family)), read_tensors(checkpoint)
    kept = [name for name in source if NOT_DECODER.search(name) or source[name].dtype == torch.float32]
    assert_same_tensors({name: written[name] for name in kept}, {name: source[name] for name in kept})


@pytest.mark.parametrize("scheme", ["W4A16", "FP8_BLOCK"])
def test_a_preset_leaves_the_delta_rules_rates(scheme, twin, quern):
    model = twin("qwen3_5", linear_key_head_dim=32)
    quantized = json.loads(quern("plan", model, "--scheme", scheme, "--json").stdout)["quantized"]
    assert {name.rpartition(".")[2] for name in quantized if "linear_attn" in name} == {
        "in_proj_qkv",
        "in_proj_z",
        "out_proj",
    }


def test_vllm_loads_presets_towers_a_tied_head_and_a_dense_layer_among_experts(made):
    checkpoints = [made(family)[0] for family in ("gemma4_e", "gemma4_moe", "qwen3_5_moe", "lfm2_moe", "qwen2_vl")]
    checkpoints += [made("qwen2_5_vl", only("W8A8", ignore=[]), tie_word_embeddings=True)[0]]
    checkpoints += [made("qwen3_5", only("FP8_DYNAMIC", ignore=[]), tie_word_embeddings=True)[0]]
    checkpoints += [made("qwen3_moe", only(MIXED), mlp_only_layers=[1])[0]]
    assert_served(checkpoints)


def only(scheme, **more):
    return {"QuantizationModifier": {"scheme": scheme, "ignore": ALL_BUT_THE_DECODER, **more}}


MIXED = {"FP8_DYNAMIC": ["Linear"], "W8A16": [r"re:.*(mlp|feed_forward|experts)\."]}
OTHER_WAYS = {
    "preset": (AWQ,),
    "FP8": (["--scheme", "FP8_DYNAMIC"],),
    "static": (only("FP8", kv_cache_scheme=KV),),
    "strict": ({"AWQModifier": {}} | only("FP8"), "--strict"),
    "NVFP4": (["--scheme", "NVFP4"],),
    "mixed": (only(MIXED),),
    "no attention": (only("W8A16", ignore=[*ALL_BUT_THE_DECODER, "re:.*self_attn"]),),
    "head": (only("FP8_DYNAMIC", ignore=ALL_BUT_THE_DECODER[1:]),),
}


def families_for(way):
    """vLLM takes neither LFM2's head quantized nor scales for its KV cache."""
    return [family for family in FAMILIES if way not in ("head", "static") or "lfm2" not in family]


@pytest.mark.long
@pytest.mark.parametrize("way", OTHER_WAYS)
def test_vllm_loads_every_family(way, made):
    assert_served([made(family, *OTHER_WAYS[way])[0] for family in families_for(way)])


def ways():
    quick = {"static": "gemma4_e", "strict": "lfm2_moe", "mixed": "qwen3_5_moe", "head": "gemma3", "NVFP4": "qwen3_5"}
    for way in list(OTHER_WAYS)[1:]:
        for family in families_for(way):
            yield pytest.param(way, family, marks=() if quick.get(way) == family else pytest.mark.long)


def transformers_fails_on(source, checkpoint, true_kl):
    try:
        other, faults = load_in_float32(checkpoint)
    except RuntimeError as error:
        return re.search("per-layer attribute|automatic conversion of the weights", str(error))
    return faults or not distance(load(source)[0], other, ROWS[:2])["kl"] < 3 * true_kl


@pytest.mark.parametrize(("way", "family"), ways())
def test_other_schemes_load_or_say_that_they_will_not(way, family, made, twin, quern, tmp_path):
    checkpoint, summary = made(family, *OTHER_WAYS[way])
    kl = quern_kl(quern, twin(family), checkpoint, tmp_path)
    assert 0 < kl < (0.3 if way == "NVFP4" else 0.05)
    if any("for vLLM alone" in warning for warning in summary["warnings"]):
        assert transformers_fails_on(twin(family), checkpoint, kl)
    else:
        assert kl_of(twin(family), checkpoint) < 1.5 * kl + 1e-3


def test_gemma_4s_experts_are_for_vllm_alone_or_stay_stacked(made, twin, quern, tmp_path):
    model, (checkpoint, summary) = twin("gemma4_moe"), made("gemma4_moe")
    assert any("for vLLM alone" in warning for warning in summary["warnings"])
    assert "random ones" in quern("inspect", checkpoint, "--engine", "transformers", status=1).stdout
    assert load(checkpoint)[1] != []  # once transformers can, the warning is wrong
    assert 0 < quern_kl(quern, model, checkpoint, tmp_path) < 0.1
    assert "re:.*experts.*" in quern("plan", model, *AWQ, "--engine", "transformers", status=1).stderr

    recipe = {"AWQModifier": {}} | only("W8A16", ignore=["lm_head", "re:.*vis.*", "re:.*experts.*"])
    checkpoint, summary = made("gemma4_moe", recipe, "--engine", "transformers")
    assert [warning for warning in summary["warnings"] if "router.proj stays" in warning]
    assert 0 < kl_of(model, checkpoint) < 0.005


@pytest.mark.parametrize("family", ["gemma4", "qwen3_5_moe"])
def test_plain_rounding_gives_llm_compressors_bytes(family, twin, quern, tmp_path):
    recipe = write_recipe(tmp_path, **only("W4A16"))
    quern("quantize", twin(family), "--recipe", recipe, "-o", tmp_path / "ours")
    run_oneshot(twin(family), recipe, tmp_path / "theirs")
    ours, theirs = (
        {name: tensor for name, tensor in read_tensors(tmp_path / who).items() if ".weight_" in name}
        for who in ("ours", "theirs")
    )
    assert len(ours) > 30
    assert_same_tensors(ours, theirs)


def test_a_recipe_may_round_a_tower_but_not_calibrate_it(made, twin, quern, tmp_path):
    checkpoint, summary = made("qwen3_5", {"AWQModifier": {}} | only("FP8_DYNAMIC", ignore=["lm_head"]))
    assert any("quantizes visual too" in warning for warning in summary["warnings"])
    assert read_tensors(checkpoint)["model.visual.merger.linear_fc1.weight"].dtype == torch.float8_e4m3fn
    assert read_tensors(checkpoint)["mtp.fc.weight"].dtype == torch.bfloat16
    assert kl_of(twin("qwen3_5"), checkpoint) < 0.05
    recipe = write_recipe(tmp_path, **only("FP8", ignore=["lm_head"]))
    assert "add 're:(.*[.])?(visual|mtp)[.]' to" in quern("plan", twin("qwen3_5"), "--recipe", recipe, status=1).stderr


def test_quantizing_lfm2s_head_unties_it_under_both_keys(twin, quern, tmp_path):
    model = changed_copy(twin("lfm2"), tmp_path / "model", tie_embedding=True)
    how = ["--recipe", write_recipe(tmp_path, **only("W8A16", ignore=[])), "-o", tmp_path / "out"]
    assert "only unquantized" in quern("quantize", model, *how, status=1).stderr
    quern("quantize", model, *how, "--engine", "transformers")
    assert read_config(tmp_path / "out")["tie_embedding"] is False
    assert 0 < kl_of(model, tmp_path / "out") < 0.005


def test_an_expert_without_tokens_borrows_statistics(twin, sanitized_quern, tmp_path):
    def starve(tensors):
        tensors["model.layers.1.feed_forward.expert_bias"][[2, 3, 5]] = -10

    model, data = changed_copy(twin("lfm2_moe"), tmp_path / "model", starve), write_rows(tmp_path, ROWS)
    done = sanitized_quern("quantize", model, "--scheme", "FP8", "--data", data, "-o", tmp_path / "out")
    assert "borrow their layer's statistics" in done.stdout
    assert re.search(r"fallback +borrowed statistics \(0.* tokens\).* layer 1: experts 2-3,5\b", done.stdout)
    written = read_tensors(tmp_path / "out")
    for name in ("w1", "w2"):
        starved, fed = (written[f"model.layers.1.feed_forward.experts.{e}.{name}.input_scale"].item() for e in (2, 0))
        assert fed / 5 < starved < fed * 5


def test_offset_norms_hold_extreme_factors(twin, sanitized_quern, tmp_path):
    """A channel of huge activations asks for a gain that 1 + w cannot store in BF16."""

    def swell(tensors):
        tensors["model.embed_tokens.weight"][:, 0] *= 1e5
        tensors["model.layers.0.input_layernorm.weight"][0] = -0.9375

    model = changed_copy(twin("qwen3_5_text"), tmp_path / "model", swell)
    recipe = write_recipe(tmp_path, AWQModifier={"duo_scaling": False}, **only("W8A16"))
    sanitized_quern("quantize", model, "--recipe", recipe, *FEW_SAMPLES, "-o", tmp_path / "out")
    assert 1 + read_tensors(tmp_path / "out")["model.layers.0.input_layernorm.weight"][0].item() == 1 / 32
    assert kl_of(model, tmp_path / "out") < 0.002


def test_memory_does_not_grow_with_the_experts(twin, quern, build_dir, tmp_path):
    few, many = (twin("qwen3_moe", layers=1, num_experts=n, moe_intermediate_size=1024) for n in (2, 32))
    peaks = [
        json.loads(quern("plan", model, *AWQ, *FEW_SAMPLES, "--json").stdout)["peak_memory"] for model in (few, many)
    ]
    assert peaks[1] - peaks[0] < 4 << 20  # the 30 more would take 45 MiB
    command = ["/usr/bin/time", "-f", "%M", build_dir / "quern", "quantize", many, *AWQ, *FEW_SAMPLES]
    done = run([*command, "--threads", 2, "-o", tmp_path / "out"])
    assert done.returncode == 0
    assert int(done.stderr.split()[-1]) << 10 < 1.3 * peaks[1]


def test_stacked_experts_in_shards_that_are_still_on_the_hub(twin, sanitized_quern, tmp_path):
    model = twin("qwen3_5_moe", shard_bytes=500_000)
    with StandInHub() as hub:
        hub.publish({file.name: file.read_bytes() for file in model.iterdir()})
        env = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": tmp_path,
            "HF_HUB_CACHE": None,
            "HF_HUB_OFFLINE": None,
            "HF_TOKEN": None,
            "no_proxy": "*",
        }
        for source, output in ((NAME, "fetched"), (model, "local")):
            sanitized_quern("quantize", source, "--scheme", "FP8_DYNAMIC", "-o", tmp_path / output, env=env)
    assert_same_tensors(read_tensors(tmp_path / "fetched"), read_tensors(tmp_path / "local"))


PUBLISHED = {
    "gemma4": ("gemma4-awq-w4a16.yaml", 410, 170),
    "qwen3_5": ("qwen3_5-awq-g32.yaml", 200, 72),
    "lfm2_moe": ("lfm2-moe-awq-g32.yaml", 2112, 22),
}


@pytest.mark.parametrize("family", PUBLISHED)
def test_a_published_recipe_runs_unchanged(family, twin, shared, quern, tmp_path):
    model, (recipe, count, smoothed) = twin(family, **FULL_DEPTH[family]), PUBLISHED[family]
    done = quern(
        "quantize", model, "--recipe", shared / "recipes" / recipe, *FEW_SAMPLES, "-o", tmp_path / "out", "--json"
    )
    summary = json.loads(done.stdout)
    assert (summary["quantized_modules"], summary["smoothed_inputs"]) == (count, smoothed)
    assert sum(name.endswith(".weight_packed") for name in read_tensors(tmp_path / "out")) == count


@pytest.mark.long
@pytest.mark.parametrize("family", PUBLISHED)
def test_a_published_recipe_beats_llm_compressor(family, twin, shared, quern, tmp_path):
    model, recipe = twin(family, **FULL_DEPTH[family]), shared / "recipes" / PUBLISHED[family][0]
    rows = windows(model, shared / "data/wikitext-calibration.txt", 16, 128)
    quern("quantize", model, "--recipe", recipe, "--data", write_rows(tmp_path, rows), "-o", tmp_path / "ours")
    run_oneshot(model, recipe, tmp_path / "theirs", "float32", rows)
    ours, theirs = (
        judge(model, tmp_path / who, shared / "data/wikitext-evaluation.txt", 32, 128) for who in ("ours", "theirs")
    )
    assert ours["load_faults"] == theirs["load_faults"] == 0
    assert ours["kl"] <= 0.9 * theirs["kl"]
    assert_served([tmp_path / "ours"])
