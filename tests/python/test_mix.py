"""Several --scheme with --bits: the choice is judged by transformers, and its checkpoint by vLLM and llm-compressor."""

import json
import re

import pytest
import yaml

from common import assert_same_tensors, changed_copy, random_rows, read_config, read_tensors, write_recipe, write_rows
from judge import distance, judge, load, load_in_float32
from peer import run_oneshot
from places import RECIPES
from schemes import groups, preset_group
from twins import NEW_FAMILIES, PICTURE_FAMILIES
from twins.pictures import draw_picture
from vllm_loader import run_serve_check

ROWS = random_rows(*[64] * 12)
CALIBRATION, HELD_OUT = ROWS[:6], ROWS[6:]
FLOATS = ["--scheme", "NVFP4", "--scheme", "FP8_DYNAMIC"]
INTEGERS = ["--scheme", "W4A16", "--scheme", "W8A16", "--group-size", 32]
BITS = {"NVFP4": 4, "FP8_DYNAMIC": 8}
LAYERS, PLANTED = 10, [0, 3, 8]  # enough sets for the older lanes to merge
MOE = ["qwen3_moe", "gemma4_moe"]


def long(*cases):
    return [pytest.param(case, marks=pytest.mark.long) for case in cases]


def schemes(*names):
    return [word for name in names for word in ("--scheme", name)]


def planted_copy(model, folder):
    """All layers add errors of one size to the stream, but only the planted ones' errors count.

    The others write mostly to channels that no norm passes on.
    """

    def plant(tensors):
        half = len(tensors["model.norm.weight"]) // 2
        for name, tensor in tensors.items():
            if name.endswith("norm.weight"):
                tensor[half:] = 0
            elif match := re.search(r"layers\.(\d+)\..*(o|down)_proj", name):
                tensor[slice(half, None) if int(match[1]) in PLANTED else slice(half)] *= 0.1

    return changed_copy(model, folder, plant)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mix")


@pytest.fixture(scope="module")
def data(folder):
    return write_rows(folder, CALIBRATION)


@pytest.fixture(scope="module")
def quantize(quern, data):
    def call(model, output, *how, program=quern):
        return json.loads(program("quantize", model, *how, "--data", data, "-o", output, "--json").stdout)

    return call


@pytest.fixture(scope="module")
def planted(twin, quantize, folder):
    """A model, its mix with just enough bits for the planted layers, and the summary."""
    model, output = planted_copy(twin("llama", layers=LAYERS), folder / "planted"), folder / "planted-mix"
    return model, output, quantize(model, output, *FLOATS, "--bits", 4 + 4 * len(PLANTED) / LAYERS)


@pytest.fixture(scope="module")
def family_mix(twin, quantize, sanitized_quern, folder):
    made = {}

    def call(family):
        if family not in made:
            made[family] = quantize(twin(family), folder / family, *INTEGERS, "--bits", 6, program=sanitized_quern)
        return folder / family, made[family]

    return call


def kl_of(source, checkpoint, rows=HELD_OUT):
    other, faults = load_in_float32(checkpoint)
    assert faults == []
    return distance(load(source)[0], other, rows)["kl"]


def contents(quern, checkpoint):
    return json.loads(quern("inspect", checkpoint, "--json").stdout)


def mean_bits(report):
    used = [scheme for scheme in report["schemes"] if scheme["name"] != "unquantized"]
    widths = [BITS.get(scheme["name"]) or int(re.search(r"\d", scheme["name"])[0]) for scheme in used]
    return sum(bits * s["weights"] for bits, s in zip(widths, used, strict=True)) / sum(s["weights"] for s in used)


def modifiers_of(checkpoint):
    return yaml.safe_load((checkpoint / "recipe.yaml").read_text())["default_stage"]["default_modifiers"]


def layer_of(module):
    return int(re.search(r"layers\.(\d+)", module)[1])


def test_the_choice_finds_the_planted_layers_and_beats_the_reverse(planted, quern, quantize, tmp_path):
    model, output, summary = planted
    report = contents(quern, output)
    wide = {name for name, scheme in report["quantized"].items() if scheme == "FP8_DYNAMIC"}
    assert wide == {name for name in report["quantized"] if layer_of(name) in PLANTED}
    assert summary["bits"] == mean_bits(report) == 5.2

    narrow = set(report["quantized"]) - wide
    reverse = groups(preset_group("NVFP4", sorted(wide)), preset_group("FP8_DYNAMIC", sorted(narrow)))
    recipe = write_recipe(tmp_path, AWQModifier={}, QuantizationModifier=reverse)
    quantize(model, tmp_path / "reverse", "--recipe", recipe)
    kl = kl_of(model, output)
    assert kl < 0.3 * kl_of(model, tmp_path / "reverse")  # though that has more bits
    assert summary["expected_kl"] == pytest.approx(kl, rel=0.25)


