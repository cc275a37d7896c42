"""A model, its data and its hub may be hostile: paths stay inside, the token stays secret, no code runs, and no control
character reaches the terminal."""

import json
import os
import pickle
import re
import shutil
import subprocess
import unicodedata
from dataclasses import replace

import pytest

from common import W4, changed_copy, quantization, read_config, write_recipe
from hub_common import EINPUT, ENETWORK, INDEX, OK, REPO, SINGLE, SMALL, TOKEN, WEIGHTS, files_of, index_of, tokens
from stand_in_hub import NAME, instead

pytest_plugins = ["hub_fixtures"]

FP8 = ["--scheme", "FP8_DYNAMIC", "--no-sync"]
ESCAPES = ["../x.safetensors", "a/../../x.safetensors", "/x.safetensors", "./x.safetensors", "..\0/x", ""]


def assert_absent(secret: str, done, *folders):
    assert secret not in done.stdout + done.stderr
    assert [name for f in folders for name, content in files_of(f).items() if secret.encode() in content] == []


# Paths


@pytest.mark.parametrize("name", ESCAPES)
def test_an_index_stays_in_its_folder(fetch, hub, tmp_path, name):
    files = {**SMALL, **index_of(name.replace("/x", f"{tmp_path}/x") if name.startswith("/") else name)}
    (tmp_path / "model/a").mkdir(parents=True)
    (tmp_path / "x.safetensors").write_bytes(WEIGHTS)
    for path in ["config.json", INDEX]:
        (tmp_path / "model" / path).write_bytes(files[path])
    hub.publish(files)
    for model in ["model", NAME]:
        fetch(model).assert_fails(EINPUT, "is not in a file inside the model's folder")


@pytest.mark.parametrize("name", [*ESCAPES, "additional_chat_templates/..", "additional_chat_templates//x"])
def test_a_listing_stays_in_its_folder(fetch, hub, tmp_path, name):
    hub.publish({**SINGLE, name: b"x"})
    fetch().assert_fails(ENETWORK, "lists a file without a proper path")
    assert not list(tmp_path.iterdir())


def test_only_the_listing_names_blobs_and_snapshots(fetch, hub, cache):
    lies = {"ETag": '"../../etag"', "X-Linked-Etag": '"../../linked"', "X-Repo-Commit": "../../commit"}
    lies["Content-Disposition"] = 'attachment; filename="../../disposition"'
    hub.meddle = lambda _, answer: replace(answer, headers=answer.headers | lies)
    outcome = fetch()
    assert outcome.files() == SINGLE
    assert outcome.text == str(cache / REPO / "snapshots" / hub.refs["main"])
    assert {path.name for path in (cache / REPO).iterdir()} == {"blobs", "refs", "snapshots"}
    assert {path.name for path in cache.iterdir()} == {".locks", REPO}


def test_a_ref_in_the_cache_is_a_commit_or_nothing(fetch, cache):
    assert fetch().status == OK
    (cache / "elsewhere").mkdir()
    (cache / "elsewhere/config.json").write_text("{}")
    (cache / REPO / "refs/main").write_text("../../elsewhere".ljust(40, "/"))
    fetch(step="open", HF_HUB_OFFLINE="1").assert_fails(EINPUT, "is not in the cache")


def test_links_bring_no_private_file_into_a_checkpoint(sanitized_quern, twin, tmp_path):
    model, home = changed_copy(twin("llama"), tmp_path / "model"), tmp_path / "home"
    secrets = [home / "token", model / ".git/config", model / ".env", tmp_path / "model2/a", tmp_path / "blobs/a"]
    for path in secrets:
        path.parent.mkdir(exist_ok=True)
        path.write_text(TOKEN)
    links = dict(zip(["LICENSE", "NOTICE", "notes.txt", "prefix.txt", "blob.txt"], secrets, strict=True))
    links |= {"README.md": "../home/token", "chain.txt": "LICENSE", "additional_chat_templates/": home}
    step = "/".join(["d" * 200] * 12)  # twice this is too long for realpath, and not for the kernel
    (model / step).mkdir(parents=True)
    (model / "far").symlink_to(step)
    (model / "far" / step).mkdir(parents=True)
    (model / "far" / step / "end").symlink_to(home / "token")
    links["far.txt"] = f"far/{step}/end"
    for name, target in links.items():
        (model / name).symlink_to(target)
    (model / INDEX).symlink_to(home / "token")  # never read, so it must not vouch for its neighbours
    (model / "docs").mkdir()
    (model / "docs/use.md").write_text("harmless")
    (model / "USE.md").symlink_to("docs/use.md")
    done = sanitized_quern("quantize", model, *FP8, "-o", tmp_path / "out")
    assert [name for name in links if f"{name} is left out, as it is a link" not in done.stderr] == []
    assert_absent(TOKEN, done, tmp_path / "out")
    assert (tmp_path / "out/USE.md").read_text() == "harmless"


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"])
def test_a_link_to_a_secret_is_not_quoted(quern, twin, tmp_path, name):
    model = changed_copy(twin("llama"), tmp_path / "model")
    (tmp_path / "token").write_text(TOKEN)
    (model / name).unlink()
    (model / name).symlink_to(tmp_path / "token")
    done = quern("quantize", model, *W4, "-o", tmp_path / "out", status=1)
    assert name in done.stderr
    assert_absent(TOKEN[:8], done)


