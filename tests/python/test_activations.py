"""Static scales of activations and of the KV cache. The twins are float32, so that both tools see the same numbers."""

import pytest
import torch

from common import random_rows, read_tensors, write_recipe, write_rows
from judge import load_in_float32
from peer import run_oneshot
from schemes import fp8, group, groups, int8, preset, preset_group

ROWS = random_rows(96, 64, 40, 17, 9)  # longest first, which is how llm-compressor orders them
SUFFIXES = ("input_scale", "input_zero_point", "input_global_scale", "k_scale", "v_scale")


def nvfp4(**observer):
    keys = preset_group("NVFP4")
    return groups(keys | {"input_activations": keys["input_activations"] | observer})


KINDS = {
    "fp8": lambda **observer: groups(group(fp8("tensor"), fp8("tensor", **observer))),
    "int8": lambda **observer: groups(group(int8("channel"), int8("tensor", **observer))),
    "asymmetric int8": lambda **observer: groups(group(int8("channel"), int8("tensor", symmetric=False, **observer))),
    "nvfp4": nvfp4,
    "cache": lambda **observer: preset("W8A16", kv_cache_scheme=fp8("tensor", **observer)),
    "cache by head": lambda **observer: preset("W8A16", kv_cache_scheme=fp8("attn_head", **observer)),
}


def static_scales(checkpoint):
    scales = {name: tensor for name, tensor in read_tensors(checkpoint).items() if name.endswith(SUFFIXES)}
    assert scales
    return scales


@pytest.fixture(scope="module")
def model(twin):
    """Qwen3 has norms before RoPE, which the cache's scales must come after."""
    return twin("qwen3", layers=2, dtype=torch.float32)


@pytest.fixture
def ours(quern, tmp_path):
    def call(model, *options, **modifiers):
        how = ["--recipe", write_recipe(tmp_path, **modifiers), "--data", write_rows(tmp_path, ROWS), *options]
        quern("quantize", model, *how, "-o", tmp_path / "ours", "--force")
        return tmp_path / "ours"

    return call


@pytest.fixture
def theirs(tmp_path):
    def call(model, keys):
        run_oneshot(model, write_recipe(tmp_path, QuantizationModifier=keys), tmp_path / "theirs", rows=ROWS)
        return tmp_path / "theirs"

    return call


def assert_same_scales(got, want):
    torch.testing.assert_close(static_scales(got), static_scales(want), rtol=2e-5, atol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_scales_cover_all_samples_whichever_observer_is_named(kind, model, ours, theirs):
    want = theirs(model, KINDS[kind](observer="static_minmax"))
    for observer in (None, "memoryless_minmax", "minmax", "static_minmax", "mse"):
        assert_same_scales(ours(model, QuantizationModifier=KINDS[kind](observer=observer)), want)


def strict_cases():
    """Every observer and every kind at least once, and all pairs among the long tests."""
    observers = {
        "default": {"observer": None},
        "memoryless_minmax": {"observer": "memoryless_minmax"},
        "minmax": {"observer": "minmax"},
        "quick minmax": {"observer": "minmax", "observer_kwargs": {"averaging_constant": 0.3}},
        "static_minmax": {"observer": "static_minmax"},
        "mse": {"observer": "mse"},
        "memoryless_mse": {"observer": "memoryless_mse"},
    }
    for i, kind in enumerate(KINDS):
        for j, (name, observer) in enumerate(observers.items()):
            yield pytest.param(kind, observer, id=f"{kind}-{name}", marks=[pytest.mark.long] if (i + j) % 3 else [])


@pytest.mark.parametrize(("kind", "observer"), list(strict_cases()))
def test_strict_scales_follow_the_observer(kind, observer, model, ours, theirs):
    keys = KINDS[kind](**observer)
    assert_same_scales(ours(model, "--strict", QuantizationModifier=keys), theirs(model, keys))


def test_a_cache_scheme_may_stand_alone(twin, ours, theirs):
    model = twin("llama", layers=2, dtype=torch.float32)
    keys = {"kv_cache_scheme": fp8("tensor", observer="static_minmax")}
    got, want = ours(model, QuantizationModifier=keys), theirs(model, keys)
    torch.testing.assert_close(read_tensors(got), read_tensors(want), rtol=2e-5, atol=0)


def test_the_head_has_an_input_scale_too(model, ours, theirs):
    got = ours(model, "--engine", "transformers", QuantizationModifier={"scheme": "FP8"})
    assert "lm_head.input_scale" in static_scales(got)
    assert_same_scales(got, theirs(model, {"scheme": "FP8"}))


@torch.no_grad()
def measured_extremes(checkpoint):
    """What each scale has to cover, by its name less the last word, in transformers with unrounded activations."""
    model, seen = load_in_float32(checkpoint)[0], {}

    def watch(*names):
        return lambda _, args: (
            [seen.setdefault(name, []).append(x) for name, x in zip(names, args, strict=False)] and None
        )

    for name, module in model.named_modules():
        module.quantization_enabled = False
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(watch(f"{name}.input"))
        elif hasattr(module, "kv_cache"):
            module.kv_cache.register_forward_pre_hook(watch(f"{name}.k", f"{name}.v"))
    for row in ROWS:
        model(input_ids=torch.tensor([row]), use_cache=False)
    return {name: torch.cat([x.flatten() for x in batches]).aminmax() for name, batches in seen.items()}


def covered_over_needed(scales, extremes, kind):
    """For each scale, the range that it covers as a multiple of the range that the activations take."""
    ratios = {}
    for name, scale in scales.items():
        if name.endswith("_scale"):
            low, high = extremes[name.removesuffix("_scale").removesuffix("_global")]
            if kind == "asymmetric int8":
                ratios[name] = float(255 * scale / (high - low))
            else:
                ratios[name] = float((6 * 448 / scale if kind == "nvfp4" else 448 * scale) / max(-low, high))
    return ratios


# Scales are found before the weights are rounded and measured after, so the tolerance follows the weights' precision.
@pytest.mark.parametrize("options", [[], ["--strict"]], ids=["default", "strict"])
@pytest.mark.parametrize(
    ("kind", "tolerance"), [("asymmetric int8", 0.03), ("cache", 0.03), ("fp8", 0.1), ("nvfp4", 0.3)]
)
def test_scales_after_awq_fit_the_smoothed_activations(kind, tolerance, options, twin, ours):
    model = twin("llama", layers=2, dtype=torch.float32, num_key_value_heads=4)  # so that V is smoothed too
    keys = KINDS[kind](observer="static_minmax")
    unsmoothed = static_scales(ours(model, QuantizationModifier=keys))
    output = ours(model, *options, AWQModifier={"duo_scaling": False}, QuantizationModifier=keys)
    extremes = measured_extremes(output)
    ratios = covered_over_needed(static_scales(output), extremes, kind)
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), rel=tolerance)
    assert covered_over_needed(unsmoothed, extremes, kind) != pytest.approx(ratios, rel=2 * tolerance)
