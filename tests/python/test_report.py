"""The report and the model card: their figures are right, and they are fit to publish."""

import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import ANY

import pytest
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from common import REPORTS, W4, changed_copy, quantization, random_rows, read_tensors, write_recipe, write_rows
from hub_common import AT_ONCE, TOKEN
from judge import load
from stand_in_hub import NAME, StandInHub

ROWS = random_rows(100, 100, 100, 100)
PLAIN = ["--scheme", "FP8_DYNAMIC"]
EVAL = ["--eval", "builtin", "--eval-samples", 2]
BEGIN, END = "<!-- quern: begin -->\n", "<!-- quern: end -->\n"
HOSTILE = '<img src=x onerror="a()">\'&amp;{{end}}|[b](c)*`\\%s'


class Page(HTMLParser):
    """A page's text, its elements, and the tooltips of its bars. Every element must be closed in order."""

    def __init__(self, folder):
        super().__init__()
        self.text, self.open, self.elements, self.tips = "", [], [], []
        self.source = (folder / "quern_report.html").read_text("utf-8")
        self.feed(self.source)
        assert self.open == []

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if self.open[-2:] == ["g", "title"]:
            self.tips.append(data)
        elif self.open[-1:] != ["style"]:
            self.text += data

    def assert_inert(self):
        tags, attributes = {tag for tag, _ in self.elements}, {key for _, attrs in self.elements for key in attrs}
        assert not tags & {"script", "img", "link", "iframe", "a", "object"}
        assert not [key for key in attributes if key in ("src", "href") or key.startswith("on")]
        assert not re.search(r"url\(|@import", self.source)


def report_of(folder):
    return json.loads((folder / "quern_report.json").read_text("utf-8"), parse_constant=pytest.fail)


def card_of(folder):
    return (folder / "README.md").read_bytes().decode()


def published(folder):
    return {name: (folder / name).read_bytes().decode() for name in REPORTS}


@pytest.fixture
def quantize(sanitized_quern, tmp_path):
    """quantize(model, *options) gives the output folder and the summary."""

    def call(model, *options, name="out", **more):
        done = sanitized_quern("quantize", model, *options, "-o", tmp_path / name, "--no-sync", "--json", **more)
        return tmp_path / name, json.loads(done.stdout)

    return call


# The figures


def test_the_report_tells_the_run(twin, quantize, sanitized_quern):
    output, summary = quantize(twin("llama"), *W4, *EVAL, "--seed", 3)
    report, page, card = report_of(output), Page(output), card_of(output)
    found = json.loads(sanitized_quern("inspect", output, "--json").stdout)
    assert report["bytes_out"] == (output / "model.safetensors").stat().st_size
    assert report["bytes_in"] == (twin("llama") / "model.safetensors").stat().st_size
    assert report["schemes"] == found["schemes"]
    assert {module["name"]: module["scheme"] for module in report["modules"]} == found["quantized"]
    assert report["evaluation"] == summary["evaluation"] | {"data": []}
    assert report["warnings"] == summary["warnings"] != []
    assert report["calibration"]["tokens"] == 8 * 128
    assert (report["rejected"], report["mix"], report["fallbacks"], report["experts"]) == (False, None, [], [])
    for text in (page.text, card):
        assert "--scheme W4A16 --group-size 32 --samples 8 --seq-len 128 --seed 3" in text
        assert f"AWQ on {summary['smoothed_inputs']} inputs, then scale search" in text
        kl, error = map(float, re.search(r"KL, nats per token\W*(\S+) ± ([\d.]+)", text).groups())
        assert error == pytest.approx(summary["evaluation"]["kl_stderr"], rel=0.05)
        assert kl == pytest.approx(summary["evaluation"]["kl"], abs=error / 10)
    assert summary["warnings"][0] in page.text
    assert "{{" not in page.source
    assert "Tokens per expert" not in page.text
    page.assert_inert()

    drawn = sorted((int(layer), float(error)) for layer, error in re.findall(r"(\d+): (\S+)%", "\n".join(page.tips)))
    listed = sorted((int(module["name"].split(".")[2]), 100 * module["error"]) for module in report["modules"])
    torch.testing.assert_close(torch.tensor(drawn), torch.tensor(listed), rtol=0.006, atol=0)
    heights = sorted(float(attrs["height"][:-1]) for tag, attrs in page.elements if tag == "rect")
    errors = sorted(error for _, error in listed)
    assert 50 < heights[-1] <= 100
    assert heights == pytest.approx([error * heights[-1] / errors[-1] for error in errors], abs=0.2)
    assert (
        re.search(r"The largest errors\s+(\S+)", page.text)[1]
        == max(report["modules"], key=lambda m: m["error"])["name"]
    )


