"""The Python package, which loads bundles into transformers."""

import json
import os
import re
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.overrides import TorchFunctionMode
from transformers import AutoProcessor, AutoTokenizer

import quern_bundle
from common import random_rows, read_config, read_manifest, usual_and_long, write_rows
from conftest import ROOT, run
from judge import QUESTION, distance, image_prompts, load, prompt_of, verdict
from quern_bundle import BundleError, W8A8SmoothLinear
from quern_bundle.__main__ import main, picture_inputs
from static_w8a8 import input_maxima, simulate
from twins import BY_NAME, FULL_DEPTH, PICTURE_FAMILIES
from twins.files import write_json, write_shards
from twins.pictures import picture_prompts, write_picture_rows, write_pictures

ROWS = [[16 + token for token in row] for row in random_rows(*[128] * 4, vocab=496)]  # none that stands for a picture
MANIFEST, INDEX = "quant_manifest.json", "bundle.safetensors.index.json"
UP = "model.layers.1.mlp.up_proj"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return {"text": write_rows(folder, ROWS), "pictures": write_picture_rows(folder)}


@pytest.fixture(scope="module")
def bundle(twin, quern, data, tmp_path_factory):
    """bundle(family, kind of data, **options) gives the folder of a twin's bundle."""
    made = {}

    def call(family, kind="text", **options):
        key = repr((family, kind, options))
        if key not in made:
            output = tmp_path_factory.mktemp(family) / "bundle"
            how = ["--scheme", "W8A8_SMOOTH", "--data", data[kind], *(["--keep-towers"] if kind == "text" else [])]
            quern("quantize", twin(family, **options), *how, "-o", output)
            made[key] = output
        return made[key]

    return call


def quern_kl(quern, source, checkpoint, rows):
    return json.loads(quern("eval", source, checkpoint, "--data", rows, "--json").stdout)["kl"]


@pytest.mark.parametrize(
    ("family", "options"),
    [
        *((family, {}) for family in BY_NAME),
        ("qwen2_vl", {"nested": True, "module_names": True, "tie_word_embeddings": True}),
        ("qwen3_5_moe", {"stacked_experts": False}),
    ],
)
@torch.no_grad()
def test_what_is_not_converted_loads_as_from_pretrained_loads_it(family, options, twin, tmp_path):
    source, folder = twin(family, **options), tmp_path
    shutil.copy(source / "model.safetensors", folder / "bundle.safetensors")
    marker = {"quantization_config": {"quant_method": "quern_bundle", "version": 1}}
    write_json(folder / "config.json", read_config(source) | marker)
    method = {"method": "static_w8a8_smoothquant_style", "quant_module_class": "W8A8SmoothLinear"}
    write_json(folder / MANIFEST, method | {"format_version": 2, "converted_layers": 0, "quant_meta": {}})
    got, want = quern_bundle.load(folder, torch.float32), load(source)[0]
    torch.testing.assert_close(dict(got.named_buffers()), dict(want.named_buffers()), rtol=0, atol=0)
    assert got.num_parameters() == want.num_parameters()
    ids = torch.tensor(ROWS[:1])
    torch.testing.assert_close(got(input_ids=ids).logits, want(input_ids=ids).logits, rtol=0, atol=1e-4)


@pytest.mark.parametrize("family", usual_and_long(["gemma4_moe", "qwen3_5", "lfm2_moe"], BY_NAME))
def test_a_familys_bundle_runs_and_quern_eval_agrees(family, bundle, twin, quern, data):
    judged = verdict(twin(family), bundle(family), ROWS)
    assert 0 < judged["kl"] < 0.02
    assert quern_kl(quern, twin(family), bundle(family), data["text"]) == pytest.approx(judged["kl"], rel=0.1)
    model = quern_bundle.load(bundle(family))
    converted = [name for name, module in model.named_modules() if isinstance(module, W8A8SmoothLinear)]
    assert converted == list(read_manifest(bundle(family))["quant_meta"])
    assert "lm_head" in converted
    assert model.dtype == torch.bfloat16
    assert model.generate(torch.tensor([[20, 30, 40]]), min_new_tokens=2, max_new_tokens=2).shape == (1, 5)


def test_smoothing_cuts_qwen2_vls_kl_tenfold(bundle, twin, quern, data, tmp_path):
    depth = FULL_DEPTH["qwen2_vl"]
    source, folder = twin("qwen2_vl", **depth), bundle("qwen2_vl", "pictures", **depth)
    model, unsmoothed = load(source)[0], load(source)[0]
    steps = simulate(unsmoothed, input_maxima(model, picture_prompts(source, data["pictures"])), smooth=False)
    assert list(steps) == list(read_manifest(folder)["quant_meta"])
    assert len(steps) == 327
    unseen = write_picture_rows(tmp_path, [1] * 6, seed=1)
    prompts = picture_prompts(source, unseen)
    kl = distance(model, quern_bundle.load(folder, torch.float32), prompts)["kl"]
    assert 0 < kl <= distance(model, unsmoothed, prompts)["kl"] / 10
    assert quern_kl(quern, source, folder, unseen) == pytest.approx(kl, rel=0.1)