def test_the_links_that_people_make_are_followed(quern, twin, hub, hub_env, cache, tmp_path):
    files = files_of(twin("llama")) | {"additional_chat_templates/tools.jinja": b"{{ tools }}"}
    snapshot = cache / REPO / "snapshots" / hub.publish(files)

    def check(model, *more):
        quern("quantize", model, *FP8, "-o", tmp_path / "out", "--force", *more, env=hub_env)
        copies = files_of(tmp_path / "out")
        assert {name for name in files if copies.get(name) != files[name]} == {"config.json", "model.safetensors"}

    def make_real(path):
        path.unlink()
        path.write_bytes(files[path.name])

    check(NAME, "--stream")
    make_real(snapshot / "config.json")
    check(NAME, "--stream")
    check(NAME)
    for origin in [snapshot, shutil.copytree(snapshot, tmp_path / "plain")]:
        farm = tmp_path / f"links to {origin.name}"
        farm.mkdir()
        for path in origin.iterdir():
            (farm / path.name).symlink_to(path)
        check(farm)
        make_real(farm / "config.json")
        check(farm)


# The token


@pytest.mark.parametrize("place", ["{other}", "//127.0.0.1:{port}", "http://localhost:{own}", "{hub}@127.0.0.1:{port}"])
@pytest.mark.parametrize("header", ["Location", "Link"])
def test_no_spelling_of_an_address_gets_the_token(fetch, hub, other, header, place):
    origin = place.format(other=other.url, port=other.server_port, own=hub.server_port, hub=hub.url)
    target = f"/api/models/{NAME}/tree/main?elsewhere"
    value = f"{origin}{target}" if header == "Location" else f'<{origin}{target}>; rel="next"'
    hub.faults["?recursive"] = [instead(302 if header == "Location" else 200, {header: value}, b"[]")]
    assert fetch(step="open", HF_TOKEN=TOKEN).files() == SMALL
    (request,) = [r for r in hub.requests + other.requests if r.target.endswith(target)]
    assert TOKEN not in str(request.headers)


def test_the_token_is_in_no_output_and_no_file(quern, twin, hub, other, hub_env, tmp_path):
    hub.publish(files_of(twin("llama")))
    hub.gate, hub.partner = TOKEN, other
    env = hub_env | {"HF_TOKEN": TOKEN}
    done = quern(
        "quantize", NAME, *W4, "--stream", "--json", "--max-kl", 9, "--eval-samples", 1, "-o", tmp_path / "out", env=env
    )
    assert (tokens(hub), tokens(other)) == ({f"Bearer {TOKEN}"}, {None})
    assert_absent(TOKEN, done, tmp_path)
    for status in [401, 400, 500]:  # a server that repeats what it was sent
        echo = {name: TOKEN for name in ["X-Error-Code", "X-Error-Message", "WWW-Authenticate"]} | {"Retry-After": "0"}
        hub.faults["/revision/"] = [instead(status, echo, json.dumps({"error": TOKEN}).encode())] * 6
        assert_absent(TOKEN, quern("plan", f"{NAME}@v2", *W4, status=1, env=env), tmp_path)


# Code


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_of_a_model_is_run(quern, twin, tmp_path):
    mark = tmp_path / "it ran"
    model = changed_copy(twin("llama"), tmp_path / "model", auto_map={"AutoModelForCausalLM": "modeling.Model"})
    (model / "modeling.py").write_text(f"import os\nos.mkdir({str(mark)!r})\n")
    (model / "pytorch_model.bin").write_bytes(pickle.dumps(Trap(mark)))
    done = quern("quantize", model, *W4, "-o", tmp_path / "out", cwd=model)
    assert "'auto_map' names the model's own code, which is never run" in done.stderr
    assert {"modeling.py", "pytorch_model.bin"} & set(files_of(tmp_path / "out")) == {"modeling.py"}
    (model / "model.safetensors").unlink()
    assert "convert its .bin weights" in quern("plan", model, *W4, status=1).stderr
    (model / "chat_template.jinja").write_text(f"{{{{ lipsum.__globals__.os.mkdir({str(mark)!r}) }}}}")
    (tmp_path / "chat.jsonl").write_text('{"messages": [{"role": "user", "content": "Hi"}]}\n')
    quern("tokenize", model, "--data", tmp_path / "chat.jsonl", status=1)
    assert not mark.exists()


