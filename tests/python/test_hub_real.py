"""The one test that asks the real hub."""

import json
import os

import pytest

from hub_common import run_probe

pytest_plugins = ["hub_fixtures"]


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE", "0") not in ("", "0"), reason="HF_HUB_OFFLINE is set")
def test_the_real_hub(build_dir, tmp_path):
    env = {**os.environ, "HF_HUB_CACHE": str(tmp_path)}
    outcome = run_probe(build_dir, ["HuggingFaceTB/SmolLM2-135M-Instruct", "headers"], env, tmp_path)
    files = outcome.files()
    assert json.loads(files["config.json"])["hidden_size"] == 576
    assert len(json.loads(files["tokenizer.json"])["model"]["vocab"]) == 49152
    assert "model.safetensors" not in files
    assert len(outcome.tensors) == 30 * 9 + 2
    assert outcome.tensors["model.embed_tokens.weight"][0] == 49152 * 576 * 2
