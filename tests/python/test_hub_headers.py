"""Listing a hub model's tensors from headers alone, and fetching the weights afterwards."""

from pathlib import Path

import pytest

from hub_common import (
    AT_ONCE,
    ECANCELLED,
    EINPUT,
    EINTERNAL,
    ENETWORK,
    INDEX,
    REPO,
    SHARDS,
    SINGLE,
    SMALL,
    TOKEN,
    WEIGHTS,
    index_of,
    safetensors,
    tokens,
)
from stand_in_hub import altered, instead

pytest_plugins = ["hub_fixtures"]

PLAN, ALL = "config,headers", "headers,weights,read"
GUESS = 65536
FIRST = f"bytes=0-{GUESS - 1}"
CONFIG = {"config.json": SMALL["config.json"]}
SHARDED = {**SMALL, **SHARDS, **index_of(*SHARDS)}
LISTED = {"t0": (300_000 - 256, 300_000)}
LAST_BYTES = {"t0": SHARDS["a.safetensors"][-1], "t1": SHARDS["parts/b.safetensors"][-1]}


def test_a_plan_costs_the_config_and_one_range(fetch, hub, cache):
    outcome = fetch(step=PLAN)
    assert (outcome.files(), outcome.tensors) == (CONFIG, LISTED)
    assert (hub.downloads(), hub.previews()) == (["config.json"], [("model.safetensors", FIRST)])
    assert GUESS < sum(hub.sent) < GUESS + 4000  # the rest is the listing
    assert [blob.read_bytes() for blob in (cache / REPO / "blobs").iterdir()] == [CONFIG["config.json"]]


def test_only_absent_shards_are_previewed_and_fetched(fetch, hub):
    hub.publish(SHARDED)
    outcome = fetch(step=PLAN)
    assert outcome.files().keys() == {"config.json", INDEX}
    assert outcome.tensors == {"t0": (1000, 1256), "t1": (200_000, 200_256)}
    assert hub.previews() == [("a.safetensors", "bytes=0-1255"), ("parts/b.safetensors", FIRST)]
    reports = [(done, total) for task, done, total in outcome.progress if task == "downloading headers"]
    assert reports == sorted(reports)
    assert {total for _, total in reports} == {reports[-1][0]} == {1256 + GUESS}

    assert fetch(step=ALL).last_bytes == LAST_BYTES
    hub.requests.clear()
    assert fetch(step="headers,read").last_bytes == LAST_BYTES
    assert not hub.file_requests()
    Path(outcome.text, "a.safetensors").resolve().unlink()
    assert fetch(step=ALL).last_bytes == LAST_BYTES
    assert [path for path, _ in hub.file_requests()] == ["a.safetensors"] * 2


def test_a_tensor_cannot_be_read_before_it_is_fetched(fetch):
    fetch(step="headers,read").assert_fails(EINTERNAL, "model.safetensors: read before it was downloaded")


def test_a_folder_is_read_in_place(fetch, hub, tmp_path):
    for name, content in SHARDED.items():
        (tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "model" / name).write_bytes(content)
    assert fetch("model", "config,headers,read").last_bytes == fetch("model", ALL).last_bytes == LAST_BYTES
    assert not hub.requests


@pytest.mark.parametrize("honours_range", [True, False])
@pytest.mark.parametrize(
    ("size", "more"), [(GUESS, []), (GUESS + 1, ["bytes=65536-65536"]), (500_000, ["bytes=65536-499999"])]
)
def test_a_header_past_the_guess_takes_a_second_range(fetch, hub, honours_range, size, more):
    hub.publish({**SMALL, "model.safetensors": safetensors({"t0": 1000}, size)})
    hub.honours_range = honours_range
    assert fetch(step=PLAN).tensors == {"t0": (1000, size + 1000)}
    assert [asked for _, asked in hub.previews()] == [FIRST, *more]


def test_a_server_that_ignores_range_is_cut_off(fetch, hub):
    size = 64 << 20
    hub.publish({**SMALL, "model.safetensors": safetensors({"t0": size})})
    hub.honours_range = False
    outcome = fetch(step=PLAN)
    assert (outcome.files(), outcome.tensors) == (CONFIG, {"t0": (size, size + 256)})
    assert len(hub.previews()) == 1
    assert sum(hub.sent) < size // 4  # the sockets' buffers take a few MiB that nobody reads


