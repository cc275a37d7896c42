"""A run that is killed or stopped goes on from its last finished layer, to the bytes of one that was not."""

import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest
import xxhash

from common import (
    assert_same_tensors,
    changed_copy,
    quantization,
    random_rows,
    read_tensors,
    usual_and_long,
    weights,
    write_recipe,
    write_rows,
)
from jobs import AWQ, JOBS, assert_same_files, files_of
from places import ROOT
from strangers import make_stranger


class Run:
    """A command, with the files and the calls of its unbroken run."""

    def __init__(self, quern, build_dir, words, folder):
        self.quern, self.words, self.program = quern, words, build_dir / "quern"
        self.shim = {"LD_PRELOAD": build_dir / "tests/c/libshim_sudden_death.so"}
        self.place = folder / "place"
        self.output, self.work = self.place / "out", self.place / "out.partial"
        self.finish(env=self.shim | {"CALL_LOG": folder / "calls"})
        self.want = files_of(self.output)
        self.calls = [line.split(" ", 1) for line in (folder / "calls").read_text().splitlines()]
        self.saves = self.calls.count(["rename", str(self.work / "record")])
        shutil.rmtree(self.place)

    def finish(self, *more, quern=None, **options):
        return (quern or self.quern)(*self.words, "-o", self.output, "--json", *more, **options)

    def kill(self, count, call=None, number=signal.SIGKILL, more=()):
        """The call `rename` is what makes a save count."""
        env = self.shim | {"DIE_AFTER": count, "DIE_AT": call, "DIE_OF": int(number)}
        return self.finish(*more, status=-number, env=env)

    def assert_whole_and_alone(self):
        assert_same_files(self.output, self.want)
        assert [path.name for path in self.place.iterdir()] == ["out"]
        shutil.rmtree(self.place)

    def assert_nothing_passes_for_a_checkpoint(self):
        for config in self.place.rglob("config.json"):
            if config.read_bytes() == self.want["config.json"]:
                assert_same_files(config.parent, self.want)
            else:
                with pytest.raises(json.JSONDecodeError):
                    json.loads(config.read_bytes())

    def recover(self):
        """Gives the layers that were kept, or None if the run had delivered its checkpoint."""
        self.assert_nothing_passes_for_a_checkpoint()
        if self.output.exists():
            assert "exists and is a checkpoint" in self.finish(status=1).stderr
            self.assert_whole_and_alone()
            return None
        kept = json.loads(self.finish().stdout)["resumed_layers"]
        self.assert_whole_and_alone()
        return kept


@pytest.fixture
def start(twin, quern, build_dir, tmp_path):
    def call(job, scale=1):
        words = JOBS[job].command(twin, tmp_path, scale) if isinstance(job, str) else job
        return Run(quern, build_dir, words, tmp_path)

    return call


@pytest.mark.parametrize("job", JOBS)
def test_killed_after_every_layer(job, start):
    run = start(job)
    for save in range(run.saves):
        done = run.kill(1, "rename")
        assert ("going on from" in done.stderr) == (save > 0)
        assert "damaged" not in done.stderr
        run.assert_nothing_passes_for_a_checkpoint()
    assert json.loads(run.finish().stdout)["resumed_layers"] >= 3
    run.assert_whole_and_alone()


