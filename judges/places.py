"""Where the tests and the benchmark find their files, vLLM and a published model."""

import os
from pathlib import Path

from huggingface_hub import snapshot_download

ROOT = Path(__file__).resolve().parents[1]
JUDGES, RECIPES = ROOT / "judges", ROOT / "bench/recipes"
VLLM_PYTHON = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quern/vllm/bin/python"
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL_FILES = ["*config.json", "model*.safetensors*", "*token*.json", "vocab.json", "merges.txt", "chat_template.jinja"]


def model_folder(model: str) -> Path:
    """A folder as it is, or the snapshot of a hub name, downloaded if need be."""
    return Path(model if Path(model).is_dir() else snapshot_download(model, allow_patterns=MODEL_FILES))
