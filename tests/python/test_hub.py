"""Finding and downloading models, against a stand-in hub. Only the last test asks the real one."""

import fcntl
import json
import os
import random
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from stand_in_hub import NAME, StandInHub, altered, blob_name, instead

OK, EUSAGE, EINPUT, EUNSUPPORTED, EIO, ENETWORK, ENOMEM, ECANCELLED = range(8)
TOKEN = "hf_madeUpForTests"
INDEX = "model.safetensors.index.json"
WEIGHTS = random.Random(0).randbytes(300_000)
SMALL = {
    "config.json": b'{"model_type": "llama"}',
    "tokenizer.json": b'{"model": {}}',
    "notes #1 50%?.md": b"a name that needs escaping",
    "__init__.py": b"",
    "additional_chat_templates/tools.jinja": b"{{ tools }}",
}
UNWANTED = [".gitattributes", "logo.PNG", "demo.mp4", "evals.tar.gz", "pytorch_model.bin", "consolidated.safetensors"]
EXTRAS = {name: name.encode() for name in [*UNWANTED, "original/params.json", "onnx/config.json"]}
SINGLE = {**SMALL, "model.safetensors": WEIGHTS}
SHARDS = {"a.safetensors": WEIGHTS[:1000], "parts/b.safetensors": WEIGHTS[1000:]}
AT_ONCE = {"Retry-After": "0"}
REPO = "models--acme--tiny"
BLOB = blob_name("model.safetensors", WEIGHTS)


def index_of(*shards: str) -> dict[str, bytes]:
    return {INDEX: json.dumps({"weight_map": {f"t{i}": shard for i, shard in enumerate(shards)}}).encode()}


@dataclass
class Outcome:
    status: int
    text: str  # the folder, or the error
    warnings: list[str]
    progress: list[tuple[str, int, int]]

    def files(self) -> dict[str, bytes]:
        assert self.status == OK, self.text
        return {str(p.relative_to(self.text)): p.read_bytes() for p in Path(self.text).rglob("*") if p.is_file()}

    def assert_fails(self, status: int, *words: str):
        assert self.status == status, self.text
        for word in words:
            assert word in self.text


def run_probe(build_dir: Path, arguments: list[str], env: dict[str, str], cwd: Path) -> Outcome:
    command = [build_dir.resolve() / "tests/c/probe_source", *arguments]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert TOKEN not in done.stdout
    *events, (_, text, status, _) = map(json.loads, done.stdout.splitlines())
    warnings = [event[1] for event in events if event[0] == "warning"]
    return Outcome(status, text, warnings, [tuple(event[1:]) for event in events if event[0] == "progress"])


@pytest.fixture
def hub():
    with StandInHub() as server:
        server.publish({**SINGLE, **EXTRAS})
        yield server


@pytest.fixture
def other(hub):
    with StandInHub() as server:
        server.commits, server.refs = hub.commits, hub.refs
        yield server


