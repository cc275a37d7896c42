"""AWQ within --memory: on ten times the samples, and on a whole model of 8 billion parameters. quern runs alone."""

import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import generated
import wikitext
from measure import Json, Setting, measure, settle
from places import model_folder


@dataclass(frozen=True)
class BudgetedCase:
    model: str | None  # or else a generated one with the shapes of Llama 3 8B
    group_size: int
    counts: tuple[int, ...]  # of samples, for a run each
    mebibytes: int
    seq_len: int = 512

    def title(self) -> str:
        return f"AWQ of {self.model or 'the shapes of Llama 3 8B'}, with --memory {self.mebibytes}M"

    def run_one(self, setting: Setting, model: Path, samples: int) -> Json:
        output, text = setting.folder / "quern", wikitext.find(setting) / wikitext.CALIBRATION
        job = [model, "--scheme=W4A16", "--group-size", self.group_size, "--data", text, "--samples", samples]
        job += ["--seq-len", self.seq_len, "--memory", f"{self.mebibytes}M", "--threads", setting.threads, "--json"]
        plan = measure(setting.program, "plan", *job, threads=setting.threads).report
        settle(model)
        done = measure(setting.program, "quantize", *job, "--device=cpu", "-o", output, threads=setting.threads)
        shutil.rmtree(output)
        return asdict(done) | {
            "seconds": done.wall_seconds,
            "planned_mib": plan["peak_memory"] / 2**20,
            "spilled_mib": plan["spilled"] / 2**20,
            "fault": done.peak_mib > self.mebibytes,
        }

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        model = (
            model_folder(self.model)
            if self.model
            else generated.generate(setting.folder / "model", generated.LLAMA_3_8B)
        )
        for samples in self.counts:
            yield f"{samples} samples", self.run_one(setting, model, samples)

    def print_table(self, results: dict[str, Json]) -> None:
        print(f"{'':12}{'Tokens':>10}{'Seconds':>10}{'Ratio':>10}{'Peak MiB':>10}{'Planned':>10}{'Spilled':>10}")
        first = next(iter(results.values()))["seconds"]
        for name, r in results.items():
            figures = r["seconds"], r["seconds"] / first, r["peak_mib"], r["planned_mib"], r["spilled_mib"]
            print(f"{name:12}{r['report']['tokens']:10}" + "".join(f"{figure:10.1f}" for figure in figures))
