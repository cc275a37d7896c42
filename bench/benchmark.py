"""Run quern and llm-compressor one after the other on the same tokens and threads, and compare them.

Prints a table for each case, and saves all that was measured as JSON. Run it on an otherwise idle machine.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch  # noqa: F401 (before pyarrow and its like, which would load a libstdc++ too old for conda's torch)

import wikitext
from measure import measure
from places import REAL_MODEL, ROOT, VLLM_PYTHON, model_folder
from windows import windows

Json = dict[str, Any]
JUDGES = ROOT / "judges"


@dataclass(frozen=True)
class Case:
    model: str
    recipe: str  # a file of bench/recipes
    samples: int = 32
    seq_len: int = 512
    eval_samples: int = 16


CASES = {"awq-w4-g32": Case(REAL_MODEL, "awq-w4-g32.yaml")}


class Trial:
    """One case, with all that both tools need already on disk."""

    def __init__(self, case: Case, folder: Path, texts: Path, program: Path, threads: int) -> None:
        self.case, self.folder, self.program, self.threads = case, folder, program, threads
        self.model = model_folder(case.model)
        self.recipe = ROOT / "bench/recipes" / case.recipe
        self.evaluation = texts / wikitext.EVALUATION
        self.samples = self.write_windows(texts / wikitext.CALIBRATION, case.samples)
        for weights in self.model.glob("*.safetensors"):  # or the first tool would fill the page cache for the second
            with weights.open("rb") as file:
                while file.read(1 << 24):
                    pass

    def write_windows(self, text: Path, count: int) -> Path:
        path = self.folder / f"{text.stem}.jsonl"
        rows = windows(self.model, text, count, self.case.seq_len)
        path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
        return path

    def report(self, *command: object) -> Json:
        return measure(*command, threads=self.threads).report

    def sizes(self, samples: int) -> list[object]:
        return ["--samples", samples, "--seq-len", self.case.seq_len]

    def quantize(self, output: Path, *command: object) -> Json:
        """Measure a tool that takes the recipe, the samples and the output in the same words, and judge its work."""
        shutil.rmtree(output, ignore_errors=True)
        job = [self.model, "--recipe", self.recipe, "--data", self.samples, "-o", output]
        result = asdict(measure(*command, *job, threads=self.threads))
        judging = [self.model, output, "--text", self.evaluation, *self.sizes(self.case.eval_samples)]
        return result | {"judge": self.report(sys.executable, JUDGES / "judge.py", *judging)}

    def quern(self) -> Json:
        output = self.folder / "quern"
        options = [*self.sizes(self.case.samples), "--threads", self.threads, "--device", "cpu", "--json"]
        result = self.quantize(output, self.program, "quantize", *options)
        rows = self.write_windows(self.evaluation, self.case.eval_samples)
        evaluating = [self.model, output, "--data", rows, *self.sizes(self.case.eval_samples), "--json"]
        return result | {
            "seconds": result["wall_seconds"],
            "eval": self.report(self.program, "eval", *evaluating),
            "serve_check": self.report(VLLM_PYTHON, JUDGES / "serve_check.py", output),
        }

    def peer(self) -> Json:
        result = self.quantize(self.folder / "peer", sys.executable, JUDGES / "peer.py", "--dtype", "float32")
        return result | {"seconds": result["report"]["seconds"]}


TOOLS = {"quern": Trial.quern, "llm-compressor": Trial.peer}


def describe_machine(program: Path, threads: int) -> Json:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    versions = [subprocess.check_output([program, "--version"], text=True).splitlines()[0]]
    versions += [f"{name} {version(name)}" for name in ("llmcompressor", "transformers", "torch")]
    return {"cpu": cpu[1] if cpu else platform.machine(), "threads": threads, "versions": versions}


def figures(result: Json) -> list[float]:
    return [result["seconds"], result["peak_mib"], result["judge"]["kl"]]


def print_table(results: dict[str, Json]) -> None:
    print(f"{'':16}{'Seconds':>14}{'Peak MiB':>14}{'KL':>14}")
    for tool, result in results.items():
        seconds, peak, kl = figures(result)
        print(f"{tool:16}{seconds:14.1f}{peak:14.0f}{kl:14.4f}")
    ours, theirs = results.get("quern"), results.get("llm-compressor")
    if ours and theirs:
        time, peak, kl = (a / b for a, b in zip(figures(ours), figures(theirs), strict=True))
        print(f"{'ratio':16}{1 / time:6.1f}x faster{peak:14.1%}{kl:14.1%}")
    if theirs:
        print(f"llm-compressor's time leaves out Python's imports; with them it took {theirs['wall_seconds']:.1f} s.")
    if ours:
        kl, served = ours["eval"]["kl"], ours["serve_check"]
        print(f"quern eval gives a KL of {kl:.4f}, {kl / ours['judge']['kl'] - 1:+.2%} from the judge's.")
        print(f"vLLM {served['vllm']} loads quern's checkpoint without a fault: {', '.join(served['schemes'])}.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=CASES, action="append", help="all of them by default")
    parser.add_argument("--only", choices=TOOLS, help="llm-compressor takes a quarter of an hour on two cores")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--texts", type=Path, help=f"a folder with {wikitext.CALIBRATION} and {wikitext.EVALUATION}")
    parser.add_argument("--program", type=Path, default=ROOT / "build/quern")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench")
    parser.add_argument("--model", help="in place of the case's, as are the next three")
    for name in ("--samples", "--seq-len", "--eval-samples"):
        parser.add_argument(name, type=int)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    beside = ROOT.parent / "shared/data"
    texts = args.texts or (beside if beside.is_dir() else wikitext.download(args.output / "texts"))
    machine = describe_machine(args.program, args.threads)
    changes = {key: value for key in ("model", "samples", "seq_len", "eval_samples") if (value := getattr(args, key))}
    for name in args.case or CASES:
        case, folder, saved = replace(CASES[name], **changes), args.output / name, args.output / f"{name}.json"
        folder.mkdir(parents=True, exist_ok=True)
        trial = Trial(case, folder, texts, args.program, args.threads)
        results = {}
        for tool in [args.only] if args.only else TOOLS:
            print(f"{name}: running {tool}", file=sys.stderr)
            results[tool] = TOOLS[tool](trial)
            saved.write_text(json.dumps({"case": asdict(case), "machine": machine, "results": results}, indent=2))
        print(f"\n{name}: {case.model}, {case.samples} x {case.seq_len} tokens")
        print(f"{machine['cpu']}, {args.threads} threads; {', '.join(machine['versions'])}\n")
        print_table(results)
        print(f"Saved in {saved}")


if __name__ == "__main__":
    main()
