"""Which files are fetched, where they go, and when the cache alone serves."""

import fcntl
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from hub_common import (
    BLOB,
    ECANCELLED,
    EINPUT,
    ENETWORK,
    EUNSUPPORTED,
    EXTRAS,
    OK,
    REPO,
    SHARDS,
    SINGLE,
    SMALL,
    WEIGHTS,
    index_of,
    ranges,
)
from stand_in_hub import NAME, blob_name, instead

pytest_plugins = ["hub_fixtures"]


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
    assert {total for _, total in reports} == {reports[-1][0]} == {sum(map(len, SHARDS.values()))}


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
    outcome = fetch(HF_HUB_OFFLINE="True")
    assert (outcome.status, outcome.text, outcome.warnings, outcome.progress) == (OK, folder, [], [])
    Path(folder, "parts/b.safetensors").unlink()
    fetch(HF_HUB_OFFLINE="1").assert_fails(EINPUT, "parts/b.safetensors is not in the cache", "HF_HUB_OFFLINE")
    assert not hub.requests


def test_half_of_the_side_files_do_not_pass_for_a_model(fetch, hub):
    pinned = f"{NAME}@{hub.refs['main']}"
    hub.faults["/tools.jinja"] = [instead(404)]
    fetch(pinned).assert_fails(ENETWORK, "tools.jinja", "HTTP 404")
    fetch(pinned, "open", HF_HUB_OFFLINE="1").assert_fails(EINPUT, "not in the cache")