def test_the_program_has_no_way_to_start_another(build_dir):
    listed = subprocess.run(["nm", "-Du", build_dir / "quern"], capture_output=True, text=True, check=True).stdout
    imported = {line.split()[-1].split("@")[0] for line in listed.splitlines()}
    assert "curl_easy_perform" in imported
    assert not [name for name in imported if re.match("f?exec|v?fork|clone|system$|popen|posix_spawn|wordexp", name)]


# The terminal

NASTY = "Q\x1b[2J\x07\r\x08\x7f\x9b\u202e\u2066\u200f\u2028Z"
BROKEN = NASTY + os.fsdecode(b"\xff\x9b\xc0\x9b\xed\xa0\x80")


@pytest.fixture
def shown(sanitized_quern):
    """Runs quern, and checks that the nasty name is in its output, which is UTF-8 and safe all the same."""

    def run(*args, **options):
        done = sanitized_quern(*args, **options)  # which fails on output that is not UTF-8
        text = done.stdout + done.stderr
        unsafe = {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl")}
        assert unsafe <= {"\n"}, text
        assert re.search(r"Q\S*\[2J[^\n]*Z", text), text  # a carriage return would have become a line's end
        return done

    return run


def test_names_of_files_and_arguments(shown, twin, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / f"model{BROKEN}")
    (model / BROKEN).symlink_to("nowhere")
    shown("quantize", model, *FP8, "-o", tmp_path / BROKEN)
    json.loads(shown("quantize", model, *FP8, "-o", tmp_path / "out", "--json").stdout)
    for command in ["inspect", "eval", "tokenize"]:
        shown(command, tmp_path / f"absent{BROKEN}", status=1)
    for words in [
        [BROKEN],
        ["plan", f"--{BROKEN}"],
        ["plan", model, "--samples", BROKEN],
        ["plan", model, "--scheme", BROKEN],
    ]:
        shown(*words, status=2)
    shown("tokenize", model, "--data", BROKEN, status=1)


def test_names_of_tensors_and_values_of_the_config(shown, twin, tmp_path):
    def rename(tensors):
        for name in [name for name in tensors if "down_proj" in name]:
            tensors[name.replace("down_proj", f"{NASTY}_proj")] = tensors.pop(name)

    shown("plan", changed_copy(twin("llama"), tmp_path / "renamed", rename, model_type="new"), *FP8, status=1)
    unknown = changed_copy(twin("llama"), tmp_path / "unknown", model_type=NASTY, architectures=[NASTY])
    for form in [[], ["--json"]]:
        shown("plan", unknown, *FP8, *form)
        shown("quantize", unknown, *FP8, "-o", tmp_path / "out", "--force", *form)
        shown("inspect", tmp_path / "out", *form)
    shown("eval", unknown, status=1)
    config = read_config(tmp_path / "out")
    config["quantization_config"]["ignore"].append(NASTY)
    config["quantization_config"]["config_groups"] = {NASTY: {"targets": [NASTY], "weights": {"type": NASTY}}}
    (tmp_path / "out/config.json").write_text(json.dumps(config))
    shown("inspect", tmp_path / "out", status=1)
    stray = changed_copy(
        twin("llama"), tmp_path / "stray", lambda t: t.update({NASTY: t["model.norm.weight"] + 1}), dtype=NASTY
    )
    shown("plan", stray, *FP8)


def test_recipes_columns_and_templates(shown, twin, tmp_path):
    model = changed_copy(twin("llama"), tmp_path / "model")
    shown("plan", model, "--recipe", write_recipe(tmp_path, **{NASTY: {}}), status=1)
    recipe = write_recipe(tmp_path, QuantizationModifier=quantization(ignore=["lm_head", NASTY]))
    shown("plan", model, "--recipe", recipe)
    (tmp_path / "a.csv").write_text(f'b,"{NASTY}"\n1,2\n'.replace("\r", ""))
    (tmp_path / "a.jsonl").write_text(json.dumps({NASTY: "a", "messages": [{"role": "user", "content": NASTY}]}))
    shown("tokenize", model, "--data", tmp_path / "a.csv", status=1)
    shown("tokenize", model, "--data", tmp_path / "a.jsonl", "--column", "absent", status=1)
    (model / "chat_template.jinja").write_text("{{ raise_exception(messages[0].content) }}")
    shown("tokenize", model, "--data", tmp_path / "a.jsonl", status=1)


def test_what_the_hub_says(shown, twin, hub, hub_env):
    hub.publish({**SINGLE, NASTY: b"x"})
    hub.faults["/Q%1B"] = [instead(400, {"X-Error-Message": "\x1b[2J\x9b"}, NASTY.encode())]
    shown("tokenize", NAME, status=1, env=hub_env)
    hub.kind = "datasets"
    hub.publish(
        {
            "README.md": f"---\nconfigs: [{{config_name: {json.dumps(NASTY)}, data_files: a.txt}}]\n---\n".encode(),
            "a.txt": b"a",
        }
    )
    shown("tokenize", twin("llama"), "--data", f"hf:{NAME}/absent", status=1, env=hub_env)
