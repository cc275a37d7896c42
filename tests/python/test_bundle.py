"""Bundles: their numbers and names against transformers, manifests as recipes, and what reads or refuses them."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

import quern_bundle
from common import (
    REPORTS,
    changed_copy,
    random_rows,
    raw,
    read_config,
    read_manifest,
    read_tensors,
    usual_and_long,
    write_recipe,
    write_rows,
)
from judge import distance, load, load_bundle
from stand_in_hub import NAME, StandInHub
from twins import BY_NAME, FULL_DEPTH, PICTURE_FAMILIES
from twins.pictures import picture_prompts, write_picture_rows

SCHEME = ["--scheme", "W8A8_SMOOTH"]
METHOD = "static_w8a8_smoothquant_style"
MANIFEST = "quant_manifest.json"
ROWS = random_rows(*[94] * 8)  # on which no router of the LFM2 twin is within 1e-5 of a tie
FLOOR = 1e-5
FEW_TOKENS = 64  # an expert that sees fewer borrows some
EXPERT_PARTS = ["gate_proj", "up_proj", "down_proj"]
UP = "model.layers.0.mlp.up_proj"


def write_manifest(folder, entries, **more):
    path = folder / "wanted.json"
    path.write_text(json.dumps({"method": METHOD, "quant_meta": entries} | more))
    return path


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("rows"), ROWS)


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_picture_rows(tmp_path_factory.mktemp("pictures"), (1, 2, 0, 1))


@pytest.fixture(scope="module")
def make(quern, rows, tmp_path_factory):
    """make(model, *options) gives a bundle's folder and the run's summary."""

    def call(model, *options, data=rows):
        folder = tmp_path_factory.mktemp("made") / "bundle"
        done = quern("quantize", model, *options, "--data", data, "-o", folder, "--json", "--no-sync", "--threads", 1)
        return folder, json.loads(done.stdout)

    return call


@pytest.fixture(scope="module")
def source(twin):
    return twin("qwen2", tie_word_embeddings=True)


@pytest.fixture(scope="module")
def bundle(make, source):
    return make(source, *SCHEME)[0]


def warned(summary, text):
    return [warning for warning in summary["warnings"] if text in warning]


# The numbers


@torch.no_grad()
def measure(model, prompts):
    """By name: each Linear's and each expert's weight, its largest input by channel, and its number of tokens."""
    weights, largest, tokens = {}, {}, Counter()

    def see(name, weight, x):
        if "vision_tower" in name:  # Gemma 4's processor pads each picture, and the padding reaches no token
            x = x[(inputs["image_position_ids"] >= 0).all(-1)]
        x = x.reshape(-1, weight.shape[1]).abs()
        weights[name] = weight
        largest[name] = torch.cat([x, largest.get(name, torch.zeros(weight.shape[1]))[None]]).amax(0)
        tokens[name] += len(x)

    def see_experts(name, experts, x, chosen):
        for number, (gate_up, down) in enumerate(zip(experts.gate_up_proj, experts.down_proj, strict=True)):
            (gate, up), own = gate_up.chunk(2), x[(chosen == number).any(-1)]
            fed = [own, own, experts.act_fn(own @ gate.T) * (own @ up.T)]
            for part, weight, seen in zip(EXPERT_PARTS, (gate, up, down), fed, strict=True):
                see(f"{name}.{number}.{part}", weight, seen)

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda linear, args, name=name: see(name, linear.weight, args[0]))
        elif name.endswith(".experts"):
            module.register_forward_pre_hook(lambda experts, args, name=name: see_experts(name, experts, *args[:2]))
    for prompt in prompts:
        inputs = prompt if isinstance(prompt, dict) else {"input_ids": torch.tensor([prompt])}
        model(**inputs, use_cache=False)
    return weights, largest, tokens


@torch.no_grad()
def check_numbers(model, folder, prompts):
    """Gives how many of the manifest's entries were compared: all but the experts that borrowed."""
    weights, largest, tokens = measure(load(model)[0], prompts)
    loaded, compared = load_bundle(folder), 0
    for name, entry in read_manifest(folder)["quant_meta"].items():
        got, weight, alpha = loaded.get_submodule(name), weights[name], entry["smoothquant_alpha"]
        assert (entry["out_features"], entry["in_features"]) == weight.shape
        assert entry["act_scale"] == got.input_scale.item()
        smoothed = weight * got.smooth_scale
        steps = smoothed.abs().amax(1, keepdim=True) / 127
        used = steps[:, 0] > 0
        torch.testing.assert_close(
            got.weight_scale[used], steps[used], rtol=1e-6, atol=0, msg=lambda text, name=name: f"{name}: {text}"
        )
        assert (got.weight - smoothed / got.weight_scale).abs().max() <= 0.5001, name
        if ".experts." in name and tokens[name] < FEW_TOKENS:
            continue
        a, w = largest[name].clamp(min=FLOOR), weight.abs().amax(0).clamp(min=FLOOR)
        factors = a**alpha / w ** (1 - alpha)
        torch.testing.assert_close(
            got.smooth_scale, factors, rtol=1e-3, atol=0, msg=lambda text, name=name: f"{name}: {text}"
        )
        assert entry["act_scale"] == pytest.approx((a / factors).max().item() / 127, rel=1e-3), name
        compared += 1
    return compared