def test_the_report_gives_what_the_choice_rests_on(planted, quern):
    _, output, summary = planted
    sets = json.loads((output / "quern_report.json").read_text())["mix"]["sets"]
    quantized = contents(quern, output)["quantized"]
    assert len(sets) == 4 * LAYERS
    assert all(s["chosen"] == quantized[s["name"].replace("qkv", "q").replace("gate_up", "up")] for s in sets)
    assert all(s["kl"]["NVFP4"] > s["kl"]["FP8_DYNAMIC"] > 0 for s in sets)
    assert sum(s["kl"][s["chosen"]] for s in sets) == pytest.approx(summary["expected_kl"])
    assert sum(s["weights"] * BITS[s["chosen"]] for s in sets) / sum(s["weights"] for s in sets) == summary["bits"]


@pytest.mark.long
def test_the_benchmarks_accuracy(real_model, quern, serve_check, shared, tmp_path):
    """At most 0.75 of the 0.071 that llm-compressor reaches with bench/recipes/hand-mix.yaml, which has 7 bits too."""
    output, data = tmp_path / "out", ["--data", shared / "data/wikitext-calibration.txt", "--samples", 32]
    quern("quantize", real_model, *FLOATS, "--bits", 7, *data, "-o", output)
    by_hand = json.loads(quern("plan", real_model, "--recipe", RECIPES / "hand-mix.yaml", "--json").stdout)
    assert mean_bits(contents(quern, output)) <= mean_bits(by_hand) == 7
    report = judge(real_model, output, shared / "data/wikitext-evaluation.txt")
    assert report["first_faults"] == []
    assert report["kl"] <= 0.053
    assert serve_check(output)[1] == 0


def test_the_saved_recipe_gives_the_same_bytes(planted, family_mix, twin, quantize, tmp_path):
    for model, output in [planted[:2], (twin(MOE[0]), family_mix(MOE[0])[0])]:
        again = tmp_path / output.name
        quantize(model, again, "--recipe", output / "recipe.yaml")
        assert_same_tensors(read_tensors(again), read_tensors(output))
        assert read_config(again) == read_config(output)


@pytest.mark.parametrize(
    "family", ["llama", "gemma4_text", *long(*(f for f in NEW_FAMILIES if f not in ("gemma4_text", "gemma4_e")))]
)
def test_llm_compressor_runs_the_saved_recipe(family, twin, quantize, tmp_path):
    """It cannot calibrate layers that share keys, and its AWQ fails where a shared expert's scheme differs."""
    model, ours, theirs = twin(family), tmp_path / "ours", tmp_path / "theirs"
    quantize(model, ours, *FLOATS, "--bits", 6)
    recipe = ours / "recipe.yaml"
    if family == "qwen3_5_moe":
        recipe = write_recipe(tmp_path, QuantizationModifier=modifiers_of(ours)["QuantizationModifier"])
    run_oneshot(model, recipe, theirs, rows=CALIBRATION[:1])

    def layout(output):
        parts = (
            re.search(r"layers\.\d+\.\w+\.(experts\.\d+\.)?(\w+_proj|w\d)\..*", name) for name in read_tensors(output)
        )
        return sorted(part[0] for part in parts if part)

    assert {name.rpartition(".")[2] for name in layout(ours)} >= {"weight_packed", "weight"}
    assert layout(ours) == layout(theirs)


@pytest.mark.parametrize("families", [MOE[:1], *long(NEW_FAMILIES)])
def test_vllm_loads_the_mixes(families, planted, family_mix):
    checkpoints = [planted[1], *(family_mix(family)[0] for family in families)]
    done = run_serve_check(*checkpoints, capability=100)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, reports
    assert len(reports) == len(checkpoints)
    assert len(reports[0]["schemes"]) == 2


@pytest.mark.parametrize(
    "family", [f if f in [*MOE, "gemma4_e"] else pytest.param(f, marks=pytest.mark.long) for f in NEW_FAMILIES]
)
def test_the_expected_kl_is_near_the_real_one(family, family_mix, twin, quern, data):
    """It leaves out the tokens that change their experts. transformers cannot load experts of several schemes."""
    output, summary = family_mix(family)
    report = contents(quern, output)
    assert report["faults"] == []
    assert 5.5 < summary["bits"] == mean_bits(report) <= 6
    kl = json.loads(quern("eval", twin(family), output, "--data", data, "--json").stdout)["kl"]
    assert (0.3 if "moe" in family else 0.75) < summary["expected_kl"] / kl < 1.33


