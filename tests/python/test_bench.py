"""The parts of the benchmark that could skew a figure without anyone noticing."""

import json
import math
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from torch.utils.flop_counter import FlopCounterMode

import generated
import limits
import plot
import published
import random_layers
import true_width
import wikitext
from common import changed_copy
from data_free import compare
from judge import load
from measure import Setting, measure
from places import JUDGES, RECIPES, ROOT


def cut(folder, rows):
    parquet.write_table(pa.table({"text": rows}), folder / "split.parquet")
    wikitext.cut(folder / "split.parquet", folder)
    return [(folder / name).read_text(encoding="utf-8") for name in (wikitext.CALIBRATION, wikitext.EVALUATION)]


def articles(numbers):
    return [row for i in numbers for row in ("", f" = Title {i} = \n", " \n", " = = Part = = \n", f" Café {i} . \n")]


def test_the_texts_part_after_forty_articles_and_lose_their_blank_lines(tmp_path):
    assert cut(tmp_path, articles(range(62))) == [
        "".join(f" = Title {i} = \n = = Part = = \n Café {i} . \n" for i in part) for part in (range(40), range(40, 62))
    ]


def test_a_split_that_leaves_nothing_to_evaluate_on_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="40 articles are too few"):
        cut(tmp_path, articles(range(40)))


def test_cutting_the_whole_split_gives_the_texts_of_the_published_figures(tmp_path, shared):
    texts = [(shared / "data" / name).read_text("utf-8") for name in (wikitext.CALIBRATION, wikitext.EVALUATION)]
    assert cut(tmp_path, "".join(texts).splitlines(keepends=True)) == texts


def test_peak_memory_is_the_childs_own():
    _ballast = b"x" * (300 << 20)
    assert 100 < measure(sys.executable, "-c", "b'x' * (100 << 20); print('{}')", threads=1).peak_mib < 150


def test_a_failed_run_gives_no_figures():
    with pytest.raises(SystemExit, match="exited with 3"):
        measure(sys.executable, "-c", "print('{}'); raise SystemExit(3)", threads=1)


@pytest.fixture
def small_model(tmp_path):
    sizes = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "head_dim": 4}
    return generated.generate(tmp_path / "model", generated.CONFIG | sizes, 200_000)


def test_the_generated_checkpoint_is_a_whole_llama_of_the_published_size(small_model):
    assert load(small_model)[1] == []
    assert len(list(small_model.glob("*.safetensors"))) > 1
    assert sum(map(generated.size, generated.shapes(generated.CONFIG).values())) == 2 * 1_235_814_400


def test_the_comparison_sees_every_kind_of_difference(twin, tmp_path):
    def ours(tensors):
        tensors.update(lost=torch.ones(1), sign=torch.zeros(1), shape=torch.ones(2), dtype=torch.zeros(1))

    def theirs(tensors):
        tensors.update(added=torch.ones(1), sign=-torch.zeros(1), shape=torch.ones(1, 2), dtype=torch.zeros(1).int())

    folders = [changed_copy(twin("llama"), tmp_path / change.__name__, change) for change in (ours, theirs)]
    assert compare(*folders) == {"tensors": 34, "differing": ["added", "dtype", "lost", "shape", "sign"]}


@pytest.mark.long
def test_a_case_without_data_from_end_to_end(small_model, build_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(JUDGES))
    options = ["--case", "w4a16", "--model", small_model, "--program", build_dir / "quern", "--output", tmp_path]
    subprocess.run([sys.executable, ROOT / "bench/benchmark.py", *options], check=True)
    results = json.loads((tmp_path / "w4a16.json").read_text())["results"]
    assert list(results) == ["cp", "cp and sync", "quern --no-sync", "quern", "oneshot", "model_free_ptq"]
    assert results["oneshot"]["differing"] == results["model_free_ptq"]["differing"] == []


def narrow(name):
    sizes = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256, "moe_intermediate_size": 32}
    heads = {
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    }
    model = published.MODELS[name]
    return replace(model, config=model.config | {key: n for key, n in (sizes | heads).items() if key in model.config})


