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


def measure(*command: object, threads: int, stderr: int | None = None) -> Measured:
    """A child's ru_maxrss starts from its parent's, so the small GNU time is the parent rather than Python."""
    words = [str(word) for word in command]
    pools = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    with tempfile.TemporaryDirectory() as folder:
        peak_kib = Path(folder) / "peak"
        timed = ["time", "--format=%M", f"--output={peak_kib}", *words]
        start = time.monotonic()
        done = subprocess.run(timed, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | pools)
        seconds = time.monotonic() - start
        if done.returncode:
            raise SystemExit(f"{shlex.join(words)} exited with {done.returncode}\n{done.stdout}")
        report = done.stdout[done.stdout.rfind("\n{") + 1 :]  # llm-compressor's log comes before it
        return Measured(json.loads(report or "{}"), seconds, int(peak_kib.read_text()) / 1024)
