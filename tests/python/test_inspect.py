"""quern inspect: sound checkpoints pass, damaged copies do not, and vLLM's loader finds nothing more."""

import json
import math
import shutil
from typing import Any, NamedTuple

import pytest
import torch
from transformers import Qwen3MoeConfig, Qwen3MoeForCausalLM

from common import changed_copy, random_rows, read_config, weights, write_recipe, write_rows
from peer import run_oneshot
from vllm_loader import run_serve_check

LAYER = "model.layers.1"
Q, K, V, OUT = (f"{LAYER}.self_attn.{letter}_proj" for letter in "qkvo")
UP, DOWN = f"{LAYER}.mlp.up_proj", f"{LAYER}.mlp.down_proj"
FP8 = {"num_bits": 8, "type": "float"}
KV = FP8 | {"strategy": "tensor"}
ROWS = random_rows(16, 16)

# The keys of a QuantizationModifier, and the format that they lead to.
SOUND = {
    "int4": ({"scheme": "W4A16"}, "pack-quantized"),
    "asymmetric": ({"scheme": "W4A16_ASYM"}, "pack-quantized"),
    "int8": ({"scheme": "W8A8"}, "int-quantized"),
    "fp8": ({"scheme": "FP8", "kv_cache_scheme": KV}, "float-quantized"),
    "dynamic": ({"scheme": "FP8_DYNAMIC"}, "float-quantized"),
    "naive": (
        {"config_groups": {"g": {"targets": ["Linear"], "weights": FP8 | {"strategy": "channel"}}}},
        "naive-quantized",
    ),
    "nvfp4": ({"scheme": "NVFP4"}, "nvfp4-pack-quantized"),
    "mxfp4": ({"scheme": "MXFP4A16"}, "mxfp4-pack-quantized"),
    "mxfp6": ({"scheme": "MXFP6A16"}, "mxfp6-pack-quantized"),
    "mxfp8": ({"scheme": "MXFP8"}, "mxfp8-quantized"),
}


def engine_of(name):
    return ["--engine", "transformers" if name == "mxfp6" else "vllm"]


def recipe_of(name, folder):
    return write_recipe(folder, QuantizationModifier=SOUND[name][0] | {"ignore": ["lm_head"]})


@pytest.fixture(scope="module")
def sound(quern, twin, tmp_path_factory):
    """sound(name) is quern's checkpoint of a Qwen2, which has biases and a head of its own, or of another family."""
    made = {}

    def call(name):
        if name not in made:
            folder = tmp_path_factory.mktemp(name)
            family, scheme = ("qwen2", name) if name in SOUND else (name, "int4")
            inputs = ["--recipe", recipe_of(scheme, folder), "--data", write_rows(folder, ROWS), *engine_of(name)]
            made[name] = folder / "out"
            quern("quantize", twin(family, layers=2), *inputs, "-o", made[name])
        return made[name]

    return call


def inspect(quern, folder, *options, status=0):
    return json.loads(quern("inspect", folder, "--json", *options, status=status).stdout)


def assert_sound(quern, folder, name):
    report = inspect(quern, folder, *engine_of(name))
    assert report["faults"] == []
    assert SOUND[name][1] in [scheme["format"] for scheme in report["schemes"]]
    assert report["bytes"] == (folder / "model.safetensors").stat().st_size


@pytest.mark.parametrize("name", SOUND)
def test_our_checkpoints_are_sound(quern, sound, name):
    assert_sound(quern, sound(name), name)


@pytest.mark.parametrize("name", SOUND)
def test_those_of_llm_compressor_are_sound(quern, twin, tmp_path, name):
    rows = ROWS if name in ("fp8", "nvfp4") else None
    run_oneshot(twin("qwen2", layers=2), recipe_of(name, tmp_path), tmp_path / "out", rows=rows)
    assert_sound(quern, tmp_path / "out", name)


# Changes to a checkpoint. Each takes its tensors and its config.


def drop(name):
    return lambda tensors, _: tensors.pop(name)


def add(name, *shape, dtype=torch.bfloat16):
    return lambda tensors, _: tensors.update({name: torch.ones(*shape, dtype=dtype)})


def alter(name, function):
    return lambda tensors, _: tensors.update({name: function(tensors[name]).contiguous()})


def poke(name, value):
    """Sets the last number, or for a dtype of one byte its code."""

    def change(tensors, _):
        flat = tensors[name].view(-1)
        (flat.view(torch.uint8) if flat.itemsize == 1 else flat)[-1] = value

    return change