def test_a_header_survives_faults_and_redirects(fetch, hub, other):
    hub.partner = other
    other.header_faults = [altered(cut=100), instead(503, AT_ONCE), instead(416)]
    assert fetch(step=PLAN, HF_TOKEN=TOKEN).tensors == LISTED
    assert [asked for _, asked in other.previews()] == [FIRST, "bytes=100-65535", "bytes=100-65535", FIRST]
    assert tokens(other) == {None}


def test_waiting_for_a_header_can_be_cancelled(fetch, hub):
    hub.header_faults = [altered(cut=10, stall=True)]
    outcome = fetch(step=PLAN, cancel_after=1, HF_HUB_DOWNLOAD_TIMEOUT="200")
    outcome.assert_fails(ECANCELLED, "stopped while downloading headers")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "not a safetensors file"),
        (b"short", "not a safetensors file"),
        (b"<html>" * 50_000, "not a safetensors file"),
        (WEIGHTS[:100], "truncated within its header"),
        (WEIGHTS[:-1], "truncated: it has 299999 bytes"),
        (WEIGHTS + b"x", "too long"),
        (WEIGHTS.replace(b"{", b"?", 1), "header is damaged"),
        (safetensors({"t0": 8}, dtype="F32"), "do not fit the shape"),
    ],
    ids=["empty", "short", "page", "cut in header", "cut in data", "too long", "not JSON", "wrong shape"],
)
def test_a_bad_shard_is_refused_before_it_is_downloaded(fetch, hub, content, words):
    hub.publish({**SMALL, "model.safetensors": content})
    fetch().assert_fails(EINPUT, "model.safetensors", words)
    assert "model.safetensors" not in hub.downloads()


def test_the_index_is_checked_against_the_headers(fetch, hub):
    hub.publish({**SHARDED, "a.safetensors": safetensors({"stray": 8})})
    fetch(step=PLAN).assert_fails(EINPUT, "a.safetensors: tensor t0 is missing")


@pytest.mark.parametrize(
    "shown",
    [
        safetensors({"a": 50, "c": 50}),
        safetensors({"a": 40, "b": 60}),
        safetensors({"b": 50, "a": 50}),
        safetensors({"a": 50, "b": 50}, dtype="I8"),
        safetensors({"a": 50, "b": 50, "empty": 0}),
    ],
    ids=["name", "shape", "place", "dtype", "count"],
)
def test_the_file_must_have_the_header_that_was_shown(fetch, hub, shown):
    real = safetensors({"a": 50, "b": 50})
    hub.publish({**SMALL, "model.safetensors": real})
    hub.header_faults = [altered(body=shown)]
    fetch(step=ALL).assert_fails(ENETWORK, "model.safetensors: its header is not the one that came first")
    assert fetch(step=ALL).last_bytes == {"a": real[-51], "b": real[-1]}


def test_headers_behind_a_gate(fetch, hub):
    fetch(step="config")
    hub.header_faults = [instead(403)]
    fetch(step=PLAN).assert_fails(EINPUT, "the model is gated")
    hub.gate = TOKEN
    fetch(step=PLAN).assert_fails(EINPUT, "the model is gated", "set HF_TOKEN")
    assert fetch(step=PLAN, HF_TOKEN=TOKEN).tensors == LISTED


def test_a_plan_without_the_hub_needs_the_weights_in_the_cache(fetch, dead_endpoint):
    fetch(step="headers")
    fetch(step=PLAN, HF_HUB_OFFLINE="1").assert_fails(EINPUT, "model.safetensors", "not in the cache", "HF_HUB_OFFLINE")
    fetch(step=PLAN, HF_ENDPOINT=dead_endpoint).assert_fails(ENETWORK, "model.safetensors", "cannot be reached")
    fetch()
    assert fetch(step=PLAN, HF_HUB_OFFLINE="1").tensors == LISTED


def test_a_plan_neither_passes_for_a_cached_model_nor_hides_one(fetch, hub):
    fetch(step=PLAN)
    fetch(step="open", HF_HUB_OFFLINE="1").assert_fails(EINPUT, "not in the cache")
    assert fetch(step="config,headers,weights").files() == SINGLE
    hub.publish(SHARDED)
    assert fetch(step=PLAN).tensors.keys() == {"t0", "t1"}
    assert fetch(HF_HUB_OFFLINE="1").files() == SINGLE