@torch.no_grad()
@pytest.mark.parametrize(
    ("scheme", "measure", "tolerance"), [("FP8", "diagonal", 0.01), ("FP8_DYNAMIC", "weight", 0.2)]
)
def test_errors_are_those_of_the_written_weights(scheme, measure, tolerance, twin, quantize, tmp_path):
    output, _ = quantize(twin("llama"), "--scheme", scheme, "--data", write_rows(tmp_path, ROWS))
    model, written, squares = load(twin("llama"))[0], read_tensors(output), {}
    modules = report_of(output)["modules"]
    for name in (module["name"] for module in modules):
        model.get_submodule(name).register_forward_pre_hook(
            lambda _, inputs, name=name: squares.update({name: inputs[0].square().mean((0, 1))})
        )
    model(input_ids=torch.tensor(ROWS))
    assert len(modules) == 21
    for module in modules:
        name = module["name"]
        weight, importance = model.get_submodule(name).weight, squares[name] if measure == "diagonal" else 1
        change = written[f"{name}.weight"].float() * written[f"{name}.weight_scale"].float() - weight
        error = ((change.square() * importance).sum() / (weight.square() * importance).sum()).sqrt().item()
        assert (module["measure"], module["error"]) == (measure, pytest.approx(error, rel=tolerance)), name


@torch.no_grad()
def test_tokens_per_expert_are_those_that_transformers_routes(twin, quantize, tmp_path):
    output, _ = quantize(twin("qwen3_moe"), "--scheme", "FP8", "--data", write_rows(tmp_path, ROWS))
    model = load(twin("qwen3_moe"))[0]
    logits = model(input_ids=torch.tensor(ROWS), output_router_logits=True).router_logits
    layers = report_of(output)["experts"]
    for layer, scores in zip(layers, logits, strict=True):
        chosen = scores.topk(model.config.num_experts_per_tok).indices.flatten()
        assert sum(layer["tokens"]) == len(chosen)
        assert layer["tokens"] == pytest.approx(chosen.bincount(minlength=scores.shape[-1]).tolist(), abs=2)  # ties


def test_every_fallback_is_listed_and_starved_experts_are_marked(twin, quantize, tmp_path):
    def starve(tensors):
        tensors["model.layers.1.feed_forward.expert_bias"][[2, 3, 5]] = -10

    model = changed_copy(twin("lfm2_moe"), tmp_path / "model", starve)
    output, summary = quantize(model, "--scheme", "FP8", "--data", write_rows(tmp_path, ROWS))
    report, page = report_of(output), Page(output)
    counts = {(row["layer"], e): tokens for row in report["experts"] for e, tokens in enumerate(row["tokens"])}
    starved = {place: tokens for place, tokens in counts.items() if tokens < 64}
    assert [starved[1, e] for e in (2, 3, 5)] == [0, 0, 0]
    assert {f["module"]: f["number"] for f in report["fallbacks"] if f["kind"] == "borrowed statistics"} == {
        f"model.layers.{layer}.feed_forward.experts.{e}.{part}": tokens
        for (layer, e), tokens in starved.items()
        for part in ("w1", "w2", "w3")
    }
    [kind] = summary["fallbacks"]
    assert kind["count"] == len(report["fallbacks"])
    assert f"in {kind['count']} modules{kind['modules']}" in page.text
    cells = {
        (int(layer), int(first) + i): attrs["class"]
        for tag, attrs in page.elements
        for first, layer, length in re.findall(r"M(\d+) (\d+)\.5h(\d+)", attrs["d"] if tag == "path" else "")
        for i in range(int(length))
    }
    assert cells.keys() == counts.keys()
    assert {place for place, shade in cells.items() if shade == "e0"} == starved.keys()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--scheme", "W8A8"], r"SmoothQuant on \d+ inputs, then scale search"),
        (["--scheme", "W8A8_SMOOTH"], r"(?s)not compressed-tensors.*SmoothQuant on 22 inputs, then min-max"),
        (["--scheme", "NVFP4", *PLAIN, "--bits", 7], r"(?s)Mix\W*[67]\.\d+ bits .* expected KL of 0\..* --bits 7"),
        (["--scheme", "MXFP4A16", "--refine"], r"(?s)AWQ on \d+ inputs, then refined.*--scheme MXFP4A16 --refine"),
        (PLAIN, r"(?s)Method\W*min-max.*none needed"),
    ],
)
def test_the_method_is_named(options, words, twin, quantize):
    output, summary = quantize(twin("llama"), *options, "--samples", 4, "--seq-len", 64)
    assert re.search(words, Page(output).text)
    assert re.search(words, card_of(output))
    mix = {key: pytest.approx(summary[key]) for key in ("bits", "expected_kl") if key in summary}
    assert report_of(output)["mix"] == (mix | {"sets": ANY} if mix else None)


