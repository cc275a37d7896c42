"""Downloads through broken connections and senseless answers."""

import json
import time
from dataclasses import replace

import pytest

from common import usual_and_long
from hub_common import (
    AT_ONCE,
    BLOB,
    ECANCELLED,
    EINPUT,
    ENETWORK,
    INDEX,
    LAYERS,
    LEAST_ROOM,
    OK,
    REPO,
    SINGLE,
    SMALL,
    STREAM,
    TOKEN,
    WEIGHTS,
    leave_partial,
    ranges,
    started,
    wait_until,
)
from stand_in_hub import NAME, altered, blob_name, instead

pytest_plugins = ["hub_fixtures"]


@pytest.fixture
def probe_dir(sanitized_dir):
    return sanitized_dir


def is_of(name, bounded):
    return lambda request: request.target.endswith(name) and request.is_for_header == bounded


STAGES = {
    "revision": lambda request: "/revision/" in request.target,
    "listing": lambda request: "cursor=4" in request.target,
    "side file": is_of("/tokenizer.json", False),
    "index": is_of(f"/{INDEX}", False),
    "header": lambda request: request.headers.get("range", "").endswith("-65535"),
    "download": is_of(".safetensors", False),
    "stream": is_of(".safetensors", False),
    "stream again": lambda request: request.is_for_header and request.headers["range"] != "bytes=0-65535",
}


def dropped(cut, **more):
    return lambda answer: replace(answer, cut=cut, headers=answer.headers | AT_ONCE, **more)


PASSING = {
    "no answer": instead(0),
    "drop": dropped(3),
    "429": instead(429, AT_ONCE),
    "500": instead(500, AT_ONCE, b"oops"),
    "503": instead(503, AT_ONCE),
}
LASTING = {
    "401": (instead(401), EINPUT, "HF_TOKEN"),
    "404": (instead(404), None, "check"),
    "429": (PASSING["429"], ENETWORK, "HTTP 429"),
    "502": (instead(502, AT_ONCE), ENETWORK, "HTTP 502"),
    "drop": (dropped(0), ENETWORK, "cannot get it from 127.0.0.1"),
    "wrong bytes": (lambda answer: replace(answer, body=b"\x1b" * len(answer.body)), None, "; "),
}


@pytest.fixture
def spoiled(fetch, hub, tmp_path):
    """spoiled(stage, faults) reads a model, and spoils the answers of one stage for as long as the faults last."""
    hub.publish({**SMALL, INDEX: b'{"weight_map": {"layers.00.w": "a.safetensors"}}', "a.safetensors": LAYERS})

    def run(stage, faults, **variables):
        hub.meddle = lambda request, answer: faults.pop(0)(answer) if faults and STAGES[stage](request) else answer
        copy = tmp_path / "copy"
        copy.unlink(missing_ok=True)
        step = STREAM if "stream" in stage else "headers,weights,copy"
        outcome = fetch(step=step, HF_TOKEN=TOKEN, **LEAST_ROOM, **variables)
        read = copy.read_bytes() if copy.exists() else b""
        assert read == LAYERS[2048:][: len(read) if outcome.status else None]
        return outcome

    return run


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_outlasts_passing_faults(spoiled, stage):
    faults = list(PASSING.values())
    assert spoiled(stage, faults).status == OK
    assert not faults


@pytest.mark.parametrize("stage", usual_and_long(["stream again"], STAGES))
def test_every_stage_outlasts_a_stall(spoiled, stage):
    faults = [altered(cut=3, stall=True)]
    assert spoiled(stage, faults, HF_HUB_DOWNLOAD_TIMEOUT="0.5").status == OK
    assert not faults


@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_ends_clearly_and_spoils_no_later_run(spoiled, stage):
    for name, (fault, status, words) in LASTING.items():
        outcome = spoiled(stage, [fault] * 20)
        wanted = ENETWORK if "stream" in stage else status  # so that a run keeps its finished layers
        assert outcome.status in ([wanted] if wanted else [EINPUT, ENETWORK]), (name, outcome.text)
        outcome.assert_fails(outcome.status, "tiny", words)
        assert outcome.text.isprintable()
    assert spoiled(stage, []).status == OK


@pytest.mark.long
@pytest.mark.parametrize("stage", ["revision", "side file", "header", "stream again"])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (dropped(0, stall=True), "silent for 0.5 s"),
        (instead(0, body=b"\x1b[2J\r\n\r\n"), "cannot get it from 127.0.0.1"),
    ],
    ids=["stall", "no HTTP"],
)
def test_faults_that_take_time_to_give_up_on(spoiled, stage, fault, words):
    outcome = spoiled(stage, [fault] * 20, HF_HUB_DOWNLOAD_TIMEOUT="0.5")
    outcome.assert_fails(ENETWORK, words)
    assert outcome.text.isprintable()


def test_a_killed_download_is_resumed(fetch, hub, probe_dir, env, cache):
    hub.faults["/model.safetensors"] = [altered(cut=100_000, stall=True)]
    partial = cache / REPO / "blobs" / f"{BLOB}.incomplete"
    with started([probe_dir / "tests/c/probe_source", NAME, "headers,weights"], env) as process:
        wait_until(lambda: partial.exists() and partial.stat().st_size == 100_000, process)
    fetch(HF_HUB_OFFLINE="1").assert_fails(EINPUT, "not in the cache")
    assert fetch().files() == SINGLE
    assert ranges(hub) == [None, "bytes=100000-"]


def test_a_download_may_break_often_if_it_advances(fetch, hub):
    hub.faults["/model.safetensors"] = [altered(cut=1000)] * 7
    assert fetch().files() == SINGLE
    assert ranges(hub) == [None] + [f"bytes={1000 * n}-" for n in range(1, 8)]


def test_a_stall_is_resumed(fetch, hub):
    hub.faults["/model.safetensors"] = [altered(cut=1000, stall=True)]
    assert fetch(HF_HUB_DOWNLOAD_TIMEOUT="1").files() == SINGLE
    assert ranges(hub) == [None, "bytes=1000-"]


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


def test_a_mirror_that_cannot_list_a_commit(fetch, hub):
    hub.faults[f"/tree/{hub.refs['main']}?recursive"] = [instead(404)]
    assert fetch().files() == SINGLE
    assert any("/tree/main" in request.target for request in hub.requests)


def test_a_branch_that_moves_while_it_is_listed(fetch, hub, tmp_path):
    def move(answer):
        hub.publish(SINGLE | {"config.json": b"{}"})
        return replace(answer, status=404, body=b"")

    hub.faults["/tree/"] = [move]
    fetch().assert_fails(ENETWORK, "revision 'main' changed while its files were listed; run again")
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