@pytest.fixture
def dead_endpoint():
    with socket.socket() as bound:  # it does not listen, so connections are refused
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture
def env(hub, tmp_path):
    """Nothing is inherited, so the user's own token, cache and proxies stay out of it."""
    return {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def fetch(build_dir, env, tmp_path):
    def run(model=NAME, step="weights", cancel_after=None, **variables) -> Outcome:
        arguments = [model, step] + ([] if cancel_after is None else [str(cancel_after)])
        return run_probe(build_dir, arguments, env | variables, tmp_path)

    return run


def leave_partial(cache: Path, content: bytes):
    (cache / REPO / "blobs").mkdir(parents=True)
    (cache / REPO / "blobs" / f"{BLOB}.incomplete").write_bytes(content)


def ranges(hub: StandInHub) -> list[str | None]:
    return [r.headers.get("range") for r in hub.requests if r.target.endswith("/model.safetensors")]


def tokens(hub: StandInHub) -> set[str | None]:
    return {request.headers.get("authorization") for request in hub.requests}


# Names


def test_a_folder_wins_over_a_hub_name(fetch, hub, tmp_path):
    (tmp_path / NAME).mkdir(parents=True)
    fetch().assert_fails(EINPUT, "has no config.json")
    (tmp_path / NAME / "config.json").write_text("{}")
    assert fetch().text == fetch(NAME + "/").text == NAME
    fetch(NAME + "/config.json").assert_fails(EINPUT, "this is a file")
    assert not hub.requests


BAD_NAMES = ["tiny", "a/b/c", "a/..", "a--b/c", "a/b?x", "a/" + "b" * 97]
BAD_REVISIONS = ["", "../../x", "/x", "a\nb", "r" * 256]


@pytest.mark.parametrize("model", BAD_NAMES + [f"{NAME}@{revision}" for revision in BAD_REVISIONS])
def test_other_names_are_not_tried(fetch, hub, model):
    fetch(model).assert_fails(EINPUT, "no such folder, and not org/name")
    assert not hub.requests


def test_mistyped_paths_are_not_tried(fetch, hub, tmp_path):
    for model in ["./tiny", "../tiny", "acme/tiny/", str(tmp_path / "tiny")]:
        fetch(model).assert_fails(EINPUT, "no such folder; check the path")
    fetch("~/tiny").assert_fails(EINPUT, "full path")
    fetch(f"{hub.url}/{NAME}").assert_fails(EINPUT, "this is an address")
    fetch("").assert_fails(EUSAGE, "empty")
    assert not hub.requests


# What is fetched, and where it goes


def test_only_the_needed_files_are_fetched_and_only_once(fetch, hub):
    assert fetch(step="open").files() == SMALL
    assert fetch().files() == SINGLE
    assert fetch().files() == SINGLE
    assert sorted(hub.downloads()) == sorted(name for name, content in SINGLE.items() if content)


def test_shards_are_those_of_the_index_and_share_one_progress(fetch, hub):
    wanted = {**SMALL, **SHARDS, **index_of(*SHARDS)}
    hub.publish({**wanted, **EXTRAS})
    outcome = fetch()
    assert outcome.files() == wanted
    reports = [(done, total) for task, done, total in outcome.progress if task == "downloading weights"]
    assert reports == sorted(reports)
    assert {total for _, total in reports} == {len(WEIGHTS)}
    assert reports[-1][0] == len(WEIGHTS)


def test_a_single_file_wins_over_an_index(fetch, hub):
    hub.publish({**SINGLE, **SHARDS, **index_of(*SHARDS)})
    assert fetch().files() == SINGLE


def test_a_huge_side_file_is_left_with_a_warning(fetch, hub):
    huge = {"type": "file", "path": "dump.dat", "size": 1 << 30, "oid": "1" * 40}
    hub.faults["/tree/"] = [lambda answer: replace(answer, body=json.dumps([huge, *json.loads(answer.body)]).encode())]
    outcome = fetch()
    assert outcome.files() == SINGLE
    assert "dump.dat: not downloaded" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("files", "status", "words"),
    [
        ({"model.safetensors": b"x"}, EINPUT, "has no config.json"),
        ({**SMALL, **EXTRAS}, EUNSUPPORTED, "only safetensors"),
        ({**SMALL, **index_of("gone.safetensors")}, EINPUT, "names gone.safetensors"),
        ({**SMALL, **EXTRAS, **index_of("pytorch_model.bin")}, EINPUT, "names pytorch_model.bin"),
        ({**SMALL, **index_of("../a.safetensors")}, EINPUT, "inside the model's folder"),
    ],
)
def test_unsuitable_repositories(fetch, hub, files, status, words):
    hub.publish(files)
    fetch().assert_fails(status, words)


