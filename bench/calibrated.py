"""Recipes that need data: quern and llm-compressor on the same tokens, and how good their checkpoints are."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

import wikitext
from measure import Json, Setting, measure, settle
from places import JUDGES, RECIPES, VLLM_PYTHON, model_folder
from windows import windows

SCALING_ROUNDS = 5


class Trial:
    """One case, with all that both tools need already on disk."""

    def __init__(self, case: "CalibratedCase", setting: Setting) -> None:
        self.case, self.folder, self.program, self.threads = case, setting.folder, setting.program, setting.threads
        self.model = model_folder(case.model)
        self.recipe = RECIPES / case.recipe
        texts = wikitext.find(setting)
        self.evaluation = texts / wikitext.EVALUATION
        self.far_text = self.folder / "python-reference.txt"
        self.far_text.write_text("\n".join(topics.values()), encoding="utf-8")
        self.samples = self.write_windows(texts / wikitext.CALIBRATION, case.samples)

    def write_windows(self, text: Path, count: int) -> Path:
        path = self.folder / f"{text.stem}.jsonl"
        rows = windows(self.model, text, count, self.case.seq_len)
        path.write_text("".join(json.dumps({"input_ids": row}) + "\n" for row in rows))
        return path

    def report(self, *command: object) -> Json:
        return measure(*command, threads=self.threads).report

    def sizes(self, samples: int) -> list[object]:
        return ["--samples", samples, "--seq-len", self.case.seq_len]

    def job(self, output: Path, how: Sequence[str]) -> list[object]:
        return [self.model, *(how or ["--recipe", str(self.recipe)]), "--data", self.samples, "-o", output]

    def quern_command(self, threads: int) -> list[object]:
        return [
            self.program,
            "quantize",
            *self.sizes(self.case.samples),
            "--threads",
            threads,
            "--device=cpu",
            "--json",
        ]

    def quantize(self, output: Path, *command: object, how: Sequence[str] = ()) -> Json:
        """Measure a tool that takes the samples, the output and the recipe (or else `how`), and judge its work."""
        shutil.rmtree(output, ignore_errors=True)
        settle(self.model)
        result = asdict(measure(*command, *self.job(output, how), threads=self.threads))
        return result | {"judge": self.judge(output, self.evaluation), "judge_far": self.judge(output, self.far_text)}

    def judge(self, output: Path, text: Path) -> Json:
        judging = [self.model, output, "--text", text, *self.sizes(self.case.eval_samples)]
        return self.report(sys.executable, JUDGES / "judge.py", *judging)

    def run_quern(self, output: Path, how: Sequence[str]) -> Json:
        result = self.quantize(output, *self.quern_command(self.threads), how=how)
        return result | {"seconds": result["wall_seconds"]}

    def seconds_on(self, threads: int) -> float:
        output = self.folder / "scaling"
        shutil.rmtree(output, ignore_errors=True)
        settle(self.model)
        return measure(*self.quern_command(threads), *self.job(output, self.case.how), threads=threads).wall_seconds

    def scaling(self) -> Json:
        """In turns, since a shared host's speed drifts by more than threads lose."""
        rounds = [(self.seconds_on(1), self.seconds_on(self.threads)) for _ in range(SCALING_ROUNDS)]
        ratio = median(alone / together for alone, together in rounds)
        return {"rounds": rounds, "ratio": ratio, "serial_share": (self.threads / ratio - 1) / (self.threads - 1)}

    def quern(self) -> Json:
        output = self.folder / "quern"
        result = self.run_quern(output, self.case.how)
        if self.case.scales and self.threads > 1:
            result["scaling"] = self.scaling()
        rows = self.write_windows(self.evaluation, self.case.eval_samples)
        evaluating = [self.model, output, "--data", rows, *self.sizes(self.case.eval_samples), "--json"]
        return result | {
            "eval": self.report(self.program, "eval", *evaluating),
            "serve_check": self.report(VLLM_PYTHON, JUDGES / "serve_check.py", output),
        }

    def peer(self) -> Json:
        result = self.quantize(self.folder / "peer", sys.executable, JUDGES / "peer.py", "--dtype", "float32")
        return result | {"seconds": result["report"]["seconds"]}


def figures(result: Json) -> list[float]:
    return [result["seconds"], result["peak_mib"], result["judge"]["kl"], result["judge_far"]["kl"]]


@dataclass(frozen=True)
class CalibratedCase:
    recipe: str  # a file of bench/recipes
    model: str
    samples: int = 32
    seq_len: int = 512
    eval_samples: int = 16
    how: tuple[str, ...] = ()  # quern's flags, in place of the recipe
    presets: tuple[str, ...] = ()  # that quern also runs with --scheme, on the same samples
    flags: tuple[str, ...] = ()  # with each of which quern also runs the recipe
    scales: bool = False  # whether quern is also timed on one thread

    def title(self) -> str:
        return f"{self.model}, {self.samples} x {self.seq_len} tokens"

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        trial = Trial(self, setting)
        for tool in setting.tools:
            yield tool, trial.quern() if tool == "quern" else trial.peer()
        for preset in self.presets if "quern" in setting.tools else ():
            yield preset, trial.run_quern(setting.folder / preset, ["--scheme", preset])
        for flag in self.flags if "quern" in setting.tools else ():
            yield flag, trial.run_quern(setting.folder / flag.lstrip("-"), ["--recipe", str(trial.recipe), flag])

    def print_table(self, results: dict[str, Json]) -> None:
        print(f"{'':16}{'Seconds':>14}{'Peak MiB':>14}{'KL':>14}{'KL, far text':>14}")
        for tool, result in results.items():
            seconds, peak, kl, far = figures(result)
            print(f"{tool:16}{seconds:14.1f}{peak:14.0f}{kl:14.4f}{far:14.4f}")
        ours, theirs = results.get("quern"), results.get("llm-compressor")
        if ours and theirs:
            time, peak, kl, far = (a / b for a, b in zip(figures(ours), figures(theirs), strict=True))
            print(f"{'ratio':16}{1 / time:6.1f}x faster{peak:14.1%}{kl:14.1%}{far:14.1%}")
        if theirs:
            print(
                f"llm-compressor's time leaves out Python's imports; with them it took {theirs['wall_seconds']:.1f} s."
            )
        if ours:
            kl, served = ours["eval"]["kl"], ours["serve_check"]
            print(f"quern eval gives a KL of {kl:.4f}, {kl / ours['judge']['kl'] - 1:+.2%} from the judge's.")
            print(f"vLLM {served['vllm']} loads quern's checkpoint without a fault: {', '.join(served['schemes'])}.")
        if ours and (scaling := ours.get("scaling")):
            rounds = ", ".join(f"{alone:.1f} against {together:.1f}" for alone, together in scaling["rounds"])
            print(f"One thread takes {scaling['ratio']:.2f} times as long, in the median of {rounds} s.")
            print(f"By Amdahl's law {scaling['serial_share']:.1%} of that is serial.")
