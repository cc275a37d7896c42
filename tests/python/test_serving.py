"""The serving rules: what each engine is spared, and whether vLLM's own loader agrees."""

import json

import pytest

from common import random_rows, read_config, write_recipe, write_rows
from vllm_loader import run_serve_check

HEAD, EMBEDDING = ["lm_head"], ["model.embed_tokens"]
RAGGED = {"head_dim": 24, "intermediate_size": 200, "vocab_size": 500}


def numbers(kind, bits, unit, **more):
    if isinstance(unit, str):
        return {"type": kind, "num_bits": bits, "strategy": unit, **more}
    if isinstance(unit, list):
        return numbers(kind, bits, "block", block_structure=unit, **more)
    return numbers(kind, bits, "group", group_size=unit, **more)


def ints(bits, unit, **more):
    return numbers("int", bits, unit, **more)


def fp8(unit, **more):
    return numbers("float", 8, unit, **more)


def group(weights, inputs=None, targets=("Linear",), **more):
    keys = {"targets": list(targets), "weights": weights, "input_activations": inputs, **more}
    return {"config_groups": {"group_0": keys}, "ignore": [] if targets == HEAD else HEAD}


INT8_TOKENS, FP8_TOKENS = ints(8, "token", dynamic=True), fp8("token", dynamic=True)
NVFP4 = numbers("float", 4, "tensor_group", group_size=16)
MXFP8 = fp8(32, scale_dtype="uint8")

# What the refusal says, and the recipe. Names that start with "ragged" run on a model of odd sizes.
REFUSED_BY_THE_LOADER = {
    "MXFP6": ("no MXFP6", {"scheme": "MXFP6A16", "ignore": HEAD}),
    "int by tensor": ("by channel or group", group(ints(8, "tensor"))),
    "fp8 by group": ("FP8 weights in groups", group(fp8(128))),
    "static blocks": ("only with dynamic inputs", group(fp8([128, 128]), fp8("tensor"))),
    "static W4A8": ("symmetric, dynamic inputs", group(ints(4, 128), ints(8, "tensor"))),
    "6-bit inputs": ("4 or 8 bits", group(ints(4, 128), ints(6, "token", dynamic=True))),
    "W4AFP8 g32": ("groups of 128", group(ints(4, 32), FP8_TOKENS)),
    "W4AFP8 unpacked": ("only as pack-quantized", group(ints(4, 128), FP8_TOKENS, format="int-quantized")),
    "packed W8A8": ("only as int-quantized", group(ints(8, "channel"), ints(8, "tensor"), format="pack-quantized")),
    "NVFP4 with fp8": ("only with NVFP4 inputs", group(NVFP4, FP8_TOKENS)),
    "int8 cache": ("cache is FP8", group(ints(8, 128)) | {"kv_cache_scheme": ints(8, "tensor")}),
    "half a set": ("fuses them into one qkv_proj", group(ints(8, 128), targets=["re:.*k_proj"])),
    "head in blocks": ("head in blocks", group(fp8([128, 128]), targets=HEAD)),
    "fp8 embedding": ("embeddings are symmetric integers", group(fp8("channel"), targets=EMBEDDING)),
    "ragged blocks": ("whole blocks", group(fp8([128, 128]))),
    "ragged zero points": ("whole words", group(ints(3, "channel", symmetric=False))),
    "ragged head": ("whole words", group(ints(4, 32, symmetric=False), targets=HEAD)),
}
# The loader takes these. vLLM then runs other activations than the checkpoint names, or has no kernel.
REFUSED = REFUSED_BY_THE_LOADER | {
    "fp8 with int8": ("would not apply", group(fp8("channel"), INT8_TOKENS)),
    "int8 with fp8": ("only as W4AFP8", group(ints(8, "channel"), FP8_TOKENS)),
    "MXFP8 with int8": ("would not apply", group(MXFP8, INT8_TOKENS)),
    "small blocks": ("128x128", group(fp8([64, 64]))),
    "W4A8 unpacked": ("only as pack-quantized", group(ints(4, 128), INT8_TOKENS, format="int-quantized")),
    "ragged W4AFP8": ("128 outputs", group(ints(4, 128), FP8_TOKENS, targets=["re:.*(gate|up)_proj"])),
}
# What the only warning says, if there is one, and the recipe.
SERVED = {
    "W8A8 by tensor": (None, group(ints(8, "tensor"), INT8_TOKENS)),
    "fp8 blocks alone": (None, group(fp8([128, 128]))),
    "fp8 inputs by group": ("ignores this group size", group(fp8("channel"), fp8(64, dynamic=True))),
    "asymmetric W4A8": ("written as pack-quantized", group(ints(4, 128, symmetric=False), INT8_TOKENS)),
    "W4A4": ("written as pack-quantized", {"scheme": "W4A4", "ignore": HEAD}),
    "named packing": (None, group(ints(4, 128), FP8_TOKENS, format="pack-quantized")),
    "asymmetric head": (None, group(ints(4, 32, symmetric=False), targets=HEAD)),
    "embedding": ("transformers cannot load", group(ints(4, 32), targets=[*EMBEDDING, "Linear"])),
    "cache alone": ("transformers cannot load", {"kv_cache_scheme": fp8("tensor")}),
    "ragged 3 bits": ("slowly", group(ints(3, "channel"))),
    "ragged last blocks": (None, group(fp8([128, 128]), targets=["re:.*(o|down)_proj"])),
    "ragged W4AFP8 head": (None, group(ints(4, 128), FP8_TOKENS, targets=HEAD, format="pack-quantized")),
}