def together(*changes):
    return lambda tensors, config: [change(tensors, config) for change in changes]


def top(**keys):
    return lambda _, config: config.update(keys)


def block(**keys):
    return lambda _, config: config["quantization_config"].update(keys)


def group_of(config):
    return config["quantization_config"]["config_groups"]["group_0"]


def group(**keys):
    return lambda _, config: group_of(config).update(keys)


def arguments(role="weights", **keys):
    return lambda _, config: group_of(config)[role].update(keys)


def rival(target, own_targets=("Linear",)):
    """Puts a group of 8-bit weights first."""

    def change(_, config):
        first = {"targets": [target], "weights": weights(8, 128), "format": "pack-quantized"}
        groups = {"first": first, "group_0": group_of(config) | {"targets": list(own_targets)}}
        config["quantization_config"]["config_groups"] = groups

    return change


def quantize_head(tensors, config):
    tensors["lm_head.weight"] = tensors["lm_head.weight"].to(torch.float8_e4m3fn)
    tensors["lm_head.weight_scale"] = torch.ones(512, 1, dtype=torch.bfloat16)
    config["quantization_config"]["ignore"] = []


def quantize_embedding(tensors, config):
    name = "model.embed_tokens"
    tensors[f"{name}.weight_shape"] = torch.tensor(tensors.pop(f"{name}.weight").shape)
    tensors[f"{name}.weight_packed"] = torch.ones(512, 16, dtype=torch.int32)
    tensors[f"{name}.weight_scale"] = torch.ones(512, 1, dtype=torch.bfloat16)
    group_of(config)["targets"].append(name)


def unquantize_k(tensors, config):
    tensors[f"{K}.weight"] = tensors[f"{K}.weight"].bfloat16()
    del tensors[f"{K}.weight_scale"]
    config["quantization_config"]["ignore"].append(K)


def give_k_int8(tensors, config):
    tensors[f"{K}.weight"] = tensors[f"{K}.weight"].view(torch.int8)
    int8 = {role: group_of(config)[role] | {"type": "int"} for role in ("weights", "input_activations")}
    config["quantization_config"]["config_groups"]["k"] = int8 | {"targets": [K], "format": "int-quantized"}


def rename_embedding(tensors, _):
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")


class Damage(NamedTuple):
    base: str
    change: Any
    words: str  # of one fault
    vllm_notices: bool = True  # as serve_check.py watches it; it reads no values but global scales
    vllm_only: bool = False
    breaks_transformers_otherwise: bool = False


def in_values(base, name, value, word, **more):
    return Damage(base, poke(name, value), f"{name} is {word}", vllm_notices=False, **more)


def missing(base, name):
    return Damage(base, drop(name), f"{name} is missing")


def stray(name, *shape, **options):
    return Damage("int4", add(name, *shape, **options), f"{name} is stray")