def test_no_converted_weight_is_ever_held_as_floats(bundle):
    held = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, _types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and not result.is_meta and result.shape == (384, 128):
                held.add(result.dtype)
            return result

    folder = bundle("qwen2")
    with Watch():
        quern_bundle.load(folder, torch.float32)
    assert held == {torch.int8}


@torch.no_grad()
def greedy(model, inputs, count):
    """Each token from a whole pass, with no cache."""
    ids = inputs["input_ids"]
    for made in range(count):
        kinds = {key: torch.nn.functional.pad(inputs[key], (0, made)) for key in inputs.keys() & {"mm_token_type_ids"}}
        logits = model(**inputs | kinds | {"input_ids": ids, "attention_mask": None}, use_cache=False).logits
        ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
    return ids[0, -count:]


def test_pip_installs_the_package_and_it_answers_about_a_picture(bundle, tmp_path):
    sources = shutil.copytree(ROOT / "python", tmp_path / "sources", ignore=shutil.ignore_patterns("build"))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps"]
    done = run([*pip, "--target", tmp_path / "site", sources])
    assert done.returncode == 0, done.stderr
    folder, pictures = bundle("qwen2_vl", "pictures"), write_pictures(tmp_path, 1)
    options = ["--prompt", QUESTION, "--image", *pictures, "--max-new-tokens", 4, "--dtype", "float32"]
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = run([sys.executable, "-m", "quern_bundle", folder, *options], env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    ids = greedy(quern_bundle.load(folder, torch.float32), image_prompts(folder, pictures)[0], 4)
    assert done.stdout == AutoTokenizer.from_pretrained(folder).decode(ids, skip_special_tokens=True) + "\n" != "\n"


@pytest.mark.parametrize("family", usual_and_long(["qwen3_5"], PICTURE_FAMILIES))
def test_a_bundle_generates_after_several_pictures(family, bundle, tmp_path):
    folder, pictures = bundle(family, "pictures"), write_pictures(tmp_path, 2)
    parts = [*({"type": "image", "image": str(path)} for path in pictures), {"type": "text", "text": QUESTION}]
    chat = [{"role": "user", "content": parts}]
    inputs = dict(picture_inputs(folder, QUESTION, pictures))
    want = prompt_of(AutoProcessor.from_pretrained(folder), chat, add_generation_prompt=True)
    torch.testing.assert_close(inputs, want, rtol=0, atol=0)
    model = quern_bundle.load(folder, torch.float32)
    model.generation_config.eos_token_id = None  # a twin may stop at once
    assert model.generate(**inputs, max_new_tokens=3)[0, -3:].tolist() == greedy(model, inputs, 3).tolist()


@pytest.mark.long
def test_text_needs_only_the_declared_dependencies(bundle):
    hidden = dict.fromkeys(["PIL", "torchvision", "accelerate", "compressed_tensors"])
    script = f"import runpy, sys; sys.modules.update({hidden}); runpy.run_module('quern_bundle', run_name='__main__')"
    options = ["--prompt", "how many", "--max-new-tokens", 2]
    done = run([sys.executable, "-B", "-c", script, bundle("qwen2"), *options], cwd=ROOT / "python")
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("\n")


@pytest.mark.parametrize("templated", [True, False])
def test_the_command_answers_text(templated, bundle, tmp_path, capsys):
    left_out = None if templated else shutil.ignore_patterns("chat_template.jinja")
    folder = shutil.copytree(bundle("qwen2"), tmp_path / "bundle", ignore=left_out)
    assert main([str(folder), "--prompt", "how many", "--max-new-tokens", "4", "--dtype", "float32"]) == 0
    tokenizer = AutoTokenizer.from_pretrained(folder)
    text = "<|im_start|>user\nhow many<|im_end|><|im_start|>assistant\n" if templated else "how many"
    ids = greedy(quern_bundle.load(folder, torch.float32), dict(tokenizer(text, return_tensors="pt")), 4)
    assert capsys.readouterr().out == tokenizer.decode(ids, skip_special_tokens=True) + "\n" != "\n"


def test_the_command_names_what_it_cannot_use(bundle, twin, tmp_path, capsys):
    (picture,) = write_pictures(tmp_path, 1)
    for words, said in [
        ([tmp_path / "absent"], "absent/config.json: No such file"),
        ([twin("qwen2")], "quern did not write this as a bundle"),
        ([bundle("qwen2"), "--image", picture], "has no processor for pictures"),
        ([bundle("qwen2_vl"), "--image", twin("qwen2") / "config.json"], "config.json: not a picture"),
    ]:
        assert main([*map(str, words), "--prompt", "what"]) == 1
        assert said in capsys.readouterr().err


def change(place, key, value):
    """`key` is a path with slashes. A function makes the value from the old one, and None removes it."""
    *path, last = key.split("/")
    for step in path:
        place = place[step]
    if value is None:
        del place[last]
    else:
        place[last] = value(place[last]) if callable(value) else value


def spoiled(value):
    return lambda scales: scales.index_fill(0, torch.tensor([0]), value)


FAULTS = [
    ("tensors", f"{UP}.smooth_scale", None, f"missing tensors: {UP}.smooth_scale;"),
    ("tensors", "model.norm.weight", None, "missing tensors: model.norm.weight;"),
    ("tensors", f"{UP}.bias", torch.zeros(384), f"no place for: {UP}.bias;"),
    ("tensors", f"{UP}.weight", lambda codes: codes.T.contiguous(), "has shape [128, 384], not [384, 128]"),
    ("tensors", f"{UP}.weight_scale", torch.flatten, "has shape [384], not [384, 1]"),
    ("tensors", f"{UP}.weight", torch.Tensor.float, "is torch.float32, not torch.int8"),
    ("tensors", f"{UP}.smooth_scale", torch.Tensor.half, "is torch.float16, not torch.float32"),
    ("tensors", "model.norm.weight", torch.Tensor.char, "is torch.int8, not torch.bfloat16"),
    ("tensors", f"{UP}.smooth_scale", spoiled(0), "smooth_scale holds a scale that is not finite and above zero"),
    ("tensors", f"{UP}.weight_scale", spoiled(torch.inf), "weight_scale holds a scale that is not finite"),
    ("tensors", f"{UP}.input_scale", spoiled(torch.nan), "input_scale holds a scale that is not finite"),
    (MANIFEST, f"quant_meta/{UP}/act_scale", 7, "and the manifest's act_scale is 7"),
    (MANIFEST, f"quant_meta/{UP}/act_scale", None, f"{UP} lacks a number"),
    (MANIFEST, f"quant_meta/{UP}/in_features", 64, "is [384, 64], and config.json makes it [384, 128]"),
    (MANIFEST, f"quant_meta/{UP}", None, "as many Linears as converted_layers"),
    (MANIFEST, "format_version", 3, "format_version is 3, and this release reads 2"),
    (MANIFEST, "method", "other", "method is 'other'"),
    ("config.json", "quantization_config/version", 2, "version is 2, and this release reads 1"),
    ("config.json", "num_hidden_layers", 2, "not Linears of this model: model.layers.2."),
]


@pytest.mark.parametrize(("part", "key", "value", "said"), FAULTS, ids=[fault[-1] for fault in FAULTS])
def test_a_faulty_bundle_is_refused(part, key, value, said, bundle, tmp_path):
    source = bundle("qwen2")
    parts = {MANIFEST: read_manifest(source), "config.json": read_config(source)}
    parts["tensors"] = load_file(source / "bundle.safetensors")
    change(parts[part], key, value)
    save_file(parts.pop("tensors"), tmp_path / "bundle.safetensors")
    for name, content in parts.items():
        write_json(tmp_path / name, content)
    with pytest.raises(BundleError, match=re.escape(said)):
        quern_bundle.load(tmp_path)


def test_shards_load_and_must_be_as_their_index_says(bundle, tmp_path):
    folder = shutil.copytree(bundle("qwen2"), tmp_path / "bundle", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(BundleError, match=r"bundle\.safetensors: cannot be read"):
        quern_bundle.load(folder)
    write_shards(folder, load_file(bundle("qwen2") / "bundle.safetensors"), 200_000, stem="bundle")
    want = quern_bundle.load(bundle("qwen2")).state_dict()
    torch.testing.assert_close(quern_bundle.load(folder).state_dict(), want, rtol=0, atol=0)
    places = json.loads((folder / INDEX).read_text())["weight_map"]
    (folder / "cut").write_bytes((folder / places[f"{UP}.weight"]).read_bytes()[:-1])
    for file, said in [(places["lm_head.weight"], "not where it says"), ("../x", "this folder"), ("cut", "be read")]:
        write_json(folder / INDEX, {"weight_map": places | {f"{UP}.weight": file}})
        with pytest.raises(BundleError, match=said):
            quern_bundle.load(folder)