def test_the_embedding_the_head_and_the_cache_are_told(twin, quantize, tmp_path):
    groups = {
        "linears": {"targets": ["Linear"], "weights": {"num_bits": 4, "strategy": "group", "group_size": 32}},
        "table": {"targets": ["Embedding"], "weights": {"num_bits": 8, "strategy": "channel"}},
    }
    cache = {"num_bits": 8, "type": "float", "strategy": "tensor"}
    recipe = write_recipe(tmp_path, QuantizationModifier={"config_groups": groups, "kv_cache_scheme": cache})
    output, _ = quantize(twin("llama"), "--recipe", recipe, "--samples", 2, "--seq-len", 32)
    report, page = report_of(output), Page(output)
    schemes = {module["name"]: module["scheme"] for module in report["modules"]}
    assert schemes.pop("model.embed_tokens") == "int8 channel"
    assert list(schemes.values()) == ["int4 g32"] * 22
    assert report["kv_cache"] == "fp8 tensor"
    assert "KV cachefp8 tensor" in page.text
    assert len(page.tips) == 21
    assert {"model.embed_tokens", "lm_head"} <= set(page.text.partition("The largest errors")[2].split())


def test_a_rejected_checkpoint_says_so(twin, sanitized_quern, tmp_path):
    done = sanitized_quern("quantize", twin("llama"), *W4, *EVAL, "--max-kl", 1e-6, "-o", tmp_path / "out", status=1)
    kept = Path(re.search("kept in (.*)", done.stderr)[1])
    report = report_of(kept)
    assert report["rejected"]
    assert report["evaluation"]["kl"] > report["settings"]["max_kl"] == 1e-6
    assert "has not passed its evaluation" in Page(kept).text
    assert "has not passed its evaluation" in card_of(kept)


# Fit to publish


def test_nothing_of_the_machine_is_told(twin, quantize, tmp_path):
    def made_in(name, relative):
        home = tmp_path / name
        model = shutil.copytree(twin("llama"), home / "tuned")
        (model / "adapter_config.json").write_text("{}")
        (home / "logs").mkdir()
        (home / "logs/.hidden").write_text("a")
        (home / "logs/a.jsonl").write_text('{"text": "the cat"}\n{"text": ""}\n')
        recipe = write_recipe(home, AWQModifier=quantization(ignore=["lm_head", "nothing"]))
        at = (lambda path: path.relative_to(tmp_path)) if relative else str
        options = ["--recipe", at(recipe), "--data", f"{at(home / 'logs')}/", "--eval", at(write_rows(home, ROWS))]
        output, summary = quantize(at(model), *options, name=f"{name}/out", cwd=tmp_path)
        assert sum(name in warning for warning in summary["warnings"]) >= 4
        return output

    first, second = made_in("Jane Doe, private", False), made_in("client/secret", True)
    assert published(first) == published(second)
    assert not re.search(f"Doe|{tmp_path.name}", "".join(published(first).values()))
    report = report_of(first)
    names = report["source"]["name"], report["settings"]["recipe"], report["calibration"]["data"]
    assert names == ("tuned", "recipe.yaml", ["logs"])
    assert [warning for warning in report["warnings"] if warning.startswith("tuned/adapter_config.json is left out")]


def test_a_hub_model_is_named_without_token_host_or_cache(twin, quantize, tmp_path):
    card = "---\nlicense: mit # why\nbase_model:\n- acme/older\ntags:\n- a\n---\n# Tiny\n"
    files = {path.name: path.read_bytes() for path in twin("llama").iterdir()}
    env = dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE"]) | {"HF_HOME": tmp_path, "HF_TOKEN": TOKEN, "no_proxy": "*"}
    odd = "---\n{license: mit}\n---\n"
    with StandInHub() as hub:
        commit = hub.publish(files | {"README.md": card.encode(), "adapter_config.json": b"{}"})
        hub.publish(files | {"README.md": odd.encode()}, "odd")
        env["HF_ENDPOINT"] = hub.url
        online, _ = quantize(NAME, *PLAIN, env=env)
        unusual, summary = quantize(f"{NAME}@odd", *PLAIN, env=env, name="odd")
        assert card_of(unusual).startswith(odd + BEGIN)
        assert f"set base_model to {NAME}" in summary["warnings"][0]
        hub.faults["/api/"] = [lambda answer: replace(answer, status=503, headers=AT_ONCE)] * 9
        stale, summary = quantize(NAME, *PLAIN, env=env, name="stale")
    assert "127.0.0.1" in summary["warnings"][0]
    cached, _ = quantize(tmp_path / "hub/models--acme--tiny/snapshots" / commit, *PLAIN, name="cached")
    for output in (online, stale, cached):
        assert not re.search(rf"{TOKEN}|127\.0\.0\.1|snapshots|{tmp_path.name}", "".join(published(output).values()))
        assert report_of(output)["source"] == {"name": NAME, "revision": None if output == cached else commit}
    assert "cached copy" in report_of(stale)["warnings"][0]
    metadata = {"license": "mit", "tags": ["a"], "base_model": NAME, "base_model_relation": "quantized"}
    assert ModelCard.load(online / "README.md").data.to_dict() == metadata
    assert card_of(online).startswith("---\nlicense: mit # why\n")
    assert card_of(online).endswith(f"{END}\n# Tiny\n")
    assert (tmp_path / "hub/models--acme--tiny/snapshots" / commit / "README.md").read_text() == card


