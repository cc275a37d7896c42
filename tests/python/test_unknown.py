"""Recipes without data on architectures that quern has no family for: they load right, or quern says why not."""

import json
import re
import struct

import pytest
import torch
import yaml

from common import assert_same_tensors, changed_copy, quantization, read_config, read_tensors, weights, write_recipe
from strangers import STRANGERS, class_of, logits_of, make_stranger

EVERY_LINEAR = {"scheme": "W8A16", "ignore": ["lm_head"]}
ATTENTION = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"}
MLP = {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    made = {}

    def call(name):
        if name not in made:
            made[name] = make_stranger(tmp_path_factory.mktemp(name), name)
        return made[name]

    return call


@pytest.fixture
def run(sanitized_quern, tmp_path):
    """run(model, how, *options) quantizes by a preset or by a QuantizationModifier's keys into tmp_path/"out"."""

    def call(model, how, *options, output="out", status=0):
        how = (
            ["--scheme", how]
            if isinstance(how, str)
            else ["--recipe", write_recipe(tmp_path, QuantizationModifier=how)]
        )
        done = sanitized_quern("quantize", model, *how, *options, "-o", tmp_path / output, status=status)
        assert (tmp_path / output).exists() == (status == 0)
        return done.stderr

    return call


def quantized(folder):
    return {name.removesuffix(".weight_scale") for name in read_tensors(folder) if name.endswith(".weight_scale")}


def within_layers(names):
    return {re.sub(r".*?\.\d+\.", "", name, count=1) for name in names}


def assert_close(name, source, checkpoint, limit=0.06):
    """Int8 moves the logits by about 0.02 of their size, FP8 with its activations by 0.1, and a lost layer by 0.5."""
    want = logits_of(name, source)
    assert 0 < (logits_of(name, checkpoint) - want).norm() / want.norm() < limit


@pytest.mark.parametrize("name", sorted(STRANGERS.keys() - {"gpt2"}))
def test_every_linear_loads_in_transformers(name, stranger, run, sanitized_quern, tmp_path):
    messages = run(
        stranger(name), {"scheme": "W8A8", "ignore": ["lm_head"]} if name in ("opt", "gemma3") else EVERY_LINEAR
    )
    assert messages.count("quern assumes") == 1
    assert "vLLM alone" not in messages
    assert_close(name, stranger(name), tmp_path / "out")
    sanitized_quern("inspect", tmp_path / "out")


@pytest.mark.parametrize(("name", "scheme"), [("phi3", "W4A16_ASYM"), ("llava", "FP8_DYNAMIC"), ("olmo", "NVFP4A16")])
def test_the_bytes_are_llm_compressors(name, scheme, stranger, run, tmp_path):
    from llmcompressor import oneshot

    run(stranger(name), {"scheme": scheme, "ignore": ["lm_head"]})
    model = class_of(name).from_pretrained(stranger(name), dtype="auto")
    oneshot(model=model, processor=object(), recipe=str(tmp_path / "recipe.yaml"))
    model.save_pretrained(tmp_path / "peer", save_compressed=True)
    assert_same_tensors(read_tensors(tmp_path / "out"), read_tensors(tmp_path / "peer"))


@pytest.mark.parametrize(
    ("name", "linears"),
    [
        ("llava", ATTENTION | MLP),
        ("qwen2_vl", ATTENTION | MLP),
        ("classifier", ATTENTION | MLP),
        ("gpt_oss", ATTENTION),
        ("mixtral", ATTENTION | {f"block_sparse_moe.experts.{i}.w{j}" for i in (0, 1) for j in (1, 2, 3)}),
    ],
)
def test_a_preset_rounds_the_decoder_and_saves_what_it_did(name, linears, stranger, run, tmp_path):
    assert "SmoothQuant needs a model that quern can run" in run(stranger(name), "W8A8", output="int8")
    assert "only rounded" in run(stranger(name), "W4A16")
    names = quantized(tmp_path / "out")
    assert within_layers(names) == linears
    assert len(names) == 2 * len(linears)
    assert_close(name, stranger(name), tmp_path / "out", 0.4)
    [modifiers] = yaml.safe_load((tmp_path / "out/recipe.yaml").read_text())["default_stage"].values()
    assert list(modifiers) == ["QuantizationModifier"]
    run(stranger(name), modifiers["QuantizationModifier"], output="again")
    assert_same_tensors(read_tensors(tmp_path / "again"), read_tensors(tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "target", "ignore", "stored"),
    [
        ("llava", "model.language_model.layers.1.mlp.down_proj", [], "language_model.model.layers.1.mlp.down_proj"),
        ("qwen2_vl", "re:model.language_model.layers.0.mlp.down", [], "model.layers.0.mlp.down_proj"),
        ("qwen2_vl", "re:.*1.*(o_proj|attn.proj)", ["re:model.visual"], "model.layers.1.self_attn.o_proj"),
        ("gpt_neox", "lm_head", [], "embed_out"),
    ],
)
def test_recipes_may_use_loaded_names(name, target, ignore, stored, stranger, run, tmp_path):
    assert "matches no" not in run(stranger(name), {"scheme": "W8A16", "targets": [target], "ignore": ignore})
    assert quantized(tmp_path / "out") == {stored}
    assert_close(name, stranger(name), tmp_path / "out")


@pytest.mark.parametrize(("name", "prefix"), [("opt", "model."), ("bloom", "transformer.")])
def test_a_file_without_the_base_prefix(name, prefix, stranger, run, tmp_path):
    def strip(tensors):
        for key in list(tensors):
            tensors[key.removeprefix(prefix)] = tensors.pop(key)

    model = changed_copy(stranger(name), tmp_path / "model", strip)
    run(model, "W8A16", "--group-size", 64)
    assert_close(name, stranger(name), tmp_path / "out")


def test_experts_may_have_a_scheme_of_their_own(stranger, run, tmp_path):
    schemes = {"FP8_DYNAMIC": ["Linear"], "W8A16": [r"re:.*\.experts\.", "re:.*0.self_attn"]}
    run(stranger("deepseek_v3"), {"scheme": schemes, "ignore": ["lm_head"]})
    assert read_config(tmp_path / "out")["quantization_config"]["format"] == "mixed-precision"
    assert_close("deepseek_v3", stranger("deepseek_v3"), tmp_path / "out", 0.15)


def test_what_is_never_quantized_is_named_and_kept(stranger, run, tmp_path):
    drafts = ["mtp.layers.0.mlp.up_proj.weight", "model.layers.2.self_attn.o_proj.weight"]

    def add_drafts(tensors):
        tensors.update({name: torch.ones(128, 128) for name in drafts})

    model = changed_copy(stranger("gpt_oss"), tmp_path / "model", add_drafts, num_nextn_predict_layers=1)
    messages = run(model, EVERY_LINEAR)
    assert all(words in messages for words in ("routers (2,", "MTP layers (2,", "stacked experts (4,"))
    source, written = read_tensors(model), read_tensors(tmp_path / "out")
    kept = [name for name in source if name in drafts or ".mlp." in name]
    assert_same_tensors({name: written[name] for name in kept}, {name: source[name] for name in kept})
    ignore = read_config(tmp_path / "out")["quantization_config"]["ignore"]
    assert all(name.removesuffix(".weight") in ignore for name in drafts)


@pytest.mark.parametrize(
    ("name", "how", "words"),
    [
        ("phi3", "NVFP4", ["phi3", "does not know", "FP8_DYNAMIC"]),
        ("relu_llama", "FP8", ["hidden_act", "FP8_DYNAMIC"]),
        ("olmo", {"kv_cache_scheme": {"type": "float"}}, ["cannot run", "KV-cache"]),
        ("gpt2", "W8A16", ["Conv1D"]),
        ("gemma2", {"scheme": "W8A16"}, ["tied", "add lm_head to 'ignore'"]),
        ("bert", {"scheme": "W8A16", "targets": ["re:.*position"]}, ["no embedding", "position_embeddings"]),
        ("olmo", {"scheme": "W8A16", "ignore": ["re:.*k_proj"]}, ["qkv_proj"]),
        ("mixtral", quantization(weights(8, None, type="float")), ["FP8 experts", "FP8_DYNAMIC"]),
        ("mixtral", {"scheme": "W8A16", "ignore": ["re:.*w2"]}, ["experts.0.w2", "all experts of a layer"]),
        ("mixtral", {"scheme": "W8A16", "ignore": ["re:.*mlp.experts.1"]}, ["experts.1.w1", "all experts of a layer"]),
    ],
)
def test_what_cannot_be_done_is_refused(name, how, words, stranger, run):
    refusal = run(stranger(name), how, status=1).splitlines()[-1]
    assert [word for word in words if word not in refusal] == [], refusal


@pytest.mark.parametrize(
    ("how", "config", "cause"),
    [
        ("W4A16_ASYM", {}, "cannot decode experts"),
        ("W8A8", {}, "cannot decode experts"),
        ("NVFP4A16", {}, "cannot decode experts"),
        ({"scheme": "W8A16", "ignore": ["re:.*0.mlp.experts"]}, {}, "drops unquantized experts"),
        ({"scheme": {"W8A16": ["re:.*0.mlp"], "W4A16": ["re:.*1.mlp"]}}, {}, "experts of all layers"),
        ("W8A16", {"model_type": "llama4_text"}, "rearranges"),
    ],
)
def test_what_transformers_would_misread_is_for_vllm_alone(how, config, cause, stranger, run, tmp_path):
    model = changed_copy(stranger("qwen3_moe"), tmp_path / "model", **config)
    assert cause in run(model, how, "--engine", "transformers", status=1)
    assert re.search(f"for vLLM alone.*{cause}", run(model, how))


def test_a_packed_siglip_tower_is_for_vllm_alone(stranger, run):
    assert "SigLIP" in run(stranger("gemma3"), EVERY_LINEAR, "--engine", "transformers", status=1)


@pytest.mark.parametrize(
    ("tensor", "value", "words"),
    [
        ("x" * 300 + ".weight", torch.ones(4, 4), "1 to 200 characters"),
        ("model.norm.weight", torch.full([128], torch.nan), "NaN"),
        ("model.layers.0.mlp.down_proj.weight", torch.ones(128, 256, dtype=torch.int8), "already quantized"),
        ("layers.0.mlp.down_proj.weight", torch.ones(128, 256), "one name for the other"),
    ],
)
def test_bad_tensors_are_refused(tensor, value, words, stranger, run, tmp_path):
    model = changed_copy(stranger("phi3"), tmp_path / "model", lambda tensors: tensors.update({tensor: value}))
    assert words in run(model, {"scheme": "W8A16", "targets": ["re:model.*down"], "ignore": ["re:layers"]}, status=1)


def test_eval_says_why_it_cannot_run(stranger, sanitized_quern):
    assert re.search("phi3.*cannot run", sanitized_quern("eval", stranger("phi3"), status=1).stderr)


@pytest.mark.parametrize("part", ["weight_packed", "weight_scale", "weight_shape"])
@pytest.mark.parametrize("value", [None, torch.zeros(0, 3), torch.tensor(7), torch.tensor([2**62, 0])])
def test_inspect_finds_damage(part, value, stranger, run, sanitized_quern, tmp_path):
    def damage(tensors):
        del tensors[f"model.layers.1.mlp.down_proj.{part}"]
        tensors |= {} if value is None else {f"model.layers.1.mlp.down_proj.{part}": value}

    run(stranger("phi3"), "W4A16")
    done = sanitized_quern("inspect", changed_copy(tmp_path / "out", tmp_path / "damaged", damage), status=1)
    assert f"layers.1.mlp.down_proj.{part}" in done.stdout + done.stderr


def test_a_hundred_thousand_modules_take_seconds(quern, tmp_path):
    names = [f"model.layers.{i}.mlp.experts.{j}.w{k}.weight" for i in range(100) for j in range(334) for k in (1, 2, 3)]
    tensors = {n: {"dtype": "BF16", "shape": [2, 2], "data_offsets": [8 * i, 8 * i + 8]} for i, n in enumerate(names)}
    header = json.dumps(tensors).encode()
    (model := tmp_path / "model").mkdir()
    (model / "config.json").write_text('{"model_type": "crowd"}')
    (model / "model.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(8 * len(names)))
    recipe = write_recipe(tmp_path, QuantizationModifier={"scheme": "FP8_DYNAMIC", "ignore": [r"re:.*layers\.7\."]})
    done = quern("quantize", model, "--recipe", recipe, "-o", tmp_path / "out", "--json", "--threads", 1)
    assert json.loads(done.stdout)["seconds"] < 60
    assert (tmp_path / "out/config.json").stat().st_size < 40_000


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("mixtral", "W4A16"),
        pytest.param("gemma3", "FP8_DYNAMIC", marks=pytest.mark.long),
        pytest.param("gpt_oss", "W8A16", marks=pytest.mark.long),
        pytest.param("phi3", "NVFP4A16", marks=pytest.mark.long),
    ],
)
def test_vllm_loads_it(name, how, stranger, run, serve_check, tmp_path):
    run(stranger(name), how)
    report, status = serve_check(tmp_path / "out")
    assert status == 0, report
    assert report["schemes"]


