"""--stream: the same bytes as from a download, each fetched about once, checked before use and kept nowhere."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from common import REPORTS, W4, read_tensors, usual_and_long
from hub_common import (
    EINPUT,
    EIO,
    ENETWORK,
    INDEX,
    LAYER_BYTES,
    LAYERS,
    LEAST_ROOM,
    OK,
    REPO,
    SHARDS,
    SMALL,
    STREAM,
    files_of,
    flipped,
    index_of,
    safetensors,
    started,
    wait_until,
)
from stand_in_hub import NAME, altered

pytest_plugins = ["hub_fixtures"]

DATA = LAYERS[2048:]
SHARD_BYTES = 400_000


@pytest.fixture
def probe_dir(sanitized_dir):
    return sanitized_dir


@pytest.fixture
def stream(fetch, hub, tmp_path):
    """stream() gives the outcome, and the bytes that were read. The one shard is four times the least room."""
    hub.publish({**SMALL, "model.safetensors": LAYERS})

    def run(**variables):
        copy = tmp_path / "copy"
        copy.unlink(missing_ok=True)
        outcome = fetch(step=STREAM, **LEAST_ROOM | variables)
        return outcome, copy.read_bytes() if copy.exists() else b""

    return run


def streamed_bytes(hub):
    """Counts the bytes of shards that the hub hands out from now on, but for the first look at their headers."""
    sizes, seen = [], set()

    def count(request, answer):
        if request.target.endswith(".safetensors") and request.target in seen:
            sizes.append(len(answer.body))
        seen.add(request.target)
        return answer

    hub.meddle = count
    return sizes


def test_a_shard_larger_than_the_room_comes_at_most_twice(stream, hub, cache):
    sizes = streamed_bytes(hub)
    outcome, read = stream()
    assert (outcome.files(), read) == (SMALL, DATA)
    assert sizes[0] == len(LAYERS) < sum(sizes) <= 2 * len(LAYERS)
    assert len(sizes) <= 2 + len(DATA) // LAYER_BYTES  # the whole, the header, and one for each layer
    assert len(list((cache / REPO / "blobs").iterdir())) == len(SMALL)


def test_a_shard_that_fits_comes_once(stream, hub):
    sizes = streamed_bytes(hub)
    outcome, read = stream(QUERN_STREAM_SPARE="1")
    assert (read, sizes) == (DATA, [len(LAYERS)])
    assert outcome.progress[-1] == ("downloading weights", len(LAYERS), len(LAYERS))


def test_a_server_that_ignores_range_is_streamed_from_too(stream, hub):
    hub.honours_range = False
    assert stream()[1] == DATA


def test_a_shard_outside_lfs_has_the_hash_of_git(stream, monkeypatch):
    monkeypatch.setattr("stand_in_hub.is_lfs", lambda _: False)
    assert stream()[1] == DATA


@pytest.mark.parametrize("at", [3000, -1])
def test_nothing_is_read_of_a_shard_with_one_wrong_bit(stream, hub, at):
    hub.faults["/model.safetensors"] = [altered(body=flipped(LAYERS, at))] * 3
    outcome, read = stream()
    outcome.assert_fails(ENETWORK, "acme/tiny/model.safetensors", "hash")
    assert read == b""
    assert stream()[1] == DATA  # one bad answer is left, and is outlasted


@pytest.mark.parametrize(("bad_answers", "status"), [(1, OK), (2, ENETWORK)])
def test_a_part_that_changed_since_the_first_download_is_not_read(stream, hub, bad_answers, status):
    hub.header_faults = [altered()] * 5 + [lambda a: replace(a, body=flipped(a.body, -1))] * bad_answers
    outcome, read = stream()
    assert outcome.status == status
    assert read == DATA if status == OK else 0 < len(read) < len(DATA) and DATA.startswith(read)


@pytest.mark.parametrize("shown", [safetensors({"b": 50, "a": 50}), safetensors({"a": 0}, header_size=356)])
def test_a_false_header_is_found_out(stream, hub, shown):
    hub.publish({**SMALL, "model.safetensors": safetensors({"a": 50, "b": 50})})
    hub.header_faults = [altered(body=shown)]
    outcome, read = stream()
    outcome.assert_fails(ENETWORK, "its header is not the one that came first")
    assert read == b""


def test_cached_shards_are_used_and_untouched_ones_stay_away(fetch, hub):
    hub.publish({**SMALL, **SHARDS, **index_of("a.safetensors")})
    assert fetch().status == OK
    hub.publish({**SMALL, **SHARDS, **index_of(*SHARDS)})  # another commit, with the same first shard
    hub.requests.clear()
    assert fetch(step="headers,stream,weights").status == OK
    assert not set(hub.downloads()) & set(SHARDS)
    assert fetch(step="headers,stream,weights,read").last_bytes == {
        f"t{i}": s[-1] for i, s in enumerate(SHARDS.values())
    }
    assert [name for name in hub.downloads() if name in SHARDS] == ["parts/b.safetensors"]


def list_as_huge(hub, tensors: int):
    """Has the hub claim a shard of four pebibytes, of which only the header exists."""
    each = 2**52 // tensors
    header = {
        f"layers.{i}.w": {"dtype": "U8", "shape": [each], "data_offsets": [i * each, (i + 1) * each]}
        for i in range(tensors)
    }
    text = json.dumps(header).encode().ljust(65536 - 8)
    hub.publish({**SMALL, "model.safetensors": len(text).to_bytes(8, "little") + text})
    enlarge = lambda body: body.replace(b'"size": 65536', b'"size": %d' % (2**52 + 65536))  # noqa: E731
    hub.meddle = lambda request, answer: replace(answer, body=enlarge(answer.body))


def test_what_cannot_fit_is_refused_before_it_starts(fetch, hub):
    list_as_huge(hub, tensors=4)
    fetch().assert_fails(EIO, "its weights need", "--stream", "HF_HUB_CACHE")
    fetch(step=STREAM).assert_fails(EIO, "with --stream the run needs", "free some space")
    assert "model.safetensors" not in hub.downloads()
    fetch(QUERN_STREAM_SPARE="much").assert_fails(EINPUT, "QUERN_STREAM_SPARE: 'much' is not a number of MiB")


def publish_twin(hub, twin, family, **options):
    files = files_of(twin(family, **options))
    hub.publish(files)
    return [len(content) for name, content in files.items() if name.endswith(".safetensors")]


def weights_in(cache):
    return [*cache.rglob("*.safetensors"), *cache.rglob("*.incomplete"), *cache.glob(f"*/blobs/{'?' * 64}")]


def checkpoint_files(folder):
    return {name: content for name, content in files_of(folder).items() if name not in REPORTS}


RUNS = {
    "dense": ("llama", W4),
    "experts": ("qwen3_moe", W4),
    "no data": ("llama", ["--scheme", "FP8_DYNAMIC"]),
    "refined experts": ("qwen3_moe", [*W4, "--refine"]),
    "stacked experts": ("gemma4_moe", W4),
    "table for each layer": ("gemma4_e", W4),
    "tower": ("qwen3_5", W4),
}


@pytest.mark.parametrize("run", usual_and_long(["dense", "experts"], RUNS))
def test_the_same_checkpoint_for_about_one_download(quern, twin, hub, hub_env, cache, tmp_path, run):
    family, how = RUNS[run]
    shards = publish_twin(hub, twin, family, layers=12, shard_bytes=SHARD_BYTES)
    sizes = streamed_bytes(hub)
    room = {"QUERN_STREAM_SPARE": 3 * max(shards) / 2**20}
    quern("quantize", NAME, *how, "--threads", 2, "-o", tmp_path / "streamed", "--stream", env=hub_env | room)
    assert len(shards) > 6
    assert sum(shards) <= sum(sizes) <= 1.2 * sum(shards)
    assert not weights_in(cache)
    quern("quantize", NAME, *how, "--threads", 2, "-o", tmp_path / "downloaded", env=hub_env)
    assert checkpoint_files(tmp_path / "streamed") == checkpoint_files(tmp_path / "downloaded")


@pytest.mark.parametrize("family", usual_and_long(["qwen3_moe"], ["qwen3_moe", "gemma4_e", "llama"]))
def test_one_large_shard_in_the_least_room(quern, twin, hub, hub_env, tmp_path, family):
    (size,) = publish_twin(hub, twin, family, layers=12)
    sizes = streamed_bytes(hub)
    quern("quantize", NAME, *W4, "-o", tmp_path / "streamed", "--stream", env=hub_env | LEAST_ROOM)
    tables = sum(t.nbytes for name, t in read_tensors(twin(family, layers=12)).items() if "embed_tokens" in name)
    assert 1.5 * size < sum(sizes) < 2.15 * size + tables  # those are read at both ends of the run
    quern("quantize", twin(family, layers=12), *W4, "-o", tmp_path / "local", "--stream")  # where it changes nothing
    assert checkpoint_files(tmp_path / "streamed") == checkpoint_files(tmp_path / "local")


def test_plan_and_eval(quern, twin, hub, hub_env, cache, tmp_path):
    model, few = twin("llama"), ["--samples", 2, "--seq-len", 32, "--json"]
    quern("quantize", model, "--scheme", "W4A16", "--group-size", 32, *few, "-o", tmp_path / "out")
    hub.publish(files_of(model))
    hub.publish(files_of(tmp_path / "out"), "w4")
    assert json.loads(quern("plan", NAME, *W4, "--stream", "--json", env=hub_env).stdout)["quantized"]
    assert "model.safetensors" not in hub.downloads()
    streamed = quern("eval", NAME, f"{NAME}@w4", *few, "--stream", env=hub_env | LEAST_ROOM)
    assert streamed.stdout == quern("eval", model, tmp_path / "out", *few).stdout
    assert not weights_in(cache)


def test_wrong_bytes_leave_no_checkpoint(sanitized_quern, twin, hub, hub_env, tmp_path):
    publish_twin(hub, twin, "llama", layers=12)
    hub.header_faults = [altered()] * 6 + [lambda answer: replace(answer, body=flipped(answer.body, 0))] * 2
    how = ["--scheme", "FP8_DYNAMIC", "-o", tmp_path / "out", "--stream"]
    assert (
        "does not have the hash" in sanitized_quern("quantize", NAME, *how, status=1, env=hub_env | LEAST_ROOM).stderr
    )
    assert not list(tmp_path.glob("out*/**/config.json"))


def test_a_run_goes_on_after_wrong_bytes_and_fetches_only_what_is_left(quern, twin, hub, hub_env, tmp_path):
    model = twin("llama", layers=12, shard_bytes=SHARD_BYTES)
    hub.publish(files_of(model))
    shard_of = json.loads((model / INDEX).read_text())["weight_map"]
    early, late = (shard_of[f"model.layers.{i}.mlp.up_proj.weight"] for i in (4, 8))
    hub.faults[late] = [lambda answer: replace(answer, body=flipped(answer.body, -1))] * 2
    command = ["quantize", NAME, *W4, "--stream", "--json", "-o", tmp_path / "out"]
    assert f"{late}: what arrived does not have the hash" in quern(*command, status=1, env=hub_env).stderr
    assert early in hub.downloads()
    hub.requests.clear()
    quern(*command, env=hub_env)
    assert late in hub.downloads()
    assert early not in hub.downloads()
    quern("quantize", model, *W4, "-o", tmp_path / "local")
    assert checkpoint_files(tmp_path / "out") == checkpoint_files(tmp_path / "local")


def unnamed_files(process) -> dict[Path, int]:
    """The sizes of those that it has open, by folder."""
    links = [link for link in Path(f"/proc/{process.pid}/fd").iterdir() if int(link.name) > 2]
    return {link.readlink().parent: link.stat().st_size for link in links if str(link.readlink()).endswith("(deleted)")}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stalled_run_can_be_stopped_and_leaves_no_weights(build_dir, twin, hub, env, cache, tmp_path, stop):
    shards = publish_twin(hub, twin, "llama", layers=12, shard_bytes=SHARD_BYTES)
    stall = [altered(cut=1000, stall=True)]
    hub.faults[f"{len(shards) - 2:05}-of-"] = stall
    variables = env | LEAST_ROOM | {"HF_HUB_DOWNLOAD_TIMEOUT": "3600"}
    command = [build_dir / "quern", "quantize", NAME, *W4, "--threads", 2, "-o", tmp_path / "disk/out", "--stream"]
    with started(command, variables) as process:
        wait_until(lambda: not stall, process)
        assert 0 < unnamed_files(process)[tmp_path / "disk/out.partial"] < sum(shards) / 3
        os.kill(process.pid, stop)
        assert process.wait(timeout=120) == -stop
        assert ("stopped while downloading weights" in process.stderr.read()) == (stop == signal.SIGINT)
    assert all(path.name.startswith("out.partial") for path in tmp_path.glob("disk/*"))
    assert not weights_in(cache)
