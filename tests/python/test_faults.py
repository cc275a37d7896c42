"""Whatever the system fails at, a command gives a clean run's bytes or a clear error, and neither leaks nor crashes."""

import os
import random
import resource
import shutil
from pathlib import Path

import pytest

from fault_commands import RESUMED, make_commands
from injection import Site, novel, prepare, sweep

CI_SHARE = 0.04


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return tmp_path_factory.mktemp("inputs")


@pytest.fixture(scope="module")
def commands(inputs, sanitized_quern, sanitized_dir, tmp_path_factory):
    program = sanitized_dir / "tests/faults/faulty_quern"
    return prepare(program, tmp_path_factory.mktemp("runs"), make_commands(inputs, sanitized_quern), RESUMED)


def assert_no_flaws(reports, least):
    reports = list(reports)
    flaws = [report for report in reports if report]
    assert not flaws, f"{len(flaws)} of {len(reports)} faults:\n" + "\n".join(flaws)
    assert len(reports) >= least
    print(len(reports), "faults")


def test_the_injector_sees_each_kind_of_call(commands):
    sites = [site for command in commands.values() for site in command.clean.sites]
    calls = "open opendir readdir stat fstat read pread pwrite fallocate fsync close mkdir rename renameat2 remove"
    assert {site.function for site in sites} >= {"malloc", "calloc", "realloc", "aligned_alloc", *calls.split()}
    callers = " ".join({site.stack[0] for site in sites})
    assert [name for name in ("json-c", "yaml", "pcre2", "zstd", "libz.", "png", "jpeg") if name not in callers] == []


@pytest.mark.parametrize(("action", "share"), [("once", CI_SHARE), ("lasting", CI_SHARE / 2)])
def test_a_share_of_the_calls_fails(action, share, commands):
    rng = random.Random(action)
    assert_no_flaws(sweep(commands, Site.places, action, lambda _: rng.random() < share), 500 * share)


@pytest.mark.long
@pytest.mark.parametrize(("action", "features"), [("once", Site.places_with_callers), ("lasting", Site.places)])
def test_every_call_fails(action, features, commands):
    assert_no_flaws(sweep(commands, features, action), 1000)


@pytest.mark.parametrize("name", ["AWQ", "tokenize Parquet", "Qwen's tower"])
def test_short_and_interrupted_reads_and_writes_go_on(name, commands):
    commands[name].reset()
    outcome = commands[name].run("choppy 0")
    assert (outcome.status, commands[name].flaw(outcome, "")) == (0, None), outcome.stderr


def fill_disk(command, count):
    """Reports on disks that take parts of what the command writes, from nothing up."""
    total = sum(map(len, command.files.values()))
    for room in range(0, total, total // count):
        command.reset()
        outcome = command.run(f"room {room}")
        flaw = command.flaw(outcome, "No space left on device; free some") if outcome.status else "success"
        yield command.report(flaw, outcome, f"with room for {room} bytes")


@pytest.mark.parametrize(("name", "count"), [("AWQ", 6), pytest.param("replacing", 100, marks=pytest.mark.long)])
def test_the_disk_fills(name, count, commands):
    assert_no_flaws(fill_disk(commands[name], count), count)


@pytest.mark.parametrize("share", [0.05, 0.99])
def test_a_limit_on_file_size_is_an_error_and_no_signal(share, commands):
    command = commands["without data"]
    limit = int(share * len(command.files["model.safetensors"]))
    command.reset()
    outcome = command.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert (outcome.status, command.flaw(outcome, "File too large")) == (1, None), outcome.stderr


@pytest.mark.parametrize("name", ["without data", "plan", "eval", "inspect", "tokenize"])
def test_standard_output_is_full_or_closed(name, commands):
    command = commands[name]
    with Path("/dev/full").open("wb") as full:
        for options, cause in [({"stdout": full}, "No space left"), ({"preexec_fn": lambda: os.close(1)}, "Bad file")]:
            command.reset()
            outcome = command.run(**options)
            assert (outcome.status, command.flaw(outcome, f"standard output: {cause}")) == (1, None), outcome.stderr


def test_no_file_takes_the_place_of_a_closed_standard_stream(commands):
    command = commands["AWQ"]
    site = next(site for site in command.clean.sites if site.function == "pwrite")
    command.reset()
    streams = []
    outcome = command.run(
        f"pause {site.number}",
        lambda pid: streams.extend(str(Path(f"/proc/{pid}/fd/{fd}").readlink()) for fd in (0, 2)),
        preexec_fn=lambda: (os.close(0), os.close(2)),
    )
    assert (outcome.status, command.flaw(outcome, ""), streams) == (0, None, ["/dev/null"] * 2)


def shrink(path):
    os.truncate(path, path.stat().st_size // 2)


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"  ")


def replace(path):
    other = Path(shutil.copy(path, f"{path}.new"))
    overwrite(other)
    other.replace(path)


def change_sources(commands, inputs, change, wanted):
    """Changes a file just before a read of it, for reads from each place, and reports on the outcomes."""
    known = set()
    for name, command in commands.items():
        reads = [site for site in command.clean.sites if "read" in site.function and site.file.startswith(str(inputs))]
        for site in filter(wanted, novel(reads, Site.places, known)):
            path = Path(site.file)
            # One that was replaced stays whole for those who have it open, so only a run that reads on must notice.
            if change is replace and not (command.files and path.suffix == ".safetensors"):
                continue
            content, before = path.read_bytes(), path.stat()
            command.reset()
            outcome = command.run(f"pause {site.number}", lambda _, path=path: change(path))
            path.write_bytes(content)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            cause = f"{path.name}: the file {'shrank' if change is shrink else 'changed'} while in use"
            flaw = command.flaw(outcome, cause) if outcome.status else "success"
            yield command.report(flaw, outcome, f"in {name}, when {path.name} changed", site)


@pytest.mark.parametrize("change", [shrink, overwrite, replace])
@pytest.mark.parametrize("share", [0.12, pytest.param(1, marks=pytest.mark.long)])
def test_a_source_changes_under_the_run(change, share, commands, inputs):
    rng = random.Random(change.__name__)
    if change is replace:  # or the commands that write nothing would use up the places
        commands = {name: command for name, command in commands.items() if command.files}
    assert_no_flaws(change_sources(commands, inputs, change, lambda _: rng.random() < share), 1)
