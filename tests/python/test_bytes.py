"""Plain rounding gives the tensors that llm-compressor gives, byte for byte, and a config that means the same."""

import pytest
import torch
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from transformers import AutoConfig, AutoModelForCausalLM

from common import changed_copy, random_rows, raw, read_config, read_tensors, weights, write_recipe, write_rows
from peer import run_oneshot
from schemes import (
    ATTENTION,
    CALIBRATED_PRESETS,
    DOWN,
    EMBEDDING,
    GATE_UP,
    HEAD,
    PRESETS,
    fp8,
    group,
    groups,
    int8,
    mix,
    preset,
    preset_group,
)

DTYPES = ["bfloat16", "float16", "float32"]
MOSTLY_BF16 = ["bfloat16", *(pytest.param(dtype, marks=pytest.mark.long) for dtype in DTYPES[1:])]
DYNAMIC_INT8 = int8("token", dynamic=True)
INPUT_SCALES = (".input_scale", ".input_global_scale")
# Under 336 NVFP4's global scale is a power of two, and under 448 FP8's scale is, so ties stay ties.
OUTLIERS = {"k_proj": 5, "o_proj": 448, "up_proj": -3, "down_proj": 336}


def grids():
    """The values of each number format from zero up. That of an integer ends where the scale puts the extreme."""
    yield from (torch.tensor([*range(2 ** (bits - 1)), 2 ** (bits - 1) - 0.5]) for bits in range(2, 9))
    yield torch.arange(127, dtype=torch.uint8).view(torch.float8_e4m3fn).float()
    yield torch.cat([torch.arange(0, 2, 0.125), torch.arange(2, 4, 0.25), torch.arange(4, 8, 0.5)])
    yield torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def tie_row(grid, width):
    """Values half way between codes, in units whose scale is a power of two, symmetric or not."""
    middles, columns = (grid[1:] + grid[:-1]) / 2, torch.arange(width)
    row = middles[columns // 2 % len(middles)] * (-1) ** columns
    row[::16], row[1::16] = grid[-1], -grid[-1]
    return row / 2 ** grid[-1].log2().ceil()


def add_edges(tensors):
    for name in (name for name in tensors if tensors[name].ndim == 2):
        w = tensors[name]
        w[0], w[1], w[2], w[3] = 0, -0.0, w[2].abs(), -w[3].abs()
        w[4] *= torch.finfo(w.dtype).smallest_normal
        w[5, ::3], w[5, 1::3] = -0.0, -1e-6
        w[6, 7] = OUTLIERS.get(name.split(".")[-2], 0)
        for row, grid in enumerate(grids(), 7):
            w[row] = tie_row(grid, w.shape[1])
        if ".layers.1.mlp." in name:
            w /= 256  # so small that float16 cannot hold NVFP4's global scale
    tensors["model.layers.1.self_attn.o_proj.weight"][:] = 0


@pytest.fixture(scope="module")
def edgy(twin, tmp_path_factory):
    """edgy(dtype, **config) gives a twin whose matrices begin with the rows that rounding finds hardest."""
    made = {}

    def call(dtype, **config):
        source = twin("qwen2", layers=2, dtype=getattr(torch, dtype), **{"intermediate_size": 256} | config)
        if source not in made:
            made[source] = changed_copy(source, tmp_path_factory.mktemp("edgy") / "model", add_edges)
        return made[source]

    return call


def meaning(checkpoint):
    """What compressed-tensors makes of a config: the format and the arguments of each module."""
    parsed = QuantizationConfig.model_validate(read_config(checkpoint)["quantization_config"])
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(checkpoint))
    apply_quantization_config(model, parsed)
    unused = {"targets": True} | {role: {"observer", "observer_kwargs"} for role in ("weights", "input_activations")}
    schemes = {
        name: module.quantization_scheme.model_dump(exclude=unused)
        for name, module in model.named_modules()
        if hasattr(module, "quantization_scheme")
    }
    return schemes | {"format": parsed.format, "tied": model.config.tie_word_embeddings}


def difference(got, want):
    if raw(got)[:2] != raw(want)[:2]:
        return f"{raw(got)[:2]} in place of {raw(want)[:2]}"
    a, b = (tensor.reshape(-1, 1).view(torch.uint8) for tensor in (got, want))
    places = (a != b).any(1).reshape(got.shape).nonzero()
    first = tuple(places[0].tolist())
    return f"{len(places)} values, first at {first}: {got[first].item()} in place of {want[first].item()}"


@pytest.fixture
def both(quern, tmp_path):
    """both(model, keys) runs a QuantizationModifier through both tools, and gives their tensors."""

    def call(model, keys, engine="transformers", forced_format=None, rows=None):
        recipe, ours, theirs = write_recipe(tmp_path, QuantizationModifier=keys), tmp_path / "ours", tmp_path / "theirs"
        run_oneshot(model, recipe, theirs, rows=rows, forced_format=forced_format)
        data = ["--data", write_rows(tmp_path, rows)] if rows else []
        quern("quantize", model, "--recipe", recipe, "--engine", engine, *data, "-o", ours)
        assert meaning(ours) == meaning(theirs)
        got, want = read_tensors(ours), read_tensors(theirs)
        assert sorted(got) == sorted(want)
        return got, want

    return call


def assert_same_bytes(got, want):
    faults = [f"{name}: {difference(got[name], want[name])}" for name in want if raw(got[name]) != raw(want[name])]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [name for name in PRESETS if name not in CALIBRATED_PRESETS])
def test_a_preset(name, dtype, edgy, both):
    assert_same_bytes(*both(edgy(dtype), preset(name)))