@pytest.mark.parametrize("family", [PICTURE_FAMILIES[0], *long(*PICTURE_FAMILIES[1:])])
def test_samples_with_pictures(family, twin, quern, sanitized_quern, tmp_path):
    rows, output = tmp_path / "rows.jsonl", tmp_path / "out"
    with rows.open("w") as lines:
        for seed in range(3):
            draw_picture(seed, 150, 60 + 30 * seed).save(tmp_path / f"{seed}.png")
            parts = [{"type": "image", "image": f"{seed}.png"}, {"type": "text", "text": "What is in the mill? " * 8}]
            print(json.dumps({"messages": [{"role": "user", "content": parts}]}), file=lines)
    how = [*FLOATS, "--bits", 6, "--data", rows, "--json"]
    summary = json.loads(sanitized_quern("quantize", twin(family), *how, "-o", output).stdout)
    report = contents(quern, output)
    assert (summary["pictures"], report["faults"]) == (3, [])
    assert [name for name in report["quantized"] if "vis" in name] == []
    assert 5.5 < summary["bits"] == mean_bits(report) <= 6
    kl = json.loads(quern("eval", twin(family), output, "--data", rows, "--json").stdout)["kl"]
    assert summary["expected_kl"] == pytest.approx(kl, rel=0.25)


def test_experts_that_matter_get_the_wider_scheme(twin, quern, quantize, tmp_path):
    def plant(tensors):
        for name, tensor in tensors.items():
            if "experts" in name and "down_proj" in name:
                tensor *= 3 if layer_of(name) == 1 else 0.1

    model = changed_copy(twin("qwen3_moe", layers=3), tmp_path / "model", plant)

    def experts(*options):
        quantize(model, tmp_path / "out", *INTEGERS, "--bits", 6, "--force", *options)
        quantized = contents(quern, tmp_path / "out")["quantized"]
        return {(layer_of(name), scheme) for name, scheme in quantized.items() if "experts" in name}

    assert experts() == {(0, "int4 g32"), (1, "int8 g32"), (2, "int4 g32")}
    assert len({scheme for _, scheme in experts("--engine", "transformers")}) == 1
    assert kl_of(model, tmp_path / "out") < 0.2


@pytest.mark.parametrize(("bits", "wide"), [(4, "FP8_DYNAMIC"), (8, "FP8_DYNAMIC"), (8, "W8A8")])
def test_the_ends_of_the_range_are_the_schemes_alone(bits, wide, twin, quantize, tmp_path):
    assert quantize(twin("llama"), tmp_path / "mix", *schemes("NVFP4", wide), "--bits", bits)["bits"] == bits
    quantize(twin("llama"), tmp_path / "alone", "--scheme", "NVFP4" if bits == 4 else wide)
    assert_same_tensors(read_tensors(tmp_path / "mix"), read_tensors(tmp_path / "alone"))


@pytest.mark.parametrize("family", ["llama", *NEW_FAMILIES])
def test_the_spelt_out_mappings_are_the_default_ones(family, twin, quern):
    mix, alone = (
        json.loads(quern("plan", twin(family), *how, "--json").stdout)
        for how in ([*INTEGERS, "--bits", 6], ["--scheme", "W4A16", "--group-size", 32])
    )
    beyond_the_peer = sum(name.endswith("self_attn.out_proj") for name in alone["quantized"])
    assert mix["smoothed_inputs"] == alone["smoothed_inputs"] - beyond_the_peer
    assert [warning for warning in mix["warnings"] if "mapping" in warning] == []


def test_layers_whose_keys_are_their_values_can_differ_from_all_others(twin, quern, quantize, tmp_path):
    def plant(tensors):
        for name, tensor in tensors.items():
            if name.endswith(("o_proj.weight", "down_proj.weight")) or "post_" in name:
                tensor *= 1 if "layers.2." in name and "feedforward" not in name else 0.01

    model = changed_copy(twin("gemma4_text"), tmp_path / "model", plant)
    summary = quantize(model, tmp_path / "out", *INTEGERS, "--bits", 5)
    assert [warning for warning in summary["warnings"] if "overlaps" in warning] == []
    report = contents(quern, tmp_path / "out")
    keys = {layer_of(name): scheme for name, scheme in report["quantized"].items() if "k_proj" in name}
    assert (keys, report["faults"]) == ({0: "int4 g32", 1: "int4 g32", 2: "int8 g32"}, [])