DAMAGES = {
    "no codes": missing("int4", f"{DOWN}.weight_packed"),
    "no scale": missing("int4", f"{K}.weight_scale"),
    "no shape": missing("int4", f"{DOWN}.weight_shape"),
    "no zero point": missing("asymmetric", f"{DOWN}.weight_zero_point"),
    "no input scale": missing("fp8", f"{DOWN}.input_scale"),
    "no KV scale": missing("fp8", f"{LAYER}.self_attn.v_scale"),
    "no global scale": missing("nvfp4", f"{DOWN}.weight_global_scale"),
    "no input global scale": missing("nvfp4", f"{DOWN}.input_global_scale"),
    "no norm": missing("int4", "model.norm.weight"),
    "no bias": missing("int4", f"{V}.bias"),
    "no head": missing("int4", "lm_head.weight"),
    "only the tied head": Damage("llama", rename_embedding, "embed_tokens.weight is missing", vllm_only=True),
    "stray bias": stray(f"{DOWN}.bias", 128),
    "stray zero point": stray(f"{DOWN}.weight_zero_point", 16, 3, dtype=torch.int32),
    "stray input scale": stray(f"{DOWN}.input_scale", 1),
    "stray layer": stray("model.layers.2.input_layernorm.weight", 128),
    "unknown name": stray(f"{LAYER}.mlp.gain", 4),
    "dense leftover": Damage("int4", add(f"{DOWN}.weight", 128, 384), f"{DOWN}.weight is a leftover"),
    "g_idx": Damage("int4", add(f"{DOWN}.weight_g_idx", 384, dtype=torch.int32), "weight_g_idx reorders groups"),
    "actorder": Damage("int4", arguments(actorder="group"), "'actorder' is \"group\""),
    "oversized": Damage("int4", alter(f"{UP}.weight_packed", lambda t: t.repeat(2, 1)), "[768, 16], not [384, 16]"),
    "undersized": Damage("int4", alter(f"{DOWN}.weight_scale", lambda t: t[:, :2]), "[128, 2], not [128, 3]"),
    "short norm": Damage("int4", alter("model.norm.weight", lambda t: t[:64]), "[64], not [128]"),
    "wide codes": Damage("int4", alter(f"{UP}.weight_packed", torch.Tensor.long), "I64, not I32"),
    "uncast codes": Damage("dynamic", alter(f"{UP}.weight", torch.Tensor.bfloat16), "BF16, not F8_E4M3"),
    "wide FP8 scales": Damage("nvfp4", alter(f"{UP}.weight_scale", torch.Tensor.float), "F32, not F8_E4M3"),
    "wrong shape values": Damage("int4", poke(f"{DOWN}.weight_shape", 380), "says [128, 380]", vllm_notices=False),
    "zero scale": in_values("int4", f"{UP}.weight_scale", 0, "zero in 1 of 384"),
    "NaN scale": in_values("int4", f"{UP}.weight_scale", math.nan, "NaN or infinite in 1 of"),
    "infinite scale": in_values("int8", f"{UP}.weight_scale", -math.inf, "NaN or infinite"),
    "negative tensor scale": in_values("fp8", f"{UP}.weight_scale", -1, "negative", vllm_only=True),
    "zero FP8 scale": in_values("nvfp4", f"{UP}.weight_scale", 0, "zero"),
    "NaN FP8 scale": in_values("nvfp4", f"{UP}.weight_scale", 0x7F, "NaN"),
    "negative FP8 scale": in_values("nvfp4", f"{UP}.weight_scale", 0xB8, "negative"),
    "zero MX scales": Damage("mxfp4", alter(f"{UP}.weight_scale", torch.zeros_like), "is zero", vllm_notices=False),
    "NaN MX scale": in_values("mxfp4", f"{UP}.weight_scale", 0xFF, "NaN"),
    "zero global scale": in_values("nvfp4", f"{DOWN}.weight_global_scale", 0, "zero"),
    "infinite input global scale": in_values("nvfp4", f"{DOWN}.input_global_scale", math.inf, "NaN or infinite"),
    "negative input scale": in_values("fp8", f"{DOWN}.input_scale", -1, "negative"),
    "zero KV scale": in_values("fp8", f"{LAYER}.self_attn.k_scale", 0, "zero"),
    "NaN code": in_values("dynamic", f"{UP}.weight", 0xFF, "NaN"),
    "NaN embedding": in_values("int4", "model.embed_tokens.weight", math.nan, "NaN or infinite in 1 of 65536"),
    "NaN bias": in_values("int4", f"{Q}.bias", math.nan, "NaN"),
    "unshared": Damage("nvfp4", poke(f"{V}.weight_global_scale", 3), "global_scale is 3, but", vllm_only=True),
    "half ignored": Damage("dynamic", unquantize_k, "qkv_proj", vllm_only=True),
    "mixed set": Damage("dynamic", give_k_int8, "qkv_proj", vllm_only=True),
    "fused name ignored": Damage("int4", block(ignore=["lm_head", "re:.*qkv_proj"]), "in 'ignore'", vllm_only=True),
    "fused name targeted": Damage("int4", rival("re:.*gate_up_proj"), "first match", vllm_only=True),
    "config order": Damage("int4", rival("re:.*o_proj", ["re:.*_proj$"]), "first match", vllm_only=True),
    "head by class": Damage("dynamic", quantize_head, "no target matches lm_head", vllm_only=True),
    "head not ignored": Damage("int4", block(ignore=[]), "lm_head.weight_packed is missing", vllm_notices=False),
    "quantized but ignored": Damage("int4", block(ignore=["lm_head", OUT]), f"{OUT}.weight_scale is stray"),
    "tied but quantized": Damage("llama", group(targets=["Linear", "Embedding"]), "'tie_word_embeddings'"),
    "embedding by name": Damage(
        "mistral", quantize_embedding, "target 'Embedding'", vllm_only=True, breaks_transformers_otherwise=True
    ),
    "no format": Damage("int4", together(group(format=None), block(format=None)), "no 'format'", vllm_only=True),
    "other group size": Damage("int4", arguments(group_size=64), "[128, 3], not [128, 6]"),
    "partial group": Damage("int4", arguments(group_size=256), "has 384 inputs"),
    "integer KV cache": Damage("fp8", block(kv_cache_scheme=KV | {"type": "int"}), "KV cache is FP8", vllm_only=True),
    "unserved scheme": Damage("mxfp6", block(), "vLLM", vllm_only=True),
}
IN_CI = ["no scale", "stray bias", "oversized", "uncast codes", "unshared", "config order", "head by class"]