def test_a_line_break_in_a_column_stays_in_its_cell(twin, quantize, tmp_path):
    column, data = "a\n# b|c", tmp_path / "rows.jsonl"
    data.write_text(json.dumps({column: "the cat sat"}))
    output, _ = quantize(twin("llama"), *W4, "--data", data, "--column", column)
    assert re.search(r"(?m)^\| Options \|.* --column a\?# b\\\|c --samples .*\|$", card_of(output))
    assert report_of(output)["settings"]["columns"] == ["a?# b|c"]


def test_hostile_names_stay_text(twin, quantize, tmp_path):
    kind = f"{HOSTILE.replace(' ', '/')}</title></svg>"  # a module's name can have no blanks
    module = f"model.layers.0.{kind}"
    model = changed_copy(
        twin("llama"),
        tmp_path / f"{HOSTILE}\n\udcff",
        lambda tensors: tensors.update({f"{module}.weight": torch.rand(64, 128).bfloat16()}),
        model_type="new",
        architectures=["NewForCausalLM"],
    )
    recipe = write_recipe(tmp_path, QuantizationModifier=quantization(ignore=["lm_head", "</pre><script>"]))
    output, _ = quantize(model, "--recipe", recipe.rename(tmp_path / f"{HOSTILE}.yaml"), "--engine", "transformers")
    report, page = report_of(output), Page(output)
    assert (report["source"]["name"], report["settings"]["recipe"]) == (f"{HOSTILE}??", f"{HOSTILE}.yaml")
    assert module in [entry["name"] for entry in report["modules"]]
    page.assert_inert()
    for words in (f"{HOSTILE}??", f"--recipe {HOSTILE}.yaml", kind, "</pre><script>"):
        assert words in page.text
    markdown = MarkdownIt("commonmark").enable("table").parse(card_of(output))
    cells = [token.children for token in markdown if token.type == "inline" and "onerror" in token.content]
    assert [[part.type for part in cell] for cell in cells] == [["text"]] * 4  # two settings, and two warnings
    assert cells[0][0].content == f"{HOSTILE}??"


# The model card


@pytest.mark.parametrize(
    ("front", "body"),
    [
        ("---\nlicense: mit\nbase_model: acme/older\n---\n", "# Tiny\n\n---\n\nA café.\n"),
        ("---\r\nlicense: mit\r\n---\r\n", "# Tiny\r\nno ending"),
        ("", "---\nno front matter, and a comment that is left <!-- open\n"),
        ("", f"```\n{BEGIN}an example\n{END}```\n{BEGIN}a mark without its fellow\n"),
    ],
)
def test_the_sources_card_stays_whole(front, body, twin, quantize, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model")
    (model / "README.md").write_bytes((front + body).encode())
    card = card_of(quantize(model, *PLAIN)[0])
    assert card.startswith(f"{front}{BEGIN}## Quantization\n")
    assert card.partition(END)[2] == f"\n{body}"
    assert card_of(model) == front + body


def test_an_earlier_report_and_section_are_replaced(twin, quantize, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model")
    (model / "README.md").write_text("---\nlicense: mit\n---\n# Tiny\n")
    earlier, _ = quantize(model, "--scheme", "W8A16", name="earlier")
    fresh, _ = quantize(model, *PLAIN, name="fresh")
    for name in REPORTS:
        shutil.copy(earlier / name, model)
    assert published(quantize(model, *PLAIN)[0]) == published(fresh) != published(earlier)


def test_a_card_that_is_not_utf8_is_only_copied(twin, quantize, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model")
    (model / "README.md").write_bytes("# Tiny\n".encode("utf-16"))
    output, _ = quantize(model, *PLAIN)
    assert (output / "README.md").read_bytes() == (model / "README.md").read_bytes()
    assert "README.md: not UTF-8" in report_of(output)["warnings"][0]