def test_revisions_share_blobs_and_are_remembered(fetch, hub, cache):
    first, changed = hub.refs["main"], {**SINGLE, "config.json": b"{}"}
    second = hub.publish(changed, "refs/pr/1")
    assert fetch().files() == fetch(f"{NAME}@{first}").files() == SINGLE
    assert fetch(f"{NAME}@refs/pr/1").files() == fetch(f"{NAME}@refs/pr/1", HF_HUB_OFFLINE="1").files() == changed
    hub.refs["main"] = second
    assert fetch().files() == changed
    refs = cache / REPO / "refs"
    assert {path.name: path.read_text() for path in refs.rglob("*") if path.is_file()} == {"main": second, "1": second}
    assert hub.downloads().count("model.safetensors") == 1


def test_a_deleted_or_shortened_blob_is_fetched_again(fetch, cache):
    fetch()
    (cache / REPO / "blobs" / BLOB).write_bytes(WEIGHTS[:10])
    (cache / REPO / "blobs" / blob_name("config.json", SMALL["config.json"])).unlink()
    assert fetch().files() == SINGLE


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"XDG_CACHE_HOME": "x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "h", "HF_HUB_CACHE": "c"}, "c"),
    ],
)
def test_where_the_cache_is(fetch, hub, tmp_path, variables, place):
    outcome = fetch(**variables)
    assert tmp_path / outcome.text == tmp_path / place / REPO / "snapshots" / hub.refs["main"]
    link = tmp_path / outcome.text / "model.safetensors"
    assert link.readlink() == Path("../../blobs", BLOB)