@pytest.mark.parametrize("job", usual_and_long(["experts", "mix with pictures"], JOBS))
def test_the_sanitizers_find_nothing_in_a_resumed_run(job, start, sanitized_quern):
    run = start(job)
    run.kill(run.saves // 3 + 1, "rename")
    assert json.loads(run.finish(quern=sanitized_quern).stdout)["resumed_layers"] > 0


def test_an_unknown_architecture_resumes_by_its_numbered_layers(start, tmp_path):
    run = start(["quantize", make_stranger(tmp_path / "model", "phi3"), "--scheme", "FP8_DYNAMIC"])
    run.kill(1, "rename")
    assert run.recover() == 1


@pytest.mark.parametrize("job", ["dense", "experts"])
def test_killed_after_50_random_calls(job, start):
    run = start(job)
    kept = set()
    for count in random.Random(0).sample(range(1, len(run.calls) + 1), 50):
        run.kill(count)
        kept.add(run.recover())
    assert kept >= {0, 1, 2}


@pytest.mark.long
@pytest.mark.parametrize("job", ["dense", "experts", "no data"])
def test_killed_at_50_random_times(job, start):
    run, rng, kept = start(job, scale=16), random.Random(0), []
    seconds = json.loads(run.finish().stdout)["seconds"]
    run.assert_whole_and_alone()
    while len(kept) < 50:
        with subprocess.Popen([run.program, *map(str, run.words), "-o", run.output]) as process:
            time.sleep(rng.uniform(0, seconds))
            process.kill()
        layers = run.recover()
        kept += [layers] if process.returncode == -signal.SIGKILL else []
    assert len(set(kept)) > 2


def test_a_save_counts_only_once_it_is_on_disk(start):
    """A power cut may lose any write that no fsync has followed."""
    run, unsynced, saved = start("dense"), set(), set()
    for call, path in run.calls:
        if call == "pwrite":
            unsynced.add(path)
            saved |= unsynced if "states-" in path else {path} if "record" in path else set()
        if call == "fsync":
            unsynced.discard(path)
            saved.discard(path)
        if call == "rename":
            assert not (saved if path.endswith("record") else unsynced)
    names = [(call, Path(path).name) for call, path in run.calls if call != "pwrite" or "states-" in path]
    slots = [name for call, name in names if call == "fsync" and "states-" in name]
    assert slots == ["states-1", "states-0", "states-1"]
    for at in (i for i, event in enumerate(names) if event == ("rename", "record")):
        later = [event for event in names[at + 1 :] if event[0] in ("pwrite", "fsync", "unlink")]
        assert later[0] == ("fsync", "out.partial")  # before the other slot is touched


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_says_how_to_go_on(number, start):
    run = start("dense", scale=8)
    message = run.kill(1, "rename", number).stderr
    found = re.search(rf"stopped while .*; to go on from the (\d) layers? saved in {run.work}, run the same", message)
    assert found, message
    assert run.recover() == int(found[1])


def test_a_stopped_evaluation_loses_no_layer_and_leaves_no_config(start):
    run = start("evaluated")
    run.kill(run.calls.index(["fsync", str(run.work / "checkpoint/config.json")]) + 1, number=signal.SIGTERM)
    assert list(run.place.rglob("config.json")) == []
    assert run.recover() == 3


def test_a_checkpoint_has_no_config_while_it_is_judged(start):
    run = start("evaluated")
    config = str(run.work / "checkpoint/config.json")
    written = run.calls.index(["fsync", config])
    assert run.calls[written + 1] == ["unlink", config]
    run.kill(written + 2)
    assert list(run.place.rglob("config.json")) == []
    assert run.recover() == 3


def test_killed_at_each_step_of_the_delivery(start):
    run = start("dense")
    delivery = run.calls.index(["rename", str(run.output)]) + 1
    for count in range(delivery - 2, len(run.calls) + 1):
        run.kill(count)
        assert run.recover() == (3 if count < delivery else None)


def test_a_source_within_the_unfinished_work_is_spared(start, twin, sanitized_quern):
    run = start("dense")
    run.kill(1, "rename")
    model = shutil.copytree(twin("llama"), run.work / "checkpoint/model")
    done = sanitized_quern("quantize", model, *AWQ, "-o", run.output, "--force", status=1)
    assert "would replace the source model" in done.stderr
    assert_same_files(model, files_of(twin("llama")))


def nudge(tensors):
    tensors["model.layers.2.mlp.up_proj.weight"][77, 5] += 0.5


CHANGES = {
    "--samples (was 256, is 2)": lambda model, folder: ["--samples", 2],
    "--seed (was 0, is 1)": lambda model, folder: ["--seed", 1],
    "--refine (was off, is on)": lambda model, folder: ["--refine"],
    "--engine (was vllm, is transformers)": lambda model, folder: ["--engine", "transformers"],
    "the calibration data": lambda model, folder: write_rows(folder, random_rows(64, 63)) and [],
    "the recipe": lambda model, folder: write_recipe(folder, AWQModifier=quantization(weights(8))) and [],
    "the model's config.json": lambda model, folder: replace(model, folder, rms_norm_eps=1e-3),
    "the model's weights": lambda model, folder: replace(model, folder, nudge),
}


def replace(model, folder, change=None, **config):
    """The files keep their dates."""
    changed = changed_copy(model, folder / "changed", change, **config)
    name = "model.safetensors" if change else "config.json"
    shutil.copystat(model / name, changed / name)
    (changed / name).replace(model / name)
    return []


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_named_and_never_mixed_in(change, start, twin, quern, sanitized_quern, tmp_path):
    model = shutil.copytree(twin("llama"), tmp_path / "model")
    recipe, data = write_recipe(tmp_path, AWQModifier=quantization()), write_rows(tmp_path, random_rows(64, 64))
    run = start(["quantize", model, "--recipe", recipe, "--data", data])
    run.kill(2, "rename")
    kept = (run.work / "record").read_bytes()
    more = CHANGES[change](model, tmp_path)
    message = run.finish(*more, quern=sanitized_quern, status=1).stderr
    assert f"differs from this one in {change};" in message
    assert "--force" in message
    assert (run.work / "record").read_bytes() == kept
    done = run.finish(*more, "--force")
    assert change in done.stderr
    assert json.loads(done.stdout)["resumed_layers"] == 0
    quern(*run.words, *more, "-o", tmp_path / "fresh")
    run.want = files_of(tmp_path / "fresh")
    run.assert_whole_and_alone()


def test_without_data_a_model_is_known_by_its_dates_and_first_bytes(start, twin, tmp_path):
    model = shutil.copytree(twin("llama"), tmp_path / "model")
    run = start(["quantize", model, "--scheme", "FP8_DYNAMIC"])
    run.kill(2, "rename")
    os.utime(model / "model.safetensors", (0, 0))
    assert "have other dates" in run.kill(1, "rename").stderr
    assert run.recover() == 1
    run.kill(2, "rename")
    replace(model, tmp_path, lambda tensors: tensors["model.layers.2.mlp.up_proj.weight"].neg_())
    assert "differs from this one in the first bytes of the model's weights;" in run.finish(status=1).stderr


def test_force_drops_nothing_for_a_run_that_is_refused(start):
    run = start("dense")
    run.kill(2, "rename")
    assert "too little" in run.finish("--seed", 1, "--memory", "5M", "--force", status=1).stderr
    assert run.recover() == 2


def test_what_does_not_bear_on_the_work_may_change(start, twin, tmp_path):
    model = shutil.copytree(twin("llama"), tmp_path / "model")
    data = write_rows(tmp_path, random_rows(64, 64))
    run = start(["quantize", model, *AWQ, "--data", data, "--threads", 2])
    run.kill(1, "rename")
    assert "absent" in run.finish("--data", tmp_path / "absent", status=1).stderr
    os.utime(model / "model.safetensors", (0, 0))
    run.kill(1, "rename", more=["--force", "--memory", "1G", "--no-sync"])
    done = run.finish("--threads", 1, "--max-kl", 9, "--eval-samples", 1)
    assert json.loads(done.stdout)["resumed_layers"] == 2
    assert re.search("began on CPU, 2 threads.* on CPU, 1 thread.* other bytes", done.stderr)


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def flip_a_written_tensor(path):
    data = path.read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + length])
    flip(path, 8 + length + header["model.layers.0.mlp.up_proj.weight_packed"]["data_offsets"][0])