def damaged(checkpoint, folder, change):
    config = read_config(checkpoint)
    changed_copy(checkpoint, folder, lambda tensors: change(tensors, config))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("name", DAMAGES)
def test_damage_is_found(quern, sound, tmp_path, name):
    damage = DAMAGES[name]
    folder = damaged(sound(damage.base), tmp_path / "copy", damage.change)
    assert damage.words in "\n".join(inspect(quern, folder, status=1)["faults"])
    faulty = not damage.vllm_only or damage.breaks_transformers_otherwise
    report = inspect(quern, folder, "--engine", "transformers", status=int(faulty))
    assert damage.words in "\n".join(report["warnings" if damage.vllm_only else "faults"])


@pytest.mark.parametrize("names", [IN_CI, pytest.param(list(DAMAGES), marks=pytest.mark.long)], ids=["some", "all"])
def test_vllm_finds_no_more(quern, sound, tmp_path, names):
    bases = sorted({DAMAGES[name].base for name in names} - {"mxfp6"})
    folders = {base: sound(base) for base in bases}
    folders |= {name: damaged(sound(DAMAGES[name].base), tmp_path / name, DAMAGES[name].change) for name in names}
    lines = run_serve_check(*folders.values()).stdout.splitlines()
    noticed = []
    for (name, folder), report in zip(folders.items(), map(json.loads, lines), strict=True):
        if "error" in report or any(report[kind]["count"] for kind in ("missing", "unexpected", "misread")):
            noticed.append(name)
            assert inspect(quern, folder, status=1)["faults"]
    assert noticed == [name for name in names if DAMAGES[name].vllm_notices]