def in_huggingface_hub(env: dict[str, str], code: str) -> str:
    command = [sys.executable, "-c", f"import huggingface_hub as hf\n{code}"]
    done = subprocess.run(command, env=env | {"HF_HUB_DISABLE_TELEMETRY": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_huggingface_hub_uses_what_quern_fetched(fetch, hub, env):
    folder = fetch().text
    hub.requests.clear()
    code = f"""
print(hf.snapshot_download({NAME!r}, local_files_only=True))
print(hf.snapshot_download({NAME!r}, allow_patterns={list(SINGLE)!r}))
print(hf.scan_cache_dir().warnings)"""
    assert in_huggingface_hub(env, code).splitlines() == [folder, folder, "[]"]
    assert not hub.downloads()


def test_quern_uses_what_huggingface_hub_fetched(fetch, hub, env):
    folder = in_huggingface_hub(env, f"print(hf.snapshot_download({NAME!r}))")
    hub.requests.clear()
    assert fetch(HF_HUB_OFFLINE="1").text == fetch().text == folder
    hub.publish(SINGLE)  # another commit, which needs the same blobs
    assert fetch().files() == SINGLE
    assert not hub.downloads()


def test_a_locked_blob_is_waited_for(fetch, hub, cache):
    fetch(step="open")
    with (cache / ".locks" / REPO / f"{BLOB}.lock").open("w") as lock, ThreadPoolExecutor() as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = [pool.submit(fetch) for _ in range(3)]
        cancelled, asked = fetch(cancel_after=0.5), ranges(hub)
        fcntl.flock(lock, fcntl.LOCK_UN)
        assert [run.result().files() for run in waiting] == [SINGLE] * 3
    cancelled.assert_fails(ECANCELLED)
    assert (asked, ranges(hub)) == ([], [None])


# Faults


def test_a_download_may_break_often_if_it_advances(fetch, hub):
    hub.faults["/model.safetensors"] = [altered(cut=1000)] * 7
    assert fetch().files() == SINGLE
    assert ranges(hub) == [None] + [f"bytes={1000 * n}-" for n in range(1, 8)]


def test_a_stall_is_resumed(fetch, hub):
    hub.faults["/model.safetensors"] = [altered(cut=1000, stall=True)]
    assert fetch(HF_HUB_DOWNLOAD_TIMEOUT="1").files() == SINGLE
    assert ranges(hub) == [None, "bytes=1000-"]


@pytest.mark.parametrize("target", ["/revision/", "cursor=4", "/model.safetensors"])
def test_passing_faults_are_retried(fetch, hub, target):
    hub.faults[target] = [instead(503, body=b"busy"), altered(cut=5), instead(500, AT_ONCE)]
    assert fetch().files() == SINGLE
    assert not hub.faults[target]


def test_retry_after_is_honoured_within_reason(fetch, hub):
    hub.faults["/model.safetensors"] = [instead(429, {"Retry-After": "86400"}), instead(429, {"Retry-After": "1"})]
    fetch().assert_fails(ENETWORK, "HTTP 429", "run again later")
    start = time.monotonic()
    assert fetch().files() == SINGLE
    assert time.monotonic() - start >= 1


def test_retries_end_and_the_next_run_resumes(fetch, hub):
    hub.faults["/model.safetensors"] = [altered(cut=5000)] + [instead(502, AT_ONCE)] * 5
    fetch().assert_fails(ENETWORK, "acme/tiny/model.safetensors", "HTTP 502")
    assert fetch().files() == SINGLE
    assert ranges(hub) == [None] + ["bytes=5000-"] * 6


@pytest.mark.parametrize("fault", [instead(503, {"Retry-After": "200"}), altered(cut=10, stall=True)])
def test_waiting_can_be_cancelled(fetch, hub, fault):
    hub.faults["/revision/"] = [fault]
    fetch(cancel_after=0.3, HF_HUB_DOWNLOAD_TIMEOUT="200").assert_fails(ECANCELLED, "stopped")


@pytest.mark.parametrize(
    ("partial", "asked"),
    [
        (WEIGHTS[:100_000], ["bytes=100000-"]),
        (WEIGHTS, []),
        (WEIGHTS + b"more", [None]),
        (bytes(100), ["bytes=100-", None]),
        (bytes(len(WEIGHTS)), [None]),
    ],
    ids=["part", "whole", "too long", "wrong part", "wrong whole"],
)
def test_what_an_earlier_run_left(fetch, hub, cache, partial, asked):
    leave_partial(cache, partial)
    assert fetch().files() == SINGLE
    assert ranges(hub) == asked
    assert not list(cache.rglob("*.incomplete"))


def test_a_server_that_ignores_range(fetch, hub, cache):
    leave_partial(cache, WEIGHTS[:100])
    hub.honours_range = False
    assert fetch().files() == SINGLE
    assert ranges(hub) == ["bytes=100-"]


@pytest.mark.parametrize("fault", [instead(416), instead(206, {"Content-Range": "bytes 7-9/300000"}, b"abc")])
def test_a_server_that_botches_range(fetch, hub, cache, fault):
    leave_partial(cache, WEIGHTS[:100])
    hub.faults["/model.safetensors"] = [fault]
    assert fetch().files() == SINGLE
    assert ranges(hub) == ["bytes=100-", None]


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_a_wrong_hash_is_refused(fetch, hub, cache, name):
    hub.faults[f"/{name}"] = [altered(body=bytes(len(SINGLE[name])))]
    fetch().assert_fails(ENETWORK, name, "hash")
    assert not list(cache.glob(f"{REPO}/blobs/{blob_name(name, SINGLE[name])}*"))


def test_a_resumed_file_gets_one_more_chance_only(fetch, hub, cache):
    leave_partial(cache, bytes(100))
    hub.faults["/model.safetensors"] = [altered(), altered(body=bytes(len(WEIGHTS)))]
    fetch().assert_fails(ENETWORK, "hash")
    assert ranges(hub) == ["bytes=100-", None]


def test_the_listing_bounds_the_size(fetch, hub, cache):
    hub.faults["/model.safetensors"] = [altered(body=WEIGHTS * 3)]
    fetch().assert_fails(ENETWORK, "more than 300000 bytes")
    assert max(path.stat().st_size for path in (cache / REPO / "blobs").iterdir()) <= len(WEIGHTS)


ENTRY = {"type": "file", "path": "config.json", "size": 2, "oid": "a" * 40}


@pytest.mark.parametrize(
    ("target", "answer"),
    [
        ("/revision/", b"<html>log in</html>"),
        ("/revision/", b""),
        ("/revision/", {"sha": "../" * 13 + "x"}),
        ("/tree/", {"files": []}),
        ("/tree/", [None]),
        ("/tree/", [ENTRY | {"path": "additional_chat_templates/../../x"}]),
        ("/tree/", [ENTRY | {"oid": "../" * 13 + "x"}]),
        ("/tree/", [ENTRY | {"lfs": {"size": 2, "oid": "../" * 21 + "x"}}]),
        ("/tree/", [ENTRY | {"size": -1}]),
    ],
)
def test_senseless_answers_write_nothing(fetch, hub, tmp_path, target, answer):
    hub.faults[target] = [instead(200, body=answer if isinstance(answer, bytes) else json.dumps(answer).encode())]
    fetch().assert_fails(ENETWORK, "the answer from 127.0.0.1")
    assert not list(tmp_path.iterdir())


def test_loops_end(fetch, hub):
    hub.faults["/revision/"] = [instead(307, {"Location": f"/api/models/{NAME}/revision/main"})] * 11
    fetch().assert_fails(ENETWORK, "redirects")
    hub.faults["/tree/"] = [instead(200, {"Link": f'</api/models/{NAME}/tree/main>; rel="next"'}, b"[]")] * 201
    fetch().assert_fails(ENETWORK, "too many pages")


def test_only_http_is_followed(fetch, hub, tmp_path):
    (tmp_path / "weights").write_bytes(WEIGHTS)
    hub.faults["/model.safetensors"] = [instead(302, {"Location": (tmp_path / "weights").as_uri()})]
    fetch().assert_fails(ENETWORK, "Unsupported protocol")
    fetch(HF_ENDPOINT=tmp_path.as_uri()).assert_fails(EINPUT, "HF_ENDPOINT")


# Without the hub


def test_the_cache_serves_when_the_hub_cannot(fetch, hub, dead_endpoint):
    fetch(HF_ENDPOINT=dead_endpoint).assert_fails(ENETWORK, "check the network", "no folder of that name")
    fetch(step="open")
    fetch(HF_ENDPOINT=dead_endpoint).assert_fails(ENETWORK, "model.safetensors", "cannot be reached")
    fetch()
    hub.faults["/revision/"] = [instead(429, {"Retry-After": "200"})]
    for outcome in [fetch(), fetch(HF_ENDPOINT=dead_endpoint)]:
        assert outcome.files() == SINGLE
        assert "using the cached copy" in outcome.warnings[0]


def test_offline(fetch, hub):
    fetch(HF_HUB_OFFLINE="1").assert_fails(EINPUT, "no such folder", "not in the cache", "HF_HUB_OFFLINE")
    hub.publish({**SMALL, **SHARDS, **index_of(*SHARDS)})
    folder = fetch(HF_HUB_OFFLINE="0").text
    hub.requests.clear()
    assert fetch(HF_HUB_OFFLINE="True") == Outcome(OK, folder, [], [])
    Path(folder, "parts/b.safetensors").unlink()
    fetch(HF_HUB_OFFLINE="1").assert_fails(EINPUT, "parts/b.safetensors is not in the cache", "HF_HUB_OFFLINE")
    assert not hub.requests


def test_half_of_the_side_files_do_not_pass_for_a_model(fetch, hub):
    pinned = f"{NAME}@{hub.refs['main']}"
    hub.faults["/tools.jinja"] = [instead(404)]
    fetch(pinned).assert_fails(ENETWORK, "tools.jinja", "HTTP 404")
    fetch(pinned, "open", HF_HUB_OFFLINE="1").assert_fails(EINPUT, "not in the cache")


# Access


def test_refusals_are_told_apart(fetch, hub):
    fetch("acme/tinny").assert_fails(EINPUT, "no such folder, and no such model on", "private")
    fetch("acme/tinny", HF_TOKEN=TOKEN).assert_fails(EINPUT, "no such folder, and no such model on")
    fetch(f"{NAME}@v9").assert_fails(EINPUT, "no revision 'v9'")
    hub.faults["/revision/"] = [instead(404), instead(401), instead(403)]
    fetch(f"{NAME}@v9").assert_fails(EINPUT, "no such model or revision")
    fetch(HF_TOKEN=TOKEN).assert_fails(EINPUT, "does not accept the token")
    fetch().assert_fails(EINPUT, "denies access", "gated")


def test_a_gated_model(fetch, hub):
    hub.gate = TOKEN
    fetch(step="open").assert_fails(EINPUT, "gated", f"127.0.0.1:{hub.server_port}/{NAME}", "set HF_TOKEN")
    fetch(HF_TOKEN="hf_other").assert_fails(EINPUT, "gated", "check that HF_TOKEN")
    assert fetch(step="open", HF_TOKEN=TOKEN).files() == SMALL
    fetch().assert_fails(EINPUT, "gated")  # now the masked hash is the only sign
    assert fetch(HF_TOKEN=TOKEN).files() == fetch().files() == SINGLE


def test_the_token_stays_with_the_endpoint(fetch, hub, other):
    hub.partner = other
    hub.faults["/revision/old"] = [instead(307, {"Location": f"/api/models/{NAME}/revision/main"})]
    hub.faults["/model.safetensors"] = [altered(cut=2)]
    other.faults["/model.safetensors"] = [altered(cut=1000)]
    assert fetch(f"{NAME}@old", HF_TOKEN=TOKEN).files() == SINGLE
    assert (tokens(hub), tokens(other)) == ({f"Bearer {TOKEN}"}, {None})
    assert any("/tree/" in request.target for request in other.requests)
    assert ranges(other) == [None, "bytes=1000-"]


@pytest.mark.parametrize(
    ("variables", "sent"),
    [({}, "Bearer hf_saved"), ({"HF_TOKEN": f" {TOKEN}\n"}, f"Bearer {TOKEN}"), ({"HF_TOKEN_PATH": "none"}, None)],
)
def test_where_the_token_comes_from(fetch, hub, cache, variables, sent):
    cache.mkdir(parents=True)
    (cache.parent / "token").write_text("hf_saved\n")
    assert fetch(**variables).files() == SINGLE
    assert tokens(hub) == {sent}


def test_bad_settings_are_refused_before_any_request(fetch, hub):
    fetch(HF_TOKEN=f"{TOKEN}\r\nX-More: 1").assert_fails(EINPUT, "HF_TOKEN", "control characters")
    fetch(HF_HUB_DOWNLOAD_TIMEOUT="soon").assert_fails(EINPUT, "HF_HUB_DOWNLOAD_TIMEOUT")
    assert not hub.requests


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxies(fetch, hub, other, variable):
    assert fetch(step="open", NO_PROXY="127.0.0.1", **{variable: other.url}).files() == SMALL
    assert not other.requests
    hub.requests.clear()
    assert fetch(**{variable: other.url}).files() == SINGLE
    assert not hub.requests


def test_certificates_are_checked(fetch, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=stand-in"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with StandInHub(tls) as secure:
        secure.publish(SINGLE)
        fetch(HF_ENDPOINT=secure.url).assert_fails(ENETWORK, "SSL_CERT_FILE")
        for variable in ["SSL_CERT_FILE", "CURL_CA_BUNDLE"]:
            outcome = fetch(HF_ENDPOINT=secure.url + "/", **{variable: certificate})
            assert (outcome.files(), outcome.warnings) == (SINGLE, [])


@pytest.mark.skipif(os.environ.get("HF_HUB_OFFLINE", "0") not in ("", "0"), reason="HF_HUB_OFFLINE is set")
def test_the_real_hub(build_dir, tmp_path):
    env = {**os.environ, "HF_HUB_CACHE": str(tmp_path)}
    files = run_probe(build_dir, ["HuggingFaceTB/SmolLM2-135M-Instruct", "open"], env, tmp_path).files()
    assert json.loads(files["config.json"])["hidden_size"] == 576
    assert len(json.loads(files["tokenizer.json"])["model"]["vocab"]) == 49152
    assert "model.safetensors" not in files