DAMAGE = {
    "a bit of the record": lambda work: flip(work / "record", 100),
    "an empty record": lambda work: (work / "record").write_bytes(b""),
    "a bit of the states": lambda work: flip(work / "states-0", -1),
    "short states": lambda work: os.truncate(work / "states-0", 4096),
    "no states": lambda work: (work / "states-0").unlink(),
    "a bit of a tensor": lambda work: flip_a_written_tensor(work / "checkpoint/model.safetensors"),
    "no tensors": lambda work: shutil.rmtree(work / "checkpoint"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_work_is_done_again(damage, start):
    run = start("dense")
    run.kill(2, "rename")
    DAMAGE[damage](run.work)
    done = run.finish()
    assert "damaged" in done.stderr
    assert json.loads(done.stdout)["resumed_layers"] == 0
    run.assert_whole_and_alone()


def test_two_runs_cannot_share_an_output(start, sanitized_quern):
    run = start("dense")
    env = {key: str(value) for key, value in run.shim.items()}
    env |= {"DIE_AFTER": "1", "DIE_AT": "rename", "DIE_OF": str(int(signal.SIGSTOP))}
    with subprocess.Popen([run.program, *map(str, run.words), "-o", run.output], env=os.environ | env) as first:
        try:
            os.waitpid(first.pid, os.WUNTRACED)
            assert "another run is writing this" in run.finish("--force", quern=sanitized_quern, status=1).stderr
        finally:
            first.send_signal(signal.SIGCONT)
    assert first.returncode == 0
    run.assert_whole_and_alone()


def test_a_folder_of_the_same_name_is_left_alone(twin, sanitized_quern, tmp_path):
    (tmp_path / "out.partial/checkpoint").mkdir(parents=True)
    (tmp_path / "out.partial/checkpoint/mine").write_text("mine")
    done = sanitized_quern("quantize", twin("llama"), *AWQ, "-o", tmp_path / "out", "--force", status=1)
    assert "move it" in done.stderr
    assert files_of(tmp_path) == {"out.partial/checkpoint/mine": b"mine"}


def test_an_old_checkpoint_stays_until_the_resumed_run_replaces_it(start, quern):
    run = start("dense")
    quern(*run.words[:2], "--scheme", "FP8_DYNAMIC", "-o", run.output)
    old = files_of(run.output)
    run.kill(2, "rename", more=["--force"])
    assert_same_files(run.output, old)
    assert "--force, which also goes on with the unfinished run" in run.finish(status=1).stderr
    assert json.loads(run.finish("--force").stdout)["resumed_layers"] == 2
    run.assert_whole_and_alone()


def stored_run(folder, name):
    """A copy of what a release left when it was killed after its first layer, and the command that it ran."""
    shutil.copytree(ROOT / "tests/stored" / name, folder, dirs_exist_ok=True)
    return ["quantize", folder / "model", "--recipe", folder / "recipe.yaml", "--data", folder / "rows.jsonl"]


def test_a_run_stored_in_format_1_goes_on(sanitized_quern, tmp_path):
    words = stored_run(tmp_path, "resume-1")
    stored = read_tensors(tmp_path / "out.partial/checkpoint")
    stored = {name: tensor.clone() for name, tensor in stored.items() if ".layers.0." in name}
    kl, reports = [], []
    for name, layers in ("out", 1), ("fresh", 0):
        done = sanitized_quern(*words, "-o", tmp_path / name, "--eval", tmp_path / "rows.jsonl", "--json")
        assert json.loads(done.stdout)["resumed_layers"] == layers
        kl.append(json.loads(done.stdout)["evaluation"]["kl"])
        reports.append(json.loads((tmp_path / name / "quern_report.json").read_text()))
    assert_same_tensors(
        {name: tensor for name, tensor in read_tensors(tmp_path / "out").items() if name in stored}, stored
    )
    assert kl[0] == pytest.approx(kl[1], rel=0.2)
    assert [reports[0][key] == reports[1][key] for key in ("fallbacks", "warnings")] == [True, True]
    assert len(reports[0]["experts"]) == len(reports[1]["experts"]) == 2


def test_a_record_of_a_later_release_is_left_to_it(sanitized_quern, tmp_path):
    words, record = [*stored_run(tmp_path, "resume-1"), "-o", tmp_path / "out"], tmp_path / "out.partial/record"
    later = b"quern-rs" + struct.pack("<Q", 2) + b"whatever follows"
    record.write_bytes(later + struct.pack("<Q", xxhash.xxh3_64_intdigest(later)))
    assert "in format 2; go on with that release" in sanitized_quern(*words, status=1).stderr
    assert record.read_bytes().startswith(later)
    assert "starts from the beginning" in sanitized_quern(*words, "--force").stderr