def test_only_the_last_fused_member_may_end_within_a_block(stranger, run):
    run(stranger("deepseek_v3"), "FP8_BLOCK")  # kv_a_proj_with_mqa has 192 outputs, and sorts before q_a_proj


def test_a_layer_without_v_proj_is_named_apart_from_the_others(stranger, run, sanitized_quern, tmp_path):
    model = changed_copy(
        stranger("olmo"), tmp_path / "model", lambda t: t.pop("model.layers.1.self_attn.v_proj.weight")
    )
    run(model, {"scheme": "W8A16", "ignore": ["lm_head", "re:.*layers.1.self_attn"]})
    sanitized_quern("inspect", tmp_path / "out")
    config = read_config(tmp_path / "out")["quantization_config"]
    patterns = [entry.removeprefix("re:") for entry in config["ignore"]]
    ignored = [any(re.match(p, f"model.layers.{i}.self_attn.v_proj") for p in patterns) for i in (0, 1)]
    assert ignored == [False, True]

    config["ignore"] = ["lm_head", *(f"model.layers.1.self_attn.{name}_proj" for name in "qko")]
    partial = changed_copy(tmp_path / "out", tmp_path / "partial", quantization_config=config)
    assert "only some members" in sanitized_quern("inspect", partial, status=1).stdout


def test_inspect_knows_how_lfm2_spells_its_experts(stranger, run, sanitized_quern, tmp_path):
    run(stranger("qwen3_moe"), "W8A16")
    misspelt = changed_copy(tmp_path / "out", tmp_path / "misspelt", model_type="lfm2_moe")
    assert "not spelt w1, w2 or w3" in sanitized_quern("inspect", misspelt, status=1).stdout
