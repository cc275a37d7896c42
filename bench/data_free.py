"""Recipes that need no data: quern, llm-compressor's two routes, and a plain copy of the files as the limit."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors import safe_open

from generated import generate
from measure import Json, Setting, measure, settle
from places import JUDGES, RECIPES, model_folder

ROUTES = ("oneshot", "model_free_ptq")
COPY = 'cp -RL --reflink=never "$0" "$1"'  # a reflink would copy nothing
COPIES = {"cp": COPY, "cp and sync": f'{COPY} && sync "$1"/*'}
OURS = {"quern --no-sync": ["--no-sync"], "quern": []}


def tensor_files(folder: Path) -> dict[str, Path]:
    return {name: file for file in folder.glob("*.safetensors") for name in safe_open(file, "pt").offset_keys()}


def same_tensor(name: str, *files: Path) -> bool:
    a, b = (safe_open(file, "pt").get_tensor(name) for file in files)
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return torch.equal(a.reshape(-1).view(torch.uint8), b.reshape(-1).view(torch.uint8))


def compare(ours: Path, theirs: Path) -> Json:
    """How many tensors two checkpoints name, and those that one lacks or that differ in dtype, shape or bytes."""
    a, b = tensor_files(ours), tensor_files(theirs)
    names = sorted(a.keys() | b.keys())
    differing = [name for name in names if name not in a or name not in b or not same_tensor(name, a[name], b[name])]
    return {"tensors": len(names), "differing": differing}


class Trial:
    def __init__(self, model: Path, recipe: Path, setting: Setting) -> None:
        self.model, self.recipe, self.setting = model, recipe, setting

    def run(self, name: str, *command: object) -> Json:
        """Measure a command whose last word is to be the folder that it writes."""
        output = self.setting.folder / name
        shutil.rmtree(output, ignore_errors=True)
        settle(self.model)
        result = asdict(measure(*command, output, threads=self.setting.threads))
        return result | {"seconds": result["wall_seconds"]}

    def copy(self, script: str) -> Json:
        result = self.run("copy", "sh", "-c", script, self.model)
        shutil.rmtree(self.setting.folder / "copy")
        return result

    def quern(self, *flags: str) -> Json:
        options = ["--recipe", self.recipe, "--threads", self.setting.threads, "--device", "cpu", "--json", *flags]
        return self.run("quern", self.setting.program, "quantize", self.model, *options, "-o")

    def peer(self, route: str) -> Json:
        options = ["--recipe", self.recipe, "--route", route, "--dtype", "auto"]
        result = self.run(route, sys.executable, JUDGES / "peer.py", self.model, *options, "-o")
        return result | {"seconds": result["report"]["seconds"]}


@dataclass(frozen=True)
class DataFreeCase:
    recipe: str  # a file of bench/recipes
    model: str | None = None  # the generated one

    def title(self) -> str:
        return f"{self.model or 'a generated checkpoint with the shapes of Llama 3.2 1B'}, no data"

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        model = model_folder(self.model) if self.model else generate(setting.folder.parent / "generated")
        trial = Trial(model, RECIPES / self.recipe, setting)
        if "quern" in setting.tools:
            yield from ((name, trial.copy(script)) for name, script in COPIES.items())
            yield from ((name, trial.quern(*flags)) for name, flags in OURS.items())
        for route in ROUTES if "llm-compressor" in setting.tools else ():
            result = trial.peer(route)
            if "quern" in setting.tools:
                result |= compare(setting.folder / "quern", setting.folder / route)
            shutil.rmtree(setting.folder / route)
            yield route, result

    def print_table(self, results: dict[str, Json]) -> None:
        print(f"{'':16}{'Seconds':>14}{'Peak MiB':>14}")
        for tool, result in results.items():
            print(f"{tool:16}{result['seconds']:14.2f}{result['peak_mib']:14.0f}")
        ours, routes = results.get("quern"), {route: results[route] for route in ROUTES if route in results}
        if ours and routes:
            route = min(routes, key=lambda route: routes[route]["seconds"])
            for name in OURS:
                time, peak = (results[name][key] / routes[route][key] for key in ("seconds", "peak_mib"))
                print(f"{'ratio':16}{1 / time:6.1f}x faster{peak:14.1%}  ({name} to {route}, the quicker route)")
        if routes:
            print("llm-compressor's times leave out Python's imports. Like cp and --no-sync, it waits for no disk.")
        for route, result in routes.items() if ours else ():
            if differing := result["differing"]:
                print(f"FAULT: {len(differing)} of {result['tensors']} tensors differ from {route}'s: {differing[:3]}")
            else:
                print(f"All {result['tensors']} tensors equal {route}'s, byte for byte.")