@pytest.fixture
def run(twin, quern, tmp_path):
    """run(verb, name, engine) runs a case, whose output is tmp_path / name."""

    def call(verb, name, engine="vllm", status=0):
        model = twin("llama", layers=1, **(RAGGED if name.startswith("ragged") else {"head_dim": 64}))
        recipe = write_recipe(tmp_path, QuantizationModifier=(REFUSED | SERVED)[name][1])
        data = write_rows(tmp_path, random_rows(32, vocab=500))
        how = ["--recipe", recipe, "--data", data, "--engine", engine, "--json", "-o", tmp_path / name]
        return quern(verb, model, *how, status=status)

    return call


@pytest.mark.parametrize("name", REFUSED)
def test_what_vllm_cannot_serve_needs_the_other_engine(name, run):
    message = run("plan", name, status=1).stderr
    assert [part for part in ("recipe.yaml", REFUSED[name][0], "--engine transformers") if part not in message] == []
    assert json.loads(run("plan", name, "transformers").stdout)["warnings"] == []


@pytest.mark.parametrize("name", SERVED)
def test_what_vllm_serves_draws_at_most_a_warning(name, run):
    warnings, expected = json.loads(run("plan", name).stdout)["warnings"], SERVED[name][0]
    assert [expected in warning for warning in warnings] == ([True] if expected else []), warnings


@pytest.mark.parametrize("name", ["embedding", "cache alone"])
def test_what_transformers_cannot_load_is_refused_for_it(name, run):
    assert "transformers cannot load" in run("plan", name, "transformers", status=1).stderr


@pytest.mark.parametrize(("engine", "expected"), [("vllm", "pack-quantized"), ("transformers", "int-quantized")])
def test_the_engine_chooses_the_format(engine, expected, run, tmp_path):
    run("quantize", "W4A4", engine)
    assert read_config(tmp_path / "W4A4")["quantization_config"]["format"] == expected


def test_every_preset_but_mxfp6_suits_vllm(twin, quern):
    from compressed_tensors.quantization.quant_scheme import PRESET_SCHEMES

    for name in PRESET_SCHEMES.keys() - {"UNQUANTIZED"}:
        quern("plan", twin("llama", layers=1, head_dim=64), "--scheme", name, status=int(name.startswith("MXFP6")))


@pytest.mark.long
def test_vllms_loader_agrees(run, tmp_path):
    names = [*SERVED, *REFUSED_BY_THE_LOADER]
    for name in names:
        run("quantize", name, "vllm" if name in SERVED else "transformers")
    lines = run_serve_check(*(tmp_path / name for name in names), capability=90).stdout.splitlines()
    reports = dict(zip(names, map(json.loads, lines), strict=True))
    faults = ("missing", "unexpected", "misread")
    sound = [name for name, r in reports.items() if "error" not in r and not any(r[kind]["count"] for kind in faults)]
    assert sound == list(SERVED), json.dumps(reports, indent=1)
