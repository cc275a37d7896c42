"""What the tests of whole runs share: making their inputs, and reading their outputs."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file, save_file

from judge import load

FAMILIES = ["llama", "mistral", "qwen2", "qwen3"]
ALL_BUT_THE_DECODER = ["re:.*lm_head", "re:.*(vis|audio|mtp|projector|router|shared_expert_gate).*"]
REPORTS = {"quern_report.json", "quern_report.html", "README.md"}
FEW_SAMPLES = ["--samples", 8, "--seq-len", 128]
W4 = ["--scheme", "W4A16", "--group-size", 32, *FEW_SAMPLES]


def usual_and_long(usual, cases):
    """The cases as parameters, of which only the usual ones run in CI."""
    return [case if case in usual else pytest.param(case, marks=pytest.mark.long) for case in cases]


def weights(bits=4, group_size=32, symmetric=True, **more):
    unit = {"strategy": "group", "group_size": group_size} if group_size else {"strategy": "channel"}
    return {"num_bits": bits, "type": "int", "symmetric": symmetric, **unit, **more}


def quantization(args=None, ignore=("lm_head",), targets=("Linear",)):
    group = {"targets": list(targets), "weights": args or weights()}
    return {"config_groups": {"group_0": group}, "ignore": list(ignore)}


def write_recipe(folder, **modifiers):
    path = folder / "recipe.yaml"
    path.write_text(yaml.safe_dump({"quant_stage": {"quant_modifiers": modifiers}}, sort_keys=False))
    return path


def random_rows(*lengths, vocab=512):
    rng = np.random.default_rng(0)
    return [rng.integers(vocab, size=length).tolist() for length in lengths]


def write_rows(folder, rows):
    path = folder / "rows.jsonl"
    path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
    return path


def read_tensors(folder):
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def read_manifest(folder):
    return json.loads((folder / "quant_manifest.json").read_text())


def raw(tensor):
    return tensor.dtype, tuple(tensor.shape), tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same_tensors(got, want):
    assert sorted(got) == sorted(want)
    assert [name for name in want if raw(got[name]) != raw(want[name])] == []


def changed_copy(model, folder, change=None, **config):
    """A copy of an unsharded model, after `change(tensors)` and with more keys in its config."""
    shutil.copytree(model, folder)
    (folder / "config.json").write_text(json.dumps(read_config(model) | config, indent=2))
    if change:
        tensors = {name: tensor.clone() for name, tensor in read_tensors(model).items()}
        change(tensors)
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@torch.no_grad()
def reference_logits(model, rows):
    loaded, faults = load(model)
    assert faults == []
    return torch.cat([loaded(input_ids=torch.tensor([row]), use_cache=False).logits[0] for row in rows])


def quern_logits(build_dir, model, rows, folder, env=None):
    output = folder / "logits.f32"
    output.unlink(missing_ok=True)
    subprocess.run([build_dir / "tests/c/probe_logits", model, write_rows(folder, rows), output], check=True, env=env)
    return torch.from_numpy(np.fromfile(output, np.float32)).reshape(sum(map(len, rows)), -1)


def assert_agree(got, want, tolerance=2e-4):
    assert want.std() > 1
    torch.testing.assert_close(got, want, rtol=0, atol=tolerance)


def smoothed_copy(build_dir, model, rows, folder, **modifiers):
    """The model after the modifiers' smoothing, or else AWQ's, with nothing rounded."""
    output = folder / "smoothed"
    output.mkdir()
    recipe = write_recipe(folder, **modifiers or {"AWQModifier": quantization(ignore=ALL_BUT_THE_DECODER)})
    subprocess.run([build_dir / "tests/c/probe_smoothing", model, recipe, write_rows(folder, rows), output], check=True)
    shutil.copy(model / "config.json", output)
    return output