def test_a_text_model_has_the_numbers_that_pytorch_finds(source, bundle):
    assert check_numbers(source, bundle, ROWS) == 7 * read_config(source)["num_hidden_layers"] + 1


def test_each_expert_has_numbers_of_its_own(make, twin):
    model = twin("lfm2_moe")
    folder, summary = make(model, *SCHEME)
    manifest = read_manifest(folder)
    assert check_numbers(model, folder, ROWS) > 0.7 * manifest["converted_layers"]
    routers = [name for name in read_tensors(model) if name.endswith("feed_forward.gate.weight")]
    assert manifest["skipped_layers"] == len(routers) > 0
    assert warned(summary, f"are skipped ({len(routers)})")
    assert read_tensors(folder)[routers[0].replace("gate.", "experts.0.w3.")].dtype == torch.int8


@pytest.mark.parametrize("family", usual_and_long(["qwen2_vl", "gemma4_e"], [*PICTURE_FAMILIES, "gemma4_e"]))
def test_a_tower_is_calibrated_on_pictures(quern, make, twin, pictures, family):
    model = twin(family)
    folder, prompts = make(model, *SCHEME, data=pictures)[0], picture_prompts(model, pictures)
    names = [name for name in names_in_transformers(model) if "audio" not in name]
    assert list(read_manifest(folder)["quant_meta"]) == names
    assert check_numbers(model, folder, prompts) == len(names)
    got = json.loads(quern("eval", model, folder, "--data", pictures, "--json", "--threads", 1).stdout)
    original = load(model)[0]
    assert 0 < got["kl"] < 0.01
    assert got["kl"] == pytest.approx(distance(original, load_bundle(folder), prompts)["kl"], rel=0.1)
    assert distance(original, quern_bundle.load(folder, torch.bfloat16), prompts[:1])["kl"] < 0.02
    assert json.loads(quern("inspect", folder, "--json").stdout)["faults"] == []


def test_dead_channels_get_a_floor(make, source, tmp_path):
    def deaden(tensors):
        tensors["model.layers.0.post_attention_layernorm.weight"][:8] = 0
        tensors[f"{UP}.weight"][:, 4:12] = 0
        tensors[f"{UP}.weight"][3] = 0
        tensors["model.layers.1.self_attn.v_proj.weight"].zero_()
        tensors["model.layers.1.self_attn.v_proj.bias"].zero_()

    model = changed_copy(source, tmp_path / "dead", deaden)
    folder = make(model, *SCHEME)[0]
    assert check_numbers(model, folder, ROWS) == read_manifest(folder)["converted_layers"]
    scales = torch.cat([tensor.flatten() for name, tensor in read_tensors(folder).items() if name.endswith("_scale")])
    assert (scales.isfinite() & (scales > 0)).all()


def test_eval_agrees_with_the_package(quern, source, bundle, rows):
    want = distance(load(source)[0], load_bundle(bundle), ROWS)
    got = json.loads(quern("eval", source, bundle, "--data", rows, "--json", "--threads", 1).stdout)
    assert got["kl"] == pytest.approx(want["kl"], rel=0.05)
    assert got["perplexity"] == pytest.approx(want["perplexity"], rel=0.01)


# The files


