"""Recipes mean in quern what they mean in PyYAML, compressed-tensors and llm-compressor."""

import itertools
import json
import random
import subprocess

import pytest
import torch
import yaml
from compressed_tensors.compressors.format import infer_module_format
from compressed_tensors.quantization.quant_scheme import PRESET_SCHEMES, preset_name_to_scheme
from llmcompressor.modifiers.quantization import QuantizationMixin, QuantizationModifier
from llmcompressor.modifiers.transform.smoothquant import SmoothQuantModifier
from llmcompressor.observers import Observer
from llmcompressor.recipe import Recipe
from torch.utils._pytree import tree_leaves


@pytest.fixture
def probe(build_dir):
    def call(*args, status=0):
        done = subprocess.run([build_dir / "tests/c/probe_recipe", *args], capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return call


@pytest.fixture
def save(tmp_path):
    numbers = itertools.count()

    def call(text, suffix=".yaml"):
        path = tmp_path / f"recipe{next(numbers)}{suffix}"
        path.write_text(text, encoding="utf-8")
        return path

    return call


def recipe_text(**modifiers):
    return yaml.safe_dump({"a_stage": {"b_modifiers": modifiers}}, sort_keys=False)


def stages_text(quantizers):
    stages = {f"a_stage_{i}": {"b_modifiers": {"QuantizationModifier": keys}} for i, keys in enumerate(quantizers)}
    return yaml.safe_dump(stages, sort_keys=False)


SETTINGS = ["maxshrink", "grid", "grid_type", "patience", "norm", "expand", "magnitude_normalization"]


def block_meaning(args, role):
    """The arguments, with what their observer makes of its settings in place of those."""
    if args is None:
        return None
    keys = {key: value for key, value in args if key not in ("observer", "observer_kwargs")}
    if args.dynamic is True:
        return keys
    observer = Observer.load_from_registry(args.observer or "minmax", base_name=role, args=args)
    settings = SETTINGS if role == "weight" else [*SETTINGS, "avg_constant"]
    return keys | {"observer": type(observer)} | {name: getattr(observer, name, None) for name in settings}


def modifier_meaning(modifier):
    if isinstance(modifier, SmoothQuantModifier):
        mappings = [tree_leaves(mapping) for mapping in modifier.mappings or []]
        return modifier.algorithm, modifier.smoothing_strength, mappings, modifier.ignore or []
    if not isinstance(modifier, QuantizationMixin):
        return type(modifier).__name__, modifier.mappings, modifier.duo_scaling, modifier.n_grid
    config = modifier.resolve_quantization_config()
    groups = [
        (g.targets, g.format, block_meaning(g.weights, "weight"), block_meaning(g.input_activations, "input"))
        for g in config.config_groups.values()
    ]
    method = type(modifier).__name__, getattr(modifier, "dampening_frac", None)
    cache = block_meaning(config.kv_cache_scheme, "k")
    return {"method": method, "groups": groups, "ignore": config.ignore, "cache": cache}


def meaning(path):
    """What llm-compressor makes of a recipe."""
    return [modifier_meaning(modifier) for modifier in Recipe.create_instance(str(path)).modifiers]


def test_scalars_have_the_types_of_pyyaml(probe, save):
    words = ["~", "null", "Null", "nULL", "yes", "No", "ON", "oFF", "y", "True", "'1'", "!!str 1", "!!int '1'", "''"]
    words += ["-.inf", ".NaN", "-.nan", "0x1F", "0o17", "190:20:30", "1:60", "1:30.5", "1.5e+3", "1e+3", "1.e3"]
    words += ["".join(w) for n in range(1, 5) for w in itertools.product("018_.:-xb", repeat=n)]
    expected = {}
    for word in words:
        try:
            value = yaml.safe_load(f"key: {word}")["key"]
        except (yaml.YAMLError, ValueError):
            continue
        expected[word] = {"float": True} if isinstance(value, float) else value
    got = json.loads(probe("yaml", save("".join(f"- key: {word}\n" for word in expected))))
    assert len(expected) > 5000
    assert {w: repr(g["key"]) for w, g in zip(expected, got, strict=True)} == {w: repr(v) for w, v in expected.items()}


def test_merges_give_the_values_and_order_of_pyyaml(probe, save):
    text = """
        a: &a {x: 1, y: 2}
        b: &b {z: 3, y: 4}
        c: &c {w: 0, <<: [*a, *b], z: 5}
        d: {y: 6, <<: *c, '<<': kept}
        e: {<<: [], <<: *b}
    """
    assert json.dumps(json.loads(probe("yaml", save(text)))) == json.dumps(yaml.safe_load(text))


@pytest.mark.parametrize("name", sorted(set(PRESET_SCHEMES) - {"UNQUANTIZED"}))
def test_a_preset_is_the_same(probe, save, name):
    scheme = preset_name_to_scheme(name, ["Linear"])
    path = save(recipe_text(QuantizationModifier={"scheme": name.lower(), "ignore": ["lm_head"]}))
    saved = probe("write", path)
    assert meaning(save(saved)) == meaning(path)
    as_option = probe("preset", name)
    assert ("smoothing_strength: auto" in as_option) == (name in ("W8A8", "INT8"))
    *smoothing, quantizer = meaning(save(as_option.replace("strength: auto", "strength: 0.5")))
    assert [quantizer] == meaning(path)
    assert len(smoothing) == (scheme.weights.num_bits < 8 or name in ("W8A8", "INT8"))
    shown, storage = probe("groups", path).split()
    assert shown.upper() == name.replace("INT8", "W8A8")
    assert storage == infer_module_format(torch.nn.Linear, scheme).value
    spelt_out = {"config_groups": {"g": scheme.model_dump(mode="json")}, "ignore": ["lm_head"]}
    assert probe("write", save(recipe_text(QuantizationModifier=spelt_out))) == saved


@pytest.mark.filterwarnings("ignore:The 'fouroversix'")
def test_every_observer_has_the_defaults_of_llm_compressor(probe, save):
    names = [name.replace("-", "_") for name in Observer.registered_names()]
    assert len(names) == 9
    presets = {"FP8": "a", "NVFP4": "b", "MXFP4": "c", "W4A16": "d"}
    path = save(stages_text({"scheme": dict(presets), "observer": {"weights": n, "input": n}} for n in names))
    assert meaning(save(probe("write", path))) == meaning(path)


@pytest.mark.parametrize(
    "modifiers",
    [
        {"GPTQModifier": {"scheme": "W4A16", "ignore": ["lm_head"], "block_size": 64}},
        {"AWQModifier": {}, "GPTQModifier": {"scheme": "NVFP4", "dampening_frac": 1e-5, "actorder": None}},
        {"QuantizationModifier": {"scheme": {"FP8": ["a"]}}, "GPTQModifier": {"scheme": "W8A8", "actorder": "static"}},
        {"AutoRoundModifier": {"scheme": "W4A16_ASYM", "iters": 50, "ignore": ["lm_head"]}},
        {"SmoothQuantModifier": {"smoothing_strength": 0.85}, "AWQModifier": {}, "GPTQModifier": {"scheme": "W4A8"}},
        {"AWQModifier": {}, "LogarithmicEqualizationModifier": {}, "QuantizationModifier": {"scheme": "W8A8"}},
        {
            "SmoothQuantModifier": {"mappings": [[["a", "no"], "re:b"], ["c", "d"], [["e"], ["f"]]], "ignore": ["g"]},
            "QuantizationModifier": {"scheme": "FP8"},
        },
    ],
)
def test_the_methods_are_saved(probe, save, modifiers):
    path = save(recipe_text(**modifiers))
    assert meaning(save(probe("write", path))) == meaning(path)


MAPPING = {"smooth_layer": r"re:.*\.norm$", "balance_layers": ["re:.*[qk]_proj", "no", "0", "re:it's: #é"]}
GROUPS = {
    "a": {"targets": ["re:.*mlp"], "weights": {"num_bits": 3, "group_size": 32, "symmetric": False, "observer": "mse"}},
    "b": {"targets": ["Linear", "Embedding"], "weights": {"strategy": "channel"}},
    "c": {"targets": ["re:.*down"]},
}
SEARCH = {"maxshrink": 1 / 3, "grid": 30, "norm": 2, "grid_type": "exponential", "averaging_constant": 1e-5}
WIDE_GROUPS = {
    "a": {
        "targets": ["a"],
        "weights": {"type": "FLOAT", "strategy": "block", "block_structure": "64x32"},
        "input_activations": {"type": "float", "dynamic": True},
        "format": "naive-quantized",
    },
    "b": {
        "targets": ["b"],
        "weights": {"group_size": 64, "observer": "imatrix_mse", "observer_kwargs": {"patience": 0}},
        "input_activations": {"symmetric": False, "observer": "mse", "observer_kwargs": SEARCH},
    },
    "c": {"targets": ["c"], "weights": {}, "input_activations": {}},
}
RECIPES = [
    {"AWQModifier": {}, "QuantizationModifier": {"scheme": "W4A16_ASYM", "ignore": ["lm_head", "null"]}},
    {
        "AWQModifier": {"mappings": [MAPPING], "duo_scaling": "both", "n_grid": 10},
        "QuantizationModifier": {"config_groups": GROUPS},
    },
    {"AWQModifier": {"duo_scaling": False}, "QuantizationModifier": {"scheme": {"W8A16": "a", "W4A16": ["b", "c"]}}},
    {"QuantizationModifier": {"config_groups": GROUPS, "targets": ["unused"], "weight_observer": "static_minmax"}},
    {"QuantizationModifier": {"config_groups": WIDE_GROUPS, "kv_cache_scheme": {"strategy": "attn_head"}}},
    {"QuantizationModifier": {"kv_cache_scheme": {"type": "float"}, "input_observer": "mse"}},
]


@pytest.mark.parametrize("modifiers", RECIPES)
def test_the_saved_recipe_means_the_same(probe, save, modifiers):
    text = recipe_text(**modifiers)
    saved = probe("write", save(text))
    assert meaning(save(saved)) == meaning(save(text))
    assert probe("write", save(saved)) == saved
    assert probe("write", save(json.dumps(yaml.safe_load(text), indent="\t"), ".json")) == saved


def test_what_llm_compressor_saves_is_read(probe, save):
    path = save(recipe_text(**RECIPES[1]))
    with_python_tags = save(Recipe.create_instance(str(path)).yaml())
    assert meaning(save(probe("write", with_python_tags))) == meaning(path)


def tiny_model():
    def layer():
        mlp = torch.nn.ModuleDict({name: torch.nn.Linear(8, 8) for name in ["gate", "gate_proj", "up_proj"]})
        return torch.nn.ModuleDict({"q_proj": torch.nn.Linear(8, 8), "mlp": mlp, "norm": torch.nn.LayerNorm(8)})

    layers = torch.nn.ModuleList(layer() for _ in range(2))
    return torch.nn.ModuleDict({"embed": torch.nn.Embedding(8, 8), "layers": layers, "lm_head": torch.nn.Linear(8, 8)})


TARGETS = ["Linear", "Embedding", "Module", "LayerNorm", "lm_head", "layers.0.q_proj", "layers.0.mlp", "q_proj"]
TARGETS += ["re:.*_proj$", "re:.*q_proj$", "re:.*mlp.gate", r"re:layers\.1", "re:mlp", "re:(?!.*mlp).*proj", "re:L"]


def random_quantizer(rng, widths):
    groups = {
        f"g{i}": {"targets": rng.sample(TARGETS, 3), "weights": bits and {"num_bits": bits, "strategy": "channel"}}
        for i, bits in enumerate(widths)
    }
    return {"config_groups": groups, "ignore": rng.sample(TARGETS, rng.randrange(2))}


def test_matching_agrees_with_llm_compressor(probe, save):
    rng = random.Random(0)
    for _ in range(100):
        # Each group is known by its width, and the first has weights so that the recipe is valid.
        widths = [[2, *rng.sample([3, 4, 5, None, None], 3)]]
        widths += [rng.sample([bits, None], rng.randint(1, 2)) for bits in range(6, rng.randint(6, 8))]
        quantizers = [random_quantizer(rng, some) for some in widths]
        model = tiny_model()
        for keys in quantizers:
            QuantizationModifier(**keys).initialize_quantization(model)
        modules = list(model.named_modules())
        schemes = [getattr(module, "quantization_scheme", None) for _, module in modules]
        expected = [scheme.weights.num_bits if scheme and scheme.weights else None for scheme in schemes]
        words = [word for name, module in modules for word in (name, type(module).__name__)]
        by_index = [*filter(None, itertools.chain(*widths)), None]
        path = save(stages_text(quantizers))
        for recipe in [path, save(probe("write", path))]:
            assert [by_index[int(index)] for index in probe("match", recipe, *words).split()] == expected, path


@pytest.mark.parametrize("name", ["gemma4-awq-w4a16", "lfm2-moe-awq-g32", "qwen3_5-awq-g32"])
def test_published_recipes_keep_their_meaning(probe, save, shared, name):
    path = shared / "recipes" / f"{name}.yaml"
    # llm-compressor no longer reads the all-in-one form or the tag of a device, so it gets the split form.
    text = path.read_text().replace("!!python/object/apply:torch.device ", "")
    keys = yaml.safe_load(text)["default_stage"]["default_modifiers"]["AWQModifier"]
    keys.pop("offload_device", None)
    awq = {key: keys.pop(key) for key in ["mappings", "duo_scaling", "n_grid"] if key in keys}
    split = save(recipe_text(AWQModifier=awq, QuantizationModifier=keys))
    assert meaning(save(probe("write", path))) == meaning(split)


def test_a_published_mixture_of_floats_is_read(probe, save, shared):
    path = shared / "recipes" / "llama-fp8-nvfp4.yaml"
    assert probe("groups", path).split() == ["FP8_DYNAMIC", "float-quantized", "NVFP4", "nvfp4-pack-quantized"]
    expected = meaning(path)
    # It was saved before recipes named the type of NVFP4's scales.
    for block in expected[0]["groups"][1][2:]:
        block["scale_dtype"] = torch.float8_e4m3fn
    assert meaning(save(probe("write", path))) == expected
