"""Run quern and llm-compressor one after the other on the same inputs and threads, and compare them.

The cases named after large models run quern alone on a few layers, and compare it with the machine's sgemm.
Prints a table for each case, and saves all that was measured as JSON. Run it on an otherwise idle machine.
Exits 1 if tensors differ that should be equal, or if a case takes more memory than it may.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import torch  # noqa: F401 (before pyarrow and its like, which would load a libstdc++ too old for conda's torch)

import wikitext
from budgeted import BudgetedCase
from calibrated import CalibratedCase
from data_free import DataFreeCase
from drawing import DrawingCase
from limits import limits_of, print_phases
from measure import Json, Setting
from places import REAL_MODEL, ROOT
from published import MODELS
from tokenizing import TokenizingCase
from true_width import TrueWidthCase

TOOLS = ["quern", "llm-compressor"]
CASES: dict[str, BudgetedCase | CalibratedCase | DataFreeCase | DrawingCase | TokenizingCase | TrueWidthCase] = {
    "fp8-dynamic": DataFreeCase("fp8-dynamic.yaml"),
    "w4a16": DataFreeCase("w4a16.yaml"),
    "nvfp4a16": DataFreeCase("nvfp4a16.yaml"),
    "drawing": DrawingCase(),
    "tokenizing": TokenizingCase(),
    "awq-w4-g32": CalibratedCase("awq-w4-g32.yaml", REAL_MODEL, flags=("--refine",), scales=True),
    "gptq-w4-g32": CalibratedCase("gptq-w4-g32.yaml", REAL_MODEL),
    "mix-7-bits": CalibratedCase(
        "hand-mix.yaml", REAL_MODEL, how=("--scheme=NVFP4", "--scheme=FP8_DYNAMIC", "--bits=7")
    ),
    "smoothquant-w8a8": CalibratedCase("smoothquant-w8a8.yaml", REAL_MODEL, presets=("W8A8", "W8A8_SMOOTH")),
    "many-samples": BudgetedCase(REAL_MODEL, 32, (32, 320), 250),
    "llama3-8b": BudgetedCase(None, 128, (4,), 2048),
    **{name: TrueWidthCase(name) for name in MODELS},
}


def describe_machine(program: Path, threads: int) -> Json:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = [subprocess.check_output([program, "--version"], text=True).splitlines()[0]]
    versions += [f"{name} {version(name)}" for name in ("llmcompressor", "transformers", "torch")]
    return {"cpu": cpu[1] if cpu else platform.machine(), "threads": threads, "versions": versions}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="all of them by default")
    parser.add_argument("--only", choices=TOOLS, help="llm-compressor takes a quarter of an hour for AWQ on two cores")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--texts", type=Path, help=f"a folder with {wikitext.CALIBRATION} and {wikitext.EVALUATION}")
    parser.add_argument("--program", type=Path, default=ROOT / "build/quern")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench")
    parser.add_argument("--model", help="in place of the case's, as are the next three")
    for name in ("--samples", "--seq-len", "--eval-samples"):
        parser.add_argument(name, type=int)
    parser.add_argument("--megabytes", type=int, help="of each file that the case drawing writes")
    return parser.parse_args()


def run_case(name: str, args: argparse.Namespace) -> dict[str, Json]:
    changes = {key: value for key in asdict(CASES[name]) if (value := getattr(args, key, None))}
    case, saved = replace(CASES[name], **changes), args.output / f"{name}.json"
    setting = Setting(args.output / name, args.program, args.threads, [args.only] if args.only else TOOLS, args.texts)
    setting.folder.mkdir(parents=True, exist_ok=True)
    limits = limits_of(args.program, args.threads)
    machine, results = describe_machine(args.program, args.threads) | {"limits": asdict(limits)}, {}
    print(f"{name}: starting", file=sys.stderr)
    for tool, result in case.run(setting):
        print(f"{name}: {tool} took {result['seconds']:.1f} s", file=sys.stderr)
        results[tool] = result
        saved.write_text(json.dumps({"case": asdict(case), "machine": machine, "results": results}, indent=2))
    print(f"\n{name}: {case.title()}")
    print(f"{machine['cpu']}, {args.threads} threads; {', '.join(machine['versions'])}")
    print(
        f"sgemm: {limits.sgemm[limits.fastest]:.0f} GFLOP/s ({limits.fastest}); memory: {limits.gigabytes:.0f} GB/s\n"
    )
    case.print_table(results)
    for tool, result in results.items():
        if result.get("report", {}).get("phases"):
            print_phases(tool, result["report"], limits, args.threads)
    print(f"Saved in {saved}", flush=True)
    return results


def main() -> int:
    args = parse_arguments()
    results = [result for name in args.case or CASES for result in run_case(name, args).values()]
    return int(any(result.get("differing") or result.get("fault") for result in results))


if __name__ == "__main__":
    sys.exit(main())