@pytest.mark.parametrize("name", CALIBRATED_PRESETS)
def test_the_weights_of_a_preset_that_needs_data(name, twin, both):
    tensors = both(twin("llama", layers=1), preset(name), rows=random_rows(16))
    assert_same_bytes(*({name: t for name, t in side.items() if not name.endswith(INPUT_SCALES)} for side in tensors))


@pytest.mark.parametrize("name", ["W4A8", "W4AFP8"])
def test_narrow_integers_with_activations_are_packed_for_vllm(name, edgy, both):
    assert_same_bytes(*both(edgy("bfloat16"), preset(name), "vllm", "pack-quantized"))


RAGGED = {"intermediate_size": 200, "head_dim": 40}
LAYOUTS = {
    "fp8 channels alone": (groups(group(fp8("channel"))), {}),
    "fp8 groups alone": (groups(group(fp8("group", group_size=32))), {}),
    "fp8 tensors": (groups(group(fp8("tensor"), fp8("token", dynamic=True))), RAGGED),
    "int8 tensors": (groups(group(int8("tensor"), DYNAMIC_INT8)), RAGGED),
    "packed tensors": (groups(group(int8("tensor", num_bits=3))), RAGGED),
    "ragged fp8 blocks": (groups(group(fp8("block", block_structure=[128, 128]), fp8("token", dynamic=True))), RAGGED),
    "oblong fp8 blocks": (groups(group(fp8("block", block_structure=[24, 48]))), RAGGED),
    "int8 blocks": (groups(group(int8("block", block_structure=[32, 64]), DYNAMIC_INT8)), RAGGED),
    "asymmetric channels with activations": (groups(group(int8("channel", symmetric=False), DYNAMIC_INT8)), RAGGED),
    "asymmetric groups with activations": (groups(group(weights(symmetric=False), DYNAMIC_INT8)), {}),
    "asymmetric tensors with activations": (groups(group(int8("tensor", symmetric=False), DYNAMIC_INT8)), {}),
    "mixed": (mix(FP8_DYNAMIC=[ATTENTION], NVFP4A16=[GATE_UP], W4A16_ASYM=[DOWN]), {}),
    "mixed MX": (mix(MXFP8=[ATTENTION], MXFP4A16=[GATE_UP], W8A8=[DOWN]), {}),
    "untied head": ({"scheme": "W4A16"}, {}),
    "tied head": ({"scheme": "FP8_DYNAMIC"}, {"tie_word_embeddings": True}),
    "untied embedding": (mix(W4A16=["Embedding"]), {}),
    "tied embedding": (mix(W8A16=[EMBEDDING], W4A16=[DOWN]), {"tie_word_embeddings": True}),
    "tied head and embedding apart": (mix(W8A16=[EMBEDDING], NVFP4A16=[HEAD]), {"tie_word_embeddings": True}),
}


@pytest.mark.parametrize("dtype", MOSTLY_BF16)
@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout(name, dtype, edgy, both):
    keys, config = LAYOUTS[name]
    engine = "vllm" if "embedding" in name else "transformers"  # which cannot load a packed one
    assert_same_bytes(*both(edgy(dtype, **config), keys, engine))


def observed(name, observer, **kwargs):
    return groups(preset_group(name, observer=observer, observer_kwargs=kwargs))


SEARCHES = {
    "int4": observed("W4A16", "mse"),
    "asymmetric int4": observed("W4A16_ASYM", "memoryless_mse"),
    "int8 channels": preset("W8A8", weight_observer="mse"),
    "fp8 channels": preset("FP8_DYNAMIC", observer={"weights": "memoryless_mse"}),
    "fp8 blocks": observed("FP8_BLOCK", "mse"),
    "nvfp4": observed("NVFP4A16", "mse"),
    "nvfp4 expanded": observed("NVFP4A16", "nvfp4_expanded_mse"),
    "mxfp4": observed("MXFP4A16", "mse"),
    "mxfp4 expanded": observed("MXFP4A16", "nvfp4_expanded_mse"),
    "mxfp4 on a linear grid": observed("MXFP4A16", "mse", grid_type="linear", maxshrink=0.6),
    "a coarse grid": observed("W3A16", "mse", maxshrink=0.8, grid=20, patience=2, norm=2),
    "a wider start": observed("W4A16", "mse", expand=1.25, maxshrink=0.4),
}


@pytest.mark.parametrize("dtype", MOSTLY_BF16)
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_for_scales(name, dtype, edgy, both):
    assert_same_bytes(*both(edgy(dtype), SEARCHES[name]))


def test_a_search_weighted_by_magnitude(edgy, both):
    """llm-compressor raises on narrower dtypes."""
    assert_same_bytes(*both(edgy("float32"), observed("W4A16", "mse", magnitude_normalization=True)))


@pytest.mark.parametrize(
    ("name", "observer"), [("W4A16", "imatrix_mse"), ("W8A8", "imatrix_mse"), ("NVFP4A16", "nvfp4_expanded_imatrix")]
)
def test_a_search_weighted_by_activations(name, observer, twin, both):
    """The order of the sums can decide between two candidates that all but tie, so 1 scale in 200 may differ."""
    model = twin("llama", layers=2, dtype=torch.float32)
    got, want = both(model, observed(name, observer), rows=random_rows(64, 48, 80))
    scales = [name for name in want if name.endswith(".weight_scale")]
    differs = {name: got[name].float() != want[name].float() for name in scales}
    assert torch.cat([flags.flatten() for flags in differs.values()]).float().mean() <= 0.005
    for scale, flags in differs.items():
        codes = next(name for name in want if name in (scale.removesuffix("_scale"), scale.replace("scale", "packed")))
        same_rows = ~flags.any(1)
        assert raw(got[codes][same_rows]) == raw(want[codes][same_rows]), codes
