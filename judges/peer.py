"""Run a recipe through llm-compressor on the CPU, and print its time as JSON, after its log.

The time covers loading the model, quantizing and saving, but not Python's imports.
Use --dtype float32 for timings (bf16 is many times slower on most CPUs, which would flatter quern)
and the model's own dtype to compare bytes.
"""

import argparse
import json
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import yaml
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.pipelines.cache import IntermediatesCache
from transformers import AutoTokenizer

from judge import load

QUANTIZATION_KEYS = ("config_groups", "targets", "ignore", "scheme", "bypass_divisibility_checks")


class Loader(yaml.SafeLoader):
    """Reads a value that carries a Python tag as None."""


Loader.add_multi_constructor("tag:yaml.org,2002:python/object/apply:", lambda *_: None)


def modernize(path: Path) -> str:
    """The recipe as llm-compressor now demands: each all-in-one AWQModifier split in two."""
    recipe: dict[str, Any] = yaml.load(path.read_text(encoding="utf-8"), Loader)
    for stage in recipe.values():
        for modifiers in stage.values():
            awq = modifiers.get("AWQModifier") or {}
            awq.pop("offload_device", None)
            (modifiers.get("GPTQModifier") or {}).pop("offload_hessians", None)
            if moved := {key: awq.pop(key) for key in QUANTIZATION_KEYS if key in awq}:
                modifiers["QuantizationModifier"] = moved
    return yaml.safe_dump(recipe, sort_keys=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--recipe", type=Path, required=True)
    parser.add_argument("--data", type=Path, help="lines written by windows.py")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], default="float32")
    parser.add_argument("-o", "--output", required=True)
    args = parser.parse_args()
    IntermediatesCache.pin_memory = lambda *_: None  # raises without an accelerator; changes no value

    start = time.monotonic()
    model, _ = load(args.model, getattr(torch, args.dtype))
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    calibration: dict[str, Any] = {}
    if args.data:
        rows = [json.loads(line)["input_ids"] for line in args.data.read_text().splitlines()]
        dataset = Dataset.from_dict(dict(input_ids=rows, attention_mask=[[1] * len(row) for row in rows]))
        calibration = dict(
            dataset=dataset,
            num_calibration_samples=len(rows),
            max_seq_length=max(map(len, rows)),
            shuffle_calibration_samples=False,
        )
    oneshot(model=model, processor=tokenizer, recipe=modernize(args.recipe), **calibration)
    model.save_pretrained(args.output, save_compressed=True)
    tokenizer.save_pretrained(args.output)
    print(json.dumps(dict(llmcompressor=version("llmcompressor"), seconds=round(time.monotonic() - start, 1))))


if __name__ == "__main__":
    main()