def test_the_files_are_as_documented(source, bundle):
    ours = {"bundle.safetensors", MANIFEST, *REPORTS}
    kept = {path.name for path in source.iterdir()} - {"model.safetensors"}
    assert {path.name for path in bundle.iterdir()} == kept | ours
    config = read_config(bundle)
    assert config.pop("quantization_config") == {"quant_method": "quern_bundle", "version": 1}
    assert "quern_bundle" in config.pop("transformers_weights")
    assert config == read_config(source) | {"tie_word_embeddings": False}

    manifest, tensors, before = read_manifest(bundle), read_tensors(bundle), read_tensors(source)
    assert [manifest[f"{key}_id"] for key in ("model", "base_model", "processor")] == [source.name] * 3
    assert (manifest["dataset_id"], manifest["skipped_layers"]) == ("rows.jsonl", 0)
    for name, entry in manifest["quant_meta"].items():
        n, k = entry["out_features"], entry["in_features"]
        assert raw(tensors.pop(f"{name}.weight"))[:2] == (torch.int8, (n, k))
        for part, shape in {"weight_scale": (n, 1), "smooth_scale": (k,), "input_scale": (1,)}.items():
            assert raw(tensors.pop(f"{name}.{part}"))[:2] == (torch.float32, shape)
        before.pop(f"{name}.weight", None)
    assert {name: raw(tensor) for name, tensor in tensors.items()} == {name: raw(t) for name, t in before.items()}


def names_in_transformers(model):
    config = transformers.AutoConfig.from_pretrained(model)
    with torch.device("meta"):
        empty = getattr(transformers, config.architectures[0])(config)
    for name, module in empty.named_modules():
        if name.endswith(".experts"):
            yield from (f"{name}.{number}.{part}" for number in range(len(module.down_proj)) for part in EXPERT_PARTS)
        elif isinstance(module, torch.nn.Linear):
            yield name


@pytest.mark.parametrize("family", usual_and_long(["gemma4_moe", "qwen3_5_moe"], BY_NAME))
def test_names_and_order_are_those_of_transformers(quern, make, twin, tmp_path, family):
    model = twin(family)
    folder = make(model, *SCHEME, "--keep-towers", data=write_rows(tmp_path, random_rows(16)))[0]
    spared = re.compile("vis|audio|router|shared_expert_gate")
    assert list(read_manifest(folder)["quant_meta"]) == [
        n for n in names_in_transformers(model) if not spared.search(n)
    ]
    assert json.loads(quern("inspect", folder, "--json").stdout)["faults"] == []


def test_plan_forecasts_it_and_both_say_what_it_is(quern, make, source):
    forecast = json.loads(quern("plan", source, *SCHEME, "--json").stdout)
    folder, summary = make(source, *SCHEME)
    found = json.loads(quern("inspect", folder, "--json").stdout)
    assert forecast["bytes_out"] == (folder / "bundle.safetensors").stat().st_size
    assert (forecast["needs_data"], forecast["schemes"]) == (True, found["schemes"])
    assert [(use["name"], use["format"], use["gpus"]) for use in found["schemes"]] == [
        ("W8A8_SMOOTH", "quern-bundle", "none")
    ]
    assert warned(forecast, "not compressed-tensors")
    assert warned(summary, "not compressed-tensors")


@pytest.mark.parametrize("kind", ["AutoModelForCausalLM", "AutoModel", "Qwen2ForCausalLM"])
def test_from_pretrained_fails_and_names_the_package(bundle, kind):
    with pytest.raises(ValueError, match="load it with the Python package quern_bundle"):
        getattr(transformers, kind).from_pretrained(bundle)


def test_from_pretrained_fails_with_the_source_config_too(source, bundle):
    with pytest.raises(OSError, match=r"no file named model\.safetensors"):
        transformers.Qwen2ForCausalLM.from_pretrained(bundle, config=transformers.AutoConfig.from_pretrained(source))


@pytest.mark.long
def test_vllm_refuses_it(serve_check, bundle):
    report, status = serve_check(bundle)
    assert status != 0
    assert "Unknown quantization method: quern_bundle" in json.dumps(report)