@pytest.mark.parametrize(("name", "billions"), [("gemma4-31b", 30.70), ("qwen3.5-9b", 8.95), ("lfm2-8b-a1b", 8.34)])
def test_the_kinds_of_layer_add_up_to_the_published_text_model(name, billions):
    model = published.MODELS[name]
    counts = {str(index): count for index, count in enumerate(model.kinds.values())}
    sizes = (counts.get(f"{key}.".split(".")[2], 1) * math.prod(shape) for key, shape in model.shapes().items())
    assert round(sum(sizes) / 1e9, 2) == billions


@pytest.mark.parametrize("name", published.MODELS)
@torch.no_grad()
def test_the_products_are_those_that_torch_counts(name, tmp_path):
    """One token has no pairs to speak of. Only Linears and experts are plain products of matrices in transformers."""
    model = narrow(name)
    loaded, faults = load(random_layers.generate(tmp_path / "model", model))
    assert faults == []
    loaded.set_experts_implementation("eager")
    with FlopCounterMode(display=False) as counter:
        assert loaded.model(input_ids=torch.tensor([[7]]), use_cache=False).last_hidden_state.isfinite().all()
    others = {
        "gemma4-31b": 4 * 16 * (256 + 512),
        "qwen3.5-9b": 2 * 4 * 1024 + 7 * 4 * 128 * 128 + 4 * 16 * 256,
        "lfm2-8b-a1b": 2 * (2 * 3 * 128) + 4 * 128,
    }
    assert sum(model.flops(1, 1)) == counter.get_flop_counts()["Global"][torch.ops.aten.mm] + others[name]


@pytest.mark.parametrize(("length", "window"), [(9, None), (9, 4), (3, 4)])
def test_attention_counts_the_pairs_that_its_mask_lets_through(length, window):
    pairs = torch.ones(length, length).tril().triu(1 - (window or length)).sum()
    assert published.attention({"q": (5, 3)}, 10, length, window).flops == 2 * 15 * length + 4 * 10 * pairs


@torch.no_grad()
def test_the_generated_experts_get_about_equal_shares(tmp_path):
    loaded, _ = load(random_layers.generate(tmp_path / "model", narrow("lfm2-8b-a1b")))
    for logits in loaded(input_ids=torch.arange(256)[None], use_cache=False, output_router_logits=True).router_logits:
        shares = logits.topk(4).indices.flatten().bincount(minlength=32) / 32
        assert 0.3 < shares.min() < shares.max() < 2


def test_the_phases_count_the_work_that_the_model_needs(quern, tmp_path):
    model = narrow("gemma4-31b")
    source = random_layers.generate(tmp_path / "model", model)
    rows = true_width.TrueWidthCase("gemma4-31b", 2, 24).write_samples(tmp_path / "rows.jsonl", 256)
    job = [source, "--recipe", RECIPES / model.recipe, "--data", rows, "-o", tmp_path / "out", "--json"]
    report = json.loads(quern("quantize", *job).stdout)
    phases = {phase["name"]: phase for phase in report["phases"]}
    last_product = true_width.skipped_flops(model, 48)
    assert phases["linears"]["flops"] + phases["attention"]["flops"] == sum(model.flops(2, 24)) - last_product
    assert phases["writing"]["bytes"] > report["bytes_out"]
    assert 0 < sum(phase["seconds"] for phase in phases.values()) < report["seconds"]


def test_each_phase_is_held_against_its_own_limit():
    best = limits.Limits({"slow": 50, "fast": 100}, 10)
    phases = [
        {"name": "linears", "seconds": 8, "flops": 400e9, "bytes": 0},
        {"name": "writing", "seconds": 1, "flops": 0, "bytes": 2e9},
    ]
    assert [limits.share_of_limit(phase, best) for phase in phases] == pytest.approx([0.5, 0.2])
    assert limits.serial_share({"seconds": 10, "phases": phases}, 4) == pytest.approx(2 / 34)


