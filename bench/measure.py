"""Runs a program that prints JSON or nothing, and measures it."""

import json
import os
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turns import Turns

TURN_SECONDS = 2

Json = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    """Where a case runs, and with what."""

    folder: Path
    program: Path
    threads: int
    tools: list[str]
    texts: Path | None


@dataclass(frozen=True)
class Measured:
    report: Json
    wall_seconds: float
    peak_mib: float


def settle(model: Path) -> None:
    """Give every run the same start: the model in the page cache, and nothing of an earlier run left to write."""
    os.sync()
    for weights in model.glob("*.safetensors"):
        with weights.open("rb") as file:
            while file.read(1 << 24):
                pass


def with_threads(threads: int) -> dict[str, str]:
    return os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))


def output_of(process: "subprocess.Popen[str]", turns: Turns | None) -> str:
    while turns:
        try:
            return process.communicate(timeout=TURN_SECONDS)[0]
        except subprocess.TimeoutExpired:
            turns.take(process.pid)
    return process.communicate()[0]


def measure(*command: object, threads: int, stderr: int | None = None, turns: Turns | None = None) -> Measured:
    """A child's ru_maxrss starts from its parent's, so the small GNU time is the parent rather than Python."""
    words, clock = [str(word) for word in command], turns.clock if turns else time.monotonic
    with tempfile.TemporaryDirectory() as folder:
        peak_kib = Path(folder) / "peak"
        timed = ["time", "--format=%M", f"--output={peak_kib}", *words]
        start = clock()
        with subprocess.Popen(
            timed, stdout=subprocess.PIPE, stderr=stderr, text=True, env=with_threads(threads)
        ) as run:
            output = output_of(run, turns)
        seconds = clock() - start
        if run.returncode:
            raise SystemExit(f"{shlex.join(words)} exited with {run.returncode}\n{output}")
        report = output[output.rfind("\n{") + 1 :]  # llm-compressor's log comes before it
        return Measured(json.loads(report or "{}"), seconds, int(peak_kib.read_text()) / 1024)
