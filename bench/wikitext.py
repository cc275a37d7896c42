"""The benchmark's two texts: the raw WikiText-2 test split, cut in two so that they never overlap.

WikiText-2 is by Merity et al. (2016), and its text by Wikipedia's authors under CC BY-SA 3.0.
"""

import re
from pathlib import Path

from huggingface_hub import hf_hub_download
from pyarrow import parquet

from measure import Setting
from places import ROOT

CALIBRATION, EVALUATION = "wikitext-calibration.txt", "wikitext-evaluation.txt"
CALIBRATION_ARTICLES = 40
# Two lines of a formula look like titles too. They are counted, as they were for the published figures.
TITLE = re.compile(r" = [^=].* = \n")


def cut(table: Path, folder: Path) -> None:
    """Write both texts into `folder`, without blank lines, from the split's Parquet file."""
    lines = [line for line in parquet.read_table(table)["text"].to_pylist() if line.strip()]
    titles = [i for i, line in enumerate(lines) if TITLE.fullmatch(line)]
    if len(titles) <= CALIBRATION_ARTICLES:
        raise SystemExit(f"{table}: {len(titles)} articles are too few for WikiText-2's test split; use --texts")
    border = titles[CALIBRATION_ARTICLES]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CALIBRATION).write_text("".join(lines[:border]), encoding="utf-8")
    (folder / EVALUATION).write_text("".join(lines[border:]), encoding="utf-8")


def download(folder: Path) -> Path:
    table = hf_hub_download("Salesforce/wikitext", "wikitext-2-raw-v1/test-00000-of-00001.parquet", repo_type="dataset")
    cut(Path(table), folder)
    return folder


def find(setting: Setting) -> Path:
    """The folder of both texts."""
    beside = ROOT.parent / "shared/data"
    return setting.texts or (beside if beside.is_dir() else download(setting.folder.parent / "texts"))