def test_three_schemes_with_calibrated_inputs(planted, quern, quantize, tmp_path):
    how = ["--scheme", "FP8", "--scheme", "W3A16", "--scheme", "w4a8", "--group-size", 32, "--bits", 4.75]
    summary = quantize(planted[0], tmp_path / "out", *how)
    report = contents(quern, tmp_path / "out")
    assert len(set(report["quantized"].values())) == 3
    assert 4.6 < summary["bits"] == mean_bits(report) <= 4.75
    assert summary["expected_kl"] == pytest.approx(kl_of(planted[0], tmp_path / "out"), rel=0.25)
    assert list(modifiers_of(tmp_path / "out")) == ["AWQModifier", "QuantizationModifier"]


def test_plan_shows_a_stand_in_within_the_budget(twin, quern):
    forecast = json.loads(quern("plan", twin("llama", layers=LAYERS), *FLOATS, "--bits", 6.3, "--json").stdout)
    assert 6.2 < forecast["provisional_bits"] == mean_bits(forecast) <= 6.3
    assert "chosen at run time" in quern("plan", twin("llama"), *FLOATS, "--bits", 8).stdout

    def memory(layers):
        done = quern("plan", twin("llama", layers=layers), *FLOATS, "--bits", 6, "--samples", 8, "--json")
        return json.loads(done.stdout)["peak_memory"]

    assert memory(4 * LAYERS) < 1.05 * memory(LAYERS)


def test_a_scheme_is_not_offered_where_its_groups_do_not_fit(twin, quern):
    model, how = twin("llama", intermediate_size=160), ["--scheme", "W4A16", "--scheme", "FP8_DYNAMIC", "--bits"]
    least = re.search(r"give ([\d.]+) to 8\b", quern("plan", model, *how, 4, status=2).stderr)[1]
    forecast = json.loads(quern("plan", model, *how, least, "--json").stdout)
    assert {name: scheme == "FP8_DYNAMIC" for name, scheme in forecast["quantized"].items()} == {
        name: "down_proj" in name for name in forecast["quantized"]
    }
    assert forecast["provisional_bits"] == pytest.approx(float(least), abs=1e-3)
    assert "groups of 128 do not divide the 160 inputs" in forecast["warnings"][0]
    narrow = ["--scheme", "W4A16", "--scheme", "W8A16", "--bits", 6]
    assert "down_proj can take none of these" in quern("plan", model, *narrow, status=1).stderr


REFUSALS = [
    ([*FLOATS, "--bits", 3.99], 2, "3.99 is outside what these schemes allow in this model; give 4 to 8"),
    ([*FLOATS, "--bits", 8.01], 2, "give 4 to 8"),
    ([*FLOATS, "--bits", "9" * 400], 2, "inf is no width"),
    *[([*FLOATS, f"--bits={text}"], 2, "expected a positive number") for text in ["nan", "0", "-5", "", "6,5", "6..5"]],
    (FLOATS, 2, "give that with --bits"),
    (["--bits", 6], 2, "two or more schemes"),
    (["--scheme", "NVFP4", "--bits", 4], 2, "two or more schemes"),
    (["--recipe", "absent.yaml", "--bits", 6], 2, "a recipe fixes the widths"),
    ([*schemes("W8A8", "NVFP4", "int8"), "--bits", 6], 2, "INT8 repeats W8A8"),
    ([*schemes("NVFP4", "W4A16"), "--bits", 4], 2, "these all have 4 bits"),
    ([*schemes("NVFP4", "FP8_DYNAMO"), "--bits", 6], 2, "FP8_DYNAMIC"),
    ([*schemes("NVFP4", "UNQUANTIZED"), "--bits", 6], 2, "quantizes nothing"),
    ([*schemes("NVFP4", "W8A8_SMOOTH"), "--bits", 6], 2, "makes a bundle"),
    ([*schemes(*["NVFP4"] * 9), "--bits", 6], 2, "at most 8"),
    ([*FLOATS, "--bits", 6, "--group-size", 32], 2, "none of these schemes has groups of a free size"),
    ([*schemes("MXFP6A16", "NVFP4"), "--bits", 5], 1, "vLLM has no MXFP6"),
    ([*schemes("W4A16", "FP8"), "--bits", 6, "--group-size", 77], 1, "W4A16: no Linear can take it"),
    ([*FLOATS, "--bits", 6, "--seq-len", 1], 1, "one token each"),
]


@pytest.mark.parametrize(("how", "status", "words"), REFUSALS)
def test_refusals(how, status, words, twin, sanitized_quern, data, tmp_path):
    done = sanitized_quern("quantize", twin("llama"), *how, "--data", data, "-o", tmp_path / "out", status=status)
    assert words in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_model_that_quern_cannot_run_is_refused(twin, quern, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model", model_type="other", architectures=["OtherForCausalLM"])
    assert "cannot run the model, which --bits needs" in quern("plan", model, *FLOATS, "--bits", 6, status=1).stderr
