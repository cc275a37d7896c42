"""The parts of the benchmark that could skew a figure without anyone noticing."""

import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

import wikitext
from measure import measure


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
