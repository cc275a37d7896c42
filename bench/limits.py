"""What the machine can do at best, and how near each phase of a run comes to it."""

import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from measure import Json, measure
from places import ROOT

SGEMM_SIZE = 4096
CORE_TYPES = {"avx512f": "SkylakeX", "avx2": "Haswell"}


def sgemm_commands(program: Path) -> dict[str, list[object]]:
    """OpenBLAS falls back to slow kernels on a CPU newer than itself, so it is also told which to take."""
    script = [sys.executable, ROOT / "bench/sgemm.py"]
    commands: dict[str, list[object]] = {"torch": [*script, "torch"]}
    if linked := re.search(r"=> (\S*openblas\S*)", subprocess.check_output(["ldd", program], text=True)):
        commands["OpenBLAS"] = [*script, linked[1]]
        flags = Path("/proc/cpuinfo").read_text().split()
        for core in (core for flag, core in CORE_TYPES.items() if flag in flags):
            commands[f"OpenBLAS for {core}"] = ["env", f"OPENBLAS_CORETYPE={core}", *script, linked[1]]
    return {name: [*command, SGEMM_SIZE] for name, command in commands.items()}


@dataclass(frozen=True)
class Limits:
    sgemm: dict[str, float]  # GFLOP/s, by library
    gigabytes: float  # read and written in a second, by a copy in memory

    @property
    def fastest(self) -> str:
        return max(self.sgemm, key=lambda name: self.sgemm[name])


@cache
def limits_of(program: Path, threads: int) -> Limits:
    """Over two rounds, so that one slow spell does not decide which library is the fastest."""
    libraries = sgemm_commands(program)
    rates = dict.fromkeys(libraries, 0.0)
    for name in list(libraries) * 2:
        rates[name] = max(rates[name], measure(*libraries[name], threads=threads).report["gflops"])
    copying = measure(sys.executable, ROOT / "bench/bandwidth.py", threads=threads)
    return Limits(rates, copying.report["gigabytes"])


def serial_share(report: Json, threads: int) -> float:
    """Writing has one thread, and so has all that belongs to no phase: opening, planning and choosing."""
    shared = sum(phase["seconds"] for phase in report["phases"] if phase["name"] != "writing")
    serial = report["seconds"] - shared
    return float(serial / (serial + shared * threads))


def share_of_limit(phase: Json, limits: Limits) -> float:
    work, limit = (phase["flops"], max(limits.sgemm.values())) if phase["flops"] else (phase["bytes"], limits.gigabytes)
    return float(work / 1e9 / limit / max(phase["seconds"], 1e-6))


def print_phases(name: str, report: Json, limits: Limits, threads: int) -> None:
    total, phases = report["seconds"], report["phases"]
    print(f"\n{name:24}{'Seconds':>10}{'Of the run':>12}{'Of the limit':>14}")
    for phase in phases:
        row = f"{phase['seconds']:10.2f}{phase['seconds'] / total:12.1%}{share_of_limit(phase, limits):14.0%}"
        print(f"  {phase['name']:22}{row} {'of sgemm' if phase['flops'] else 'of the bandwidth'}")
    rest = total - sum(phase["seconds"] for phase in phases)
    print(f"  {'all else':22}{rest:10.2f}{rest / total:12.1%}")
    print(f"  {serial_share(report, threads):.2%} of the work lies outside the phases that threads share.")