def test_the_plot_puts_the_quicker_to_the_left_and_the_more_accurate_below(tmp_path):
    for case, name, seconds, kl in ("awq-w4-g32", "--refine", 10, 0.1), ("gptq-w4-g32", "llm-compressor", 100, 0.2):
        (tmp_path / f"{case}.json").write_text(
            json.dumps({"results": {name: {"seconds": seconds, "judge": {"kl": kl}}}})
        )
    points = plot.read_points(tmp_path)
    assert [(point.tool, point.method) for point in points] == [("quern", "--refine"), ("llm-compressor", "GPTQ")]
    dots = ElementTree.fromstring(plot.draw(points)).findall("{*}circle")
    assert [(int(dot.get("cx")), int(dot.get("cy"))) for dot in dots] == [(64, 193), (476, 78)]


def test_layers_are_timed_by_the_progress_that_quern_shows():
    def reached(seconds, layer):
        return seconds, f"quantizing: 0%, {layer} of 2 layers, 1 s left"

    lines = [(2, "checking weights: 100%, 1 GiB of 1 GiB"), *map(reached, (3, 9, 12, 13, 32), (0, 0, 1, 1, 2))]
    assert true_width.layer_seconds([*lines, (33, "copying: 5%")], 2) == [10, 20]
    assert true_width.layer_seconds(lines[1:], 2) == [12, 20]
    assert true_width.layer_seconds([reached(2, 2)], 2) is None


def test_the_projection_counts_each_kind_of_layer_and_the_rest_once():
    result = true_width.figures(
        published.MODELS["gemma4-31b"], [800 * 10**9, 1250 * 10**9], [10, 20], 36, 100, 250 * 10**9
    )
    assert [layer["share"] for layer in result["layers"]] == pytest.approx([0.8, 0.5])
    assert (result["share_of_layers"], result["share_of_run"]) == pytest.approx((0.6, 0.5))
    assert result["projected_seconds"] == 50 * 10 + 10 * 25 + 6
    assert result["projected_share"] == pytest.approx(525 / 756)


def test_progress_is_read_in_whole_lines_and_warnings_are_passed_on(capsys):
    script = r"printf '\rone: 5%%, '; sleep 0.1; printf '0 of 2\033[K\nwarning\n\rtwo\033[K\nerror\n'"
    _, lines = true_width.measure_progress("sh", "-c", f"({script}) >&2", threads=1)
    assert [line for _, line in lines] == ["one: 5%, 0 of 2", "two"]
    assert capsys.readouterr().err.split() == ["warning", "error"]


def test_a_program_is_stopped_while_sgemm_takes_its_turn(tmp_path, monkeypatch):
    monkeypatch.setattr("measure.TURN_SECONDS", 0.05)
    pid, states = tmp_path / "pid", tmp_path / "states"
    note_state = f"[ -s {pid} ] && cut -d' ' -f3 /proc/$(cat {pid})/stat >>{states}"
    server = f"while read -r _; do sleep 0.05; {note_state}; echo 7; done"
    with true_width.turns_with(["sh", "-c", server], 1) as turns:
        measure("sh", "-c", f"echo $$ >{pid}; exec sleep 0.5", threads=1, turns=turns)
        assert turns.mean_rate() == pytest.approx(7)
    assert "T" in states.read_text().split()
    assert turns.paused >= 0.05 * len(turns.rates) > 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "quantized", "smoothed"), [("gemma4-31b", 13, 5), ("qwen3.5-9b", 13, 4), ("lfm2-8b-a1b", 192, 2)]
)
def test_a_case_of_random_layers_from_end_to_end(name, quantized, smoothed, build_dir, tmp_path, monkeypatch):
    monkeypatch.setitem(published.MODELS, name, narrow(name))
    monkeypatch.setattr(limits, "SGEMM_SIZE", 256)
    case = true_width.TrueWidthCase(name, samples=4, seq_len=128)
    results = dict(case.run(Setting(tmp_path, build_dir / "quern", 1, ["quern"], None)))
    case.print_table(results)
    report = results["quern"]["report"]
    assert (report["quantized_modules"], report["smoothed_inputs"], report["tokens"]) == (quantized, smoothed, 512)
    assert {"torch", "OpenBLAS"} <= limits.limits_of(build_dir / "quern", 1).sgemm.keys()
