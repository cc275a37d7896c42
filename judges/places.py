"""Where the tests and the benchmark find their files, vLLM and a published model."""

import os
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import hf_hub_download, is_offline_mode, list_repo_files

ROOT = Path(__file__).resolve().parents[1]
JUDGES, RECIPES = ROOT / "judges", ROOT / "bench/recipes"
VLLM_PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quern/vllm/bin/python"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ["*config.json", "model*.safetensors*", "*token*.json", "vocab.json", "merges.txt", "chat_template.jinja"]


def model_folder(model: str, patterns: Sequence[str] = MODEL_FILES) -> Path:
    """A folder as it is, or the snapshot of a hub name, downloaded if need be."""
    if Path(model).is_dir():
        return Path(model)
    # snapshot_download lists the files by commit, which not every mirror can.
    for name in [] if is_offline_mode() else list_repo_files(model):
        if any(fnmatch(name, pattern) for pattern in patterns):
            hf_hub_download(model, name)
    return Path(hf_hub_download(model, "config.json")).parent
