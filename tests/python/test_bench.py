"""The parts of the benchmark that could skew a figure without anyone noticing."""

import json
import subprocess
import sys

import pyarrow as pa
import pytest
import torch
from pyarrow import parquet

import generated
import wikitext
from common import changed_copy
from data_free import compare
from judge import load
from measure import measure
from places import JUDGES, ROOT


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
