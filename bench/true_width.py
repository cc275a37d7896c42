"""AWQ on a few random layers of a large model at their true width: how near quern comes to the machine's limit."""

import json
import os
import pty
import random
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from limits import limits_of, sgemm_commands
from measure import Json, Measured, Setting, measure, settle, with_threads
from places import RECIPES
from published import MODELS, Published
from random_layers import generate
from turns import Turns

END_OF_PROGRESS = b"\033[K"

Lines = list[tuple[float, str]]  # of progress, with the seconds since the program was started


@contextmanager
def turns_with(command: list[object], threads: int) -> Iterator[Turns]:
    words, pipe = [*map(str, command), "--serve"], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, env=with_threads(threads)) as server:
        turns = Turns(server)
        turns.product()  # the first is slow
        yield turns


def read_lines(terminal: int, clock: Callable[[], float]) -> Lines:
    """Passes on the lines that stay, such as warnings. A line may come in several pieces."""
    lines: Lines = []
    rest, start = b"", clock()
    with suppress(OSError):  # which is how a terminal ends
        while piece := os.read(terminal, 1 << 16):
            *redrawn, rest = (rest + piece).split(END_OF_PROGRESS)
            lines += [(clock() - start, text.decode().rpartition("\r")[2]) for text in redrawn]
            sys.stderr.write("".join(text.decode().rpartition("\r")[0] for text in redrawn))
    sys.stderr.write(rest.decode())
    return lines


def measure_progress(*command: object, threads: int, turns: Turns | None = None) -> tuple[Measured, Lines]:
    """On a terminal, quern says several times a second which layer it has reached."""
    ours, theirs = pty.openpty()
    with ThreadPoolExecutor(1) as pool:
        lines = pool.submit(read_lines, ours, turns.clock if turns else time.monotonic)
        try:
            measured = measure(*command, threads=threads, stderr=theirs, turns=turns)
        finally:
            os.close(theirs)
    os.close(ours)
    return measured, lines.result()


def layer_seconds(lines: Lines, layers: int) -> list[float] | None:
    """None if a layer went by too fast to be seen.

    quern is silent for the first second of a task, so the first layer counts from the last progress of another task,
    or else from the program's start. A layer is reported once it is loaded, so the one before it pays for the loading.
    """
    reached: dict[int, float] = {0: 0}
    seen = False
    for seconds, line in lines:
        if progress := re.search(r"(\d+) of \d+ layers", line):
            reached.setdefault(int(progress[1]), seconds)
            seen = True
        elif not seen:
            reached[0] = seconds
    if sorted(reached) != list(range(layers + 1)):
        return None
    return [reached[i + 1] - reached[i] for i in range(layers)]


def skipped_flops(model: Published, tokens: int) -> int:
    """quern leaves out the last product of the last layer, unless that has experts."""
    config = model.config
    return 0 if "num_experts" in config else int(2 * tokens * config["hidden_size"] * config["intermediate_size"])


def figures(
    model: Published, needed: list[int], seconds: list[float] | None, total: float, gflops: float, skipped: int
) -> Json:
    """The projection takes each kind of layer whole, as often as the model has it, and the rest of the run once."""
    flops = [*needed[:-1], needed[-1] - skipped]
    result: Json = {"gflops": gflops, "share_of_run": sum(flops) / total / gflops / 1e9}
    if seconds:
        layers = [
            {"kind": kind, "count": count, "flops": work, "seconds": took, "share": work / took / gflops / 1e9}
            for (kind, count), work, took in zip(model.kinds.items(), flops, seconds, strict=True)
        ]
        counts, whole = model.kinds.values(), [*seconds[:-1], seconds[-1] * needed[-1] / flops[-1]]
        all_flops, all_seconds = (sum(n * x for n, x in zip(counts, each, strict=True)) for each in (needed, whole))
        result |= {
            "layers": layers,
            "share_of_layers": sum(flops) / sum(seconds) / gflops / 1e9,
            "projected_seconds": all_seconds + total - sum(seconds),
            "projected_share": all_flops / (all_seconds + total - sum(seconds)) / gflops / 1e9,
        }
    return result


@dataclass(frozen=True)
class TrueWidthCase:
    published: str  # a key of published.MODELS
    samples: int = 32
    seq_len: int = 512

    def title(self) -> str:
        return f"random layers of {MODELS[self.published].title}, AWQ on {self.samples} x {self.seq_len} random tokens"

    def write_samples(self, path: Path, vocab: int) -> Path:
        draw = random.Random(0)
        rows = ({"input_ids": draw.choices(range(vocab), k=self.seq_len)} for _ in range(self.samples))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        if "quern" not in setting.tools:
            return
        model, output = MODELS[self.published], setting.folder / "quern"
        source = generate(setting.folder / "source", model)
        samples = self.write_samples(setting.folder / "samples.jsonl", model.config["vocab_size"])
        job = [source, "--recipe", RECIPES / model.recipe, "--data", samples, "-o", output]
        options = ["--samples", self.samples, "--seq-len", self.seq_len, "--threads", setting.threads]
        shutil.rmtree(output, ignore_errors=True)
        settle(source)
        command = [setting.program, "quantize", *job, *options, "--device", "cpu", "--json"]
        fastest = limits_of(setting.program, setting.threads).fastest
        with turns_with(sgemm_commands(setting.program)[fastest], setting.threads) as turns:
            run, lines = measure_progress(*command, threads=setting.threads, turns=turns)
            gflops = turns.mean_rate()
        shutil.rmtree(output)
        flops, seconds = model.flops(self.samples, self.seq_len), layer_seconds(lines, len(model.kinds))
        result = figures(
            model, flops, seconds, run.wall_seconds, gflops, skipped_flops(model, self.samples * self.seq_len)
        )
        del run.report["phases"]  # quern's own clock ran on while it was stopped
        yield "quern", asdict(run) | result | {"seconds": run.wall_seconds, "fastest": fastest}

    def print_table(self, results: dict[str, Json]) -> None:
        if not (result := results.get("quern")):
            print("Only quern runs this case.")
            return
        print(f"sgemm of {result['fastest']}, in turns with quern: {result['gflops']:.0f} GFLOP/s\n")
        print(f"{'':24}{'Layers':>8}{'Seconds':>10}{'Of sgemm':>10}")

        def row(name: str, count: int, seconds: float, share: float) -> None:
            print(f"{name:24}{count:8}{seconds:10.1f}{share:10.1%}")

        kinds, layers = MODELS[self.published].kinds, result.get("layers", [])
        for layer in layers:
            row(layer["kind"], 1, layer["seconds"], layer["share"])
        if layers:
            row("the layers together", len(kinds), sum(layer["seconds"] for layer in layers), result["share_of_layers"])
        row("the whole run", len(kinds), result["seconds"], result["share_of_run"])
        if layers:
            row("whole model, projected", sum(kinds.values()), result["projected_seconds"], result["projected_share"])
        else:
            print("The layers went by too fast to be timed one by one; raise --samples for a projection.")
        print(f"Peak memory: {result['peak_mib']:.0f} MiB.")
        print("Shares count only the forward pass's operations, but all the time: loading, searching and writing too.")