OLD_KEYS = {"actorder": None, "block_structure": None, "observer": "minmax", "observer_kwargs": {}}
HARMLESS = {
    "rotary table": ("int4", add(f"{LAYER}.self_attn.rotary_emb.inv_freq", 16), "inv_freq is not needed"),
    "tied head's copy": ("llama", add("lm_head.weight", 512, 128), "though the head is tied"),
    "input global scales": ("nvfp4", poke(f"{K}.input_global_scale", 3), "input_global_scale is 3, but"),
    "negative group scale": ("int4", poke(f"{UP}.weight_scale", -1), None),
    "MX group of zeros": ("mxfp4", poke(f"{UP}.weight_scale", 0), None),
    "float32 scales": ("int4", alter(f"{UP}.weight_scale", torch.Tensor.float), None),
    "narrow shape": ("int4", alter(f"{UP}.weight_shape", torch.Tensor.int), None),
    "scalar scale": ("fp8", alter(f"{UP}.input_scale", torch.Tensor.squeeze), None),
    "all twelve keys": ("int4", arguments(**OLD_KEYS, scale_dtype=None, zp_dtype="torch.int8"), None),
    "channels as -1": ("int8", arguments(group_size=-1, strategy=None), None),
    "NVFP4 before 'local'": ("nvfp4", arguments("input_activations", dynamic=True, scale_dtype=None), None),
    "one format for all": ("int4", group(format=None), None),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_changes_pass(quern, sound, tmp_path, name):
    base, change, warning = HARMLESS[name]
    report = inspect(quern, damaged(sound(base), tmp_path / "copy", change))
    assert report["faults"] == []
    assert [warning in text for text in report["warnings"]] == ([True] if warning else [])


@pytest.fixture(scope="module")
def experts(quern, twin, tmp_path_factory):
    """Checkpoints of a model that quern cannot run, by llm-compressor and by quern."""
    folder = tmp_path_factory.mktemp("experts")
    source = shutil.copytree(twin("qwen3", layers=2), folder / "source")
    sizes = {"vocab_size": 512, "hidden_size": 128, "moe_intermediate_size": 128, "num_hidden_layers": 2}
    config = Qwen3MoeConfig(**sizes, num_attention_heads=4, num_experts=2, num_experts_per_tok=1, hidden_act="gelu")
    Qwen3MoeForCausalLM(config).bfloat16().save_pretrained(source)
    recipe = write_recipe(folder, QuantizationModifier={"scheme": "NVFP4A16", "ignore": ["lm_head"]})
    run_oneshot(source, recipe, folder / "theirs")
    quern("quantize", source, "--recipe", recipe, "-o", folder / "ours")
    return folder


EXPERT = f"{LAYER}.mlp.experts.1"


@pytest.mark.parametrize("writer", ["ours", "theirs"])
def test_an_unknown_architecture(quern, experts, tmp_path, writer):
    assumption, doubt = inspect(quern, experts / writer)["warnings"]
    assert "assumes" in assumption
    assert "cannot decode experts" in doubt
    changes = {
        "gate_proj.weight_scale is missing": drop(f"{EXPERT}.gate_proj.weight_scale"),
        "lm_head.weight is missing": drop("lm_head.weight"),
        "weight_zero_point is stray": add(f"{Q}.weight_zero_point", 1),
        "global_scale is 3, but": poke(f"{EXPERT}.up_proj.weight_global_scale", 3),
        "model.norm.weight is NaN": poke("model.norm.weight", math.nan),
        "no k_scale is stored": block(kv_cache_scheme=KV),
        "one scheme to all experts": block(ignore=["lm_head", f"{EXPERT}.down_proj"]),
    }
    folder = damaged(experts / writer, tmp_path / "copy", together(*changes.values()))
    faults = "\n".join(inspect(quern, folder, status=1)["faults"])
    assert [words for words in changes if words not in faults] == []


def test_a_linear_that_matches_nothing_is_a_warning(quern, sound, tmp_path):
    def change(tensors, config):
        tensors[f"{OUT}.weight"] = tensors[f"{OUT}.weight"].bfloat16()
        del tensors[f"{OUT}.weight_scale"]
        group_of(config)["targets"] = [f"re:(?!{OUT}).*_proj$"]

    (warning,) = inspect(quern, damaged(sound("dynamic"), tmp_path / "copy", change))["warnings"]
    assert f"{OUT} matches neither" in warning


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (top(quantization_config=None), "not quantized"),
        (block(quant_method="gptq"), "'quant_method' is \"gptq\""),
        (block(config_groups={"W4A16": ["Linear"]}), "names a preset"),
        (block(config_groups={"group_0": None}), "'group_0' is null"),
        (group(weights=None, output_activations=KV), "'output_activations'"),
        (group(weights="int4"), "'weights' is \"int4\""),
        (group(targets=None), "'targets'"),
        (group(targets=["re:("]), "pattern '('"),
        (group(format="marlin-24"), "marlin-24"),
        (group(format="float-quantized"), "cannot hold"),
        (arguments(bits=4), "'bits' is 4"),
        (arguments(group_size="128"), "'group_size'"),
    ],
)
def test_a_wrong_config_is_an_error(quern, sound, tmp_path, change, words):
    message = quern("inspect", damaged(sound("int4"), tmp_path / "copy", change), status=1).stderr
    assert "config.json" in message
    assert words in message


def test_damaged_files_are_errors(quern, sound, tmp_path):
    folder = shutil.copytree(sound("int4"), tmp_path / "copy")
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-1])
    assert str(file) in quern("inspect", folder, status=1).stderr
    file.unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": "lost.safetensors"}}))
    assert "lost.safetensors" in quern("inspect", folder, status=1).stderr


def test_all_faults_are_counted_and_the_first_listed(sanitized_quern, sound, tmp_path):
    def change(tensors, _):
        tensors |= {f"stray.{i}": torch.ones(1) for i in range(1000)}
        tensors |= {f"mtp.{i}": torch.ones(1) for i in range(100)}

    report = inspect(sanitized_quern, damaged(sound("nvfp4"), tmp_path / "copy", change), status=1)
    assert (report["fault_count"], len(report["faults"])) == (1000, 300)
    assert "70 more warnings" in report["warnings"][-1]


def test_very_many_patterns_are_refused(quern, sound, tmp_path):
    def change(_, config):
        config["quantization_config"]["ignore"] = [f"re:{i}" for i in range(50001)]

    folder = damaged(sound("nvfp4"), tmp_path / "copy", change)
    assert "limit of 50000 patterns" in quern("inspect", folder, status=1).stderr


def test_packed_weights_must_be_called_compressed(twin, sanitized_quern, tmp_path):
    sanitized_quern("quantize", twin("llama"), "--scheme", "W8A16", "-o", tmp_path / "out")
    config = read_config(tmp_path / "out")["quantization_config"] | {"quantization_status": "frozen"}
    frozen = changed_copy(tmp_path / "out", tmp_path / "frozen", quantization_config=config)
    assert "quantization_status" in sanitized_quern("inspect", frozen, "--engine", "transformers", status=1).stdout