def test_shards_are_read(quern, bundle, tmp_path):
    folder, tensors = shutil.copytree(bundle, tmp_path / "sharded"), read_tensors(bundle)
    (folder / "bundle.safetensors").unlink()
    files = {name: f"bundle-0000{1 + ('layers.1' in name)}-of-00002.safetensors" for name in tensors}
    for file in set(files.values()):
        save_file({name: tensors[name] for name in files if files[name] == file}, folder / file)
    (folder / "bundle.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    quern("inspect", folder)


def test_models_and_bundles_on_the_hub(quern, source, bundle, rows, tmp_path):
    def published(folder, *command):
        with StandInHub() as hub:
            hub.publish({path.name: path.read_bytes() for path in folder.iterdir()})
            env = {"HF_ENDPOINT": hub.url, "HF_HOME": tmp_path / folder.name, "HF_HUB_CACHE": None, "HF_TOKEN": None}
            quern(*command, env=env | {"HF_HUB_OFFLINE": None})

    published(bundle, "inspect", NAME)
    published(source, "quantize", NAME, *SCHEME, "--data", rows, "-o", tmp_path / "out", "--threads", 1, "--no-sync")
    assert read_manifest(tmp_path / "out")["model_id"] == NAME


# Manifests as recipes


def test_the_published_manifest(make, twin, shared, pictures):
    path = shared / "recipes/qwen2-vl-w8a8-manifest.json"
    model = twin("qwen2_vl", **FULL_DEPTH["qwen2_vl"])
    folder, summary = make(model, "--recipe", path, data=pictures)
    got, want = read_manifest(folder), json.loads(path.read_text())
    assert (got["converted_layers"], got["skipped_layers"]) == (327, 0)
    assert list(got) == list(want)
    assert [(name, *entry) for name, entry in got["quant_meta"].items()] == [
        (name, *entry) for name, entry in want["quant_meta"].items()
    ]
    assert [key for key in want if got[key] != want[key] and not key.endswith("_id")] == ["quant_meta"]
    assert len(warned(summary, "widths")) == 1
    assert check_numbers(model, folder, picture_prompts(model, pictures)) == 327


@pytest.mark.parametrize("module_names", [False, True])
def test_a_manifest_may_have_either_spelling(quern, twin, pictures, tmp_path, module_names):
    model = twin("qwen2_vl", module_names=module_names)
    old = ["visual.blocks.0.attn.qkv", "model.layers.0.mlp.up_proj"]
    new = ["model.visual.blocks.0.attn.qkv", "model.language_model.layers.0.mlp.up_proj"]
    for names in (old, new):
        manifest = write_manifest(tmp_path, {name: {} for name in names})
        forecast = json.loads(quern("plan", model, "--recipe", manifest, "--data", pictures, "--json").stdout)
        assert list(forecast["quantized"]) == (new if module_names else old)


def test_a_manifest_gives_the_modules_and_their_alphas(make, source, tmp_path):
    entries = {
        "model.language_model.layers.1.mlp.down_proj": {"smoothquant_alpha": 1, "act_scale": 9.0, "in_features": 7},
        "model.layers.0.self_attn.k_proj": {"smoothquant_alpha": 0, "out_features": 7},
        UP: {"smoothquant_alfa": 0.1},
        "model.layers.77.mlp.up_proj": {},
        "model.norm": {},
    }
    folder, summary = make(source, "--recipe", write_manifest(tmp_path, entries, smoothquant_alpha=0.8))
    manifest = read_manifest(folder)
    assert [(name, entry["smoothquant_alpha"]) for name, entry in manifest["quant_meta"].items()] == [
        ("model.layers.0.self_attn.k_proj", 0),
        (UP, 0.8),
        ("model.layers.1.mlp.down_proj", 1),
    ]
    assert check_numbers(source, folder, ROWS) == manifest["converted_layers"] == 3
    assert manifest["skipped_layers"] == 7 * read_config(source)["num_hidden_layers"] + 1 - 3
    assert read_config(folder)["tie_word_embeddings"]
    assert len(warned(summary, "widths")) == len(warned(summary, "the widths of 2 entries")) == 1
    assert warned(summary, "match no Linear of this model (2): model.layers.77: mlp.up_proj; model.norm")
    assert warned(summary, "did you mean 'smoothquant_alpha'")


def test_a_bundle_is_made_again_from_its_own_manifest(quern, source, bundle, rows, tmp_path):
    folder = shutil.copytree(bundle, tmp_path / "again")
    command = ["quantize", source, "--recipe", folder / MANIFEST, "--data", rows, "-o", folder, "--threads", 1]
    assert "with --force" in quern(*command, status=1).stderr
    quern(*command, "--force", "--no-sync")
    for name in (MANIFEST, "bundle.safetensors"):
        assert (folder / name).read_bytes() == (bundle / name).read_bytes()


def test_a_manifest_is_known_by_its_content(quern, source, bundle, tmp_path):
    text, path = (bundle / MANIFEST).read_text(), tmp_path / "recipe.yaml"
    want = json.loads(quern("plan", source, *SCHEME, "--json").stdout)["quantized"]
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(text, encoding, newline="\r\n")
        assert json.loads(quern("plan", source, "--recipe", path, "--json").stdout)["quantized"] == want
    assert json.loads(quern("plan", source, "--recipe", "/dev/stdin", "--json", input=text).stdout)["quantized"] == want


def test_bad_manifests_are_refused(sanitized_quern, source, bundle, tmp_path):
    def refusal(path):
        return sanitized_quern("plan", source, "--recipe", path, status=1).stderr

    for entries, more, message in [
        ({UP: {}}, {"method": "awq"}, "'method' is \"awq\", but quern knows only"),
        ({UP: {}}, {"format_version": 3}, "'format_version' is 3"),
        ({UP: {}}, {"quant_module_class": "W4Linear"}, "'quant_module_class' is"),
        ({UP: {}}, {"smoothquant_alpha": 1.5}, "from 0 to 1"),
        ({UP: {"smoothquant_alpha": "high"}}, {}, f"{UP}: 'smoothquant_alpha' is \"high\""),
        ({UP: {"in_features": -1}}, {}, f"{UP}: 'in_features' is -1"),
        ({UP: 0.5}, {}, "an entry must be an object"),
        ({}, {}, "'quant_meta' is"),
        ([UP], {}, "'quant_meta' is"),
        ({"fc1": {}}, {}, "names like model.layers.0.self_attn.q_proj"),
        ({UP: {}, UP.replace("model.", "model.language_model."): {}}, {}, "are the same Linear"),
    ]:
        assert message in refusal(write_manifest(tmp_path, entries, **more))
    (tmp_path / "cut.json").write_text("\n".join((bundle / MANIFEST).read_text().splitlines()[:20]))
    assert "cut.json:20: not valid JSON" in refusal(tmp_path / "cut.json")
    (tmp_path / "fenced.json").write_text(f"```json\n{(bundle / MANIFEST).read_text()}```")
    assert "fenced.json:1: not valid JSON" in refusal(tmp_path / "fenced.json")


def test_a_manifest_takes_all_experts_of_a_layer_and_no_router(quern, twin, tmp_path):
    model, feed = twin("qwen3_moe"), "model.layers.0.mlp"
    one_expert = write_manifest(tmp_path, {f"{feed}.experts.1.up_proj": {}})
    assert "treat them alike" in quern("plan", model, "--recipe", one_expert, status=1).stderr
    router = write_manifest(tmp_path, {f"{feed}.gate": {}, "lm_head": {}})
    forecast = json.loads(quern("plan", model, "--recipe", router, "--json").stdout)
    assert list(forecast["quantized"]) == ["lm_head"]
    assert warned(forecast, "are skipped (1)")


# Refusals and faults


def test_what_makes_no_sense_with_a_bundle_is_refused(quern, source, bundle, tmp_path):
    recipe = write_recipe(tmp_path, QuantizationModifier={"scheme": "W8A8", "targets": "Linear"})
    for options, message in [
        ([*SCHEME, "--group-size", 32], "no groups"),
        ([*SCHEME, "--engine", "vllm"], "which vLLM cannot load"),
        (["--recipe", bundle / MANIFEST, "--engine", "vllm"], "which vLLM cannot load"),
        ([*SCHEME, "--strict"], "--strict"),
        ([*SCHEME, "--scheme", "W4A16", "--bits", 6], "holds one scheme"),
        (["--recipe", recipe, "--keep-towers"], "'ignore'"),
    ]:
        assert message in quern("plan", source, *options, status=2).stderr
    quern("plan", source, *SCHEME, "--engine", "transformers")
    recipe = write_recipe(tmp_path, QuantizationModifier={"scheme": "W8A8_SMOOTH", "targets": "Linear"})
    assert "pass it as --scheme" in quern("plan", source, "--recipe", recipe, status=1).stderr
    assert "already quantized" in quern("quantize", bundle, *SCHEME, "-o", tmp_path / "twice", status=1).stderr
    unknown = changed_copy(source, tmp_path / "unknown", model_type="other", architectures=["OtherForCausalLM"])
    assert "cannot run the model" in quern("plan", unknown, *SCHEME, status=1).stderr
    assert "vLLM refuses it" in quern("inspect", bundle, "--engine", "vllm", status=1).stdout


def test_a_tower_without_pictures_is_refused_or_kept(quern, make, twin, rows, tmp_path):
    model, qkv = twin("qwen2_vl"), "visual.blocks.0.attn.qkv"
    manifest = write_manifest(tmp_path, {qkv: {}, UP: {}})
    for options in (SCHEME, [*SCHEME, "--data", rows], ["--recipe", manifest, "--data", rows]):
        said = quern("quantize", model, *options, "-o", tmp_path / "out", status=1).stderr
        assert "give --data with pictures, or leave the tower as it is with --keep-towers" in said
        assert not list(tmp_path.glob("out*"))
    folder = make(model, "--recipe", manifest, "--keep-towers")[0]
    assert read_manifest(folder)["converted_layers"] == 1
    assert raw(read_tensors(folder)[f"{qkv}.weight"]) == raw(read_tensors(model)[f"{qkv}.weight"])


def damaged(bundle, folder, change):
    """A copy, after `change(tensors, manifest, config)`."""
    shutil.copytree(bundle, folder)
    tensors = {name: tensor.clone() for name, tensor in read_tensors(bundle).items()}
    manifest, config = read_manifest(bundle), read_config(bundle)
    change(tensors, manifest, config)
    save_file(tensors, folder / "bundle.safetensors")
    (folder / MANIFEST).write_text(json.dumps(manifest))
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def set_first(part, value):
    return lambda tensors, *_: tensors[f"{UP}.{part}"].view(-1)[0].fill_(value)


def replace(part, how):
    return lambda tensors, *_: tensors.update({f"{UP}.{part}": how(tensors[f"{UP}.{part}"]).clone()})


def set_entry(**keys):
    return lambda _, manifest, __: manifest["quant_meta"][UP].update(keys)


# The change, what inspect says, and whether eval must refuse it too.
FAULTS = [
    (set_first("smooth_scale", 0), "smooth_scale is zero", True),
    (set_first("smooth_scale", -1), "smooth_scale is negative", False),
    (set_first("weight_scale", -1), "weight_scale is negative", False),
    (set_first("weight_scale", np.inf), "weight_scale is NaN or infinite", True),
    (set_first("input_scale", np.nan), "input_scale is NaN or infinite", True),
    (set_first("weight", -128), "weight is -128", True),
    (replace("smooth_scale", lambda tensor: tensor[1:]), "smooth_scale has the shape", True),
    (replace("weight_scale", lambda tensor: tensor.bfloat16()), "weight_scale has the dtype BF16, not F32", True),
    (lambda tensors, *_: tensors.pop(f"{UP}.smooth_scale"), "smooth_scale is missing", True),
    (set_entry(act_scale=0.5), "'act_scale' is not", False),
    (set_entry(in_features=3), "'in_features' is not", False),
    (lambda _, manifest, __: manifest["quant_meta"].pop(UP), "the manifest calls for no such tensor", True),
    (lambda _, manifest, __: manifest["quant_meta"].update(fc1={}), "fc1 is no Linear", True),
    (lambda _, manifest, __: manifest.update(converted_layers=1), "'converted_layers' is not", False),
    (lambda *files: files[2].update(tie_word_embeddings=True), "'tie_word_embeddings' is true", False),
]


def test_inspect_finds_faults_and_eval_stops(sanitized_quern, source, bundle, tmp_path):
    data = write_rows(tmp_path, random_rows(8))
    for number, (change, fault, stops) in enumerate(FAULTS):
        folder = damaged(bundle, tmp_path / str(number), change)
        assert fault in sanitized_quern("inspect", folder, status=1).stdout
        if stops:
            assert str(folder) in sanitized_quern("eval", folder, "--data", data, "--threads", 1, status=1).stderr


def test_a_later_version_and_a_lost_manifest_are_named(quern, bundle, tmp_path):
    later = damaged(bundle, tmp_path / "later", lambda *files: files[2]["quantization_config"].update(version=2))
    assert "a later quern wrote this bundle" in quern("inspect", later, status=1).stderr
    lost = shutil.copytree(bundle, tmp_path / "lost", ignore=shutil.ignore_patterns(MANIFEST))
    assert MANIFEST in quern("inspect", lost, status=1).stderr
