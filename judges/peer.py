"""Run a recipe through llm-compressor on the CPU, and print its time as JSON, after its log.

The time covers loading the model, quantizing and saving, but not Python's imports.
Use --dtype float32 to time a recipe that needs data (bf16 is many times slower on most CPUs, which would flatter quern)
and the model's own dtype to compare bytes.
"""

import argparse
import json
import re
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch  # noqa: F401 (before pyarrow and its like, which would load a libstdc++ too old for conda's torch)
import yaml
from datasets import Dataset
from llmcompressor import model_free_ptq, oneshot
from llmcompressor.pipelines.cache import IntermediatesCache
from transformers import AutoTokenizer
from transformers.core_model_loading import WeightRenaming

from judge import load

QUANTIZATION_KEYS = ("config_groups", "targets", "ignore", "scheme", "bypass_divisibility_checks")
EXPERT_NAMES = dict(w1="gate_proj", w3="up_proj", w2="down_proj")  # LFM2's on disk, and llm-compressor's in memory


class Loader(yaml.SafeLoader):
    """Reads a value that carries a Python tag as None."""


Loader.add_multi_constructor("tag:yaml.org,2002:python/object/apply:", lambda *_: None)


def modernize(path: Path) -> str:
    """The recipe as llm-compressor now demands: its own expert names, and each all-in-one AWQModifier split in two."""
    text = re.sub(r"(experts\.\d+\.)(w[123])\b", lambda m: m[1] + EXPERT_NAMES[m[2]], path.read_text(encoding="utf-8"))
    recipe: dict[str, Any] = yaml.load(text, Loader)
    for stage in recipe.values():
        for modifiers in stage.values():
            awq = modifiers.get("AWQModifier") or {}
            awq.pop("offload_device", None)
            (modifiers.get("GPTQModifier") or {}).pop("offload_hessians", None)
            if moved := {key: awq.pop(key) for key in QUANTIZATION_KEYS if key in awq}:
                modifiers["QuantizationModifier"] = moved
    return yaml.safe_dump(recipe, sort_keys=False)


def run_oneshot(
    source: str | Path,
    recipe: Path,
    output: str | Path,
    dtype: str = "auto",
    rows: list[list[int]] | None = None,
    forced_format: str | None = None,
) -> None:
    IntermediatesCache.pin_memory = lambda *_: None  # raises without an accelerator; changes no value
    model, _ = load(source, dtype)
    tokenizer = AutoTokenizer.from_pretrained(source)
    calibration: dict[str, Any] = {}
    if rows:
        dataset = Dataset.from_dict(dict(input_ids=rows, attention_mask=[[1] * len(row) for row in rows]))
        calibration = dict(
            dataset=dataset,
            num_calibration_samples=len(rows),
            max_seq_length=max(map(len, rows)),
            shuffle_calibration_samples=False,
        )
    oneshot(model=model, processor=tokenizer, recipe=modernize(recipe), **calibration)
    if model.config.model_type == "lfm2_moe":  # under any but their names on disk, the experts reload as random values
        model._weight_conversions = [
            WeightRenaming(rf"experts\.(\d+)\.{disk}\.", rf"experts.\1.{name}.") for disk, name in EXPERT_NAMES.items()
        ]
    model.save_pretrained(output, save_compressed=True, quantization_format=forced_format)
    tokenizer.save_pretrained(output)


def run_model_free(source: str, recipe: Path, output: str) -> None:
    """This route takes a preset in place of a recipe. On a CPU it ignores `max_workers`, and uses torch's threads."""
    match [group for stage in yaml.safe_load(modernize(recipe)).values() for group in stage.values()]:
        case [{"QuantizationModifier": {"scheme": str(scheme), "ignore": ignore, **keys}, **others}] if (
            not keys | others
        ):
            # It sees no classes, so it would take the embedding for a Linear.
            model_free_ptq(source, output, scheme=scheme, ignore=[*ignore, "re:.*embed_tokens"], device="cpu")
        case _:
            raise SystemExit(f"{recipe}: model_free_ptq needs one QuantizationModifier with only `scheme` and `ignore`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--recipe", type=Path, required=True)
    parser.add_argument("--route", choices=["oneshot", "model_free_ptq"], default="oneshot")
    parser.add_argument("--data", type=Path, help="lines written by windows.py, for oneshot")
    dtypes = ["auto", "float32", "bfloat16", "float16"]
    parser.add_argument("--dtype", choices=dtypes, default="float32", help="for oneshot; auto is the model's own")
    parser.add_argument("-o", "--output", required=True)
    args = parser.parse_args()

    start = time.monotonic()
    if args.route == "oneshot":
        rows = [json.loads(line)["input_ids"] for line in args.data.read_text().splitlines()] if args.data else None
        run_oneshot(args.model, args.recipe, args.output, args.dtype, rows)
    else:
        run_model_free(args.model, args.recipe, args.output)
    print(json.dumps(dict(llmcompressor=version("llmcompressor"), seconds=round(time.monotonic() - start, 2))))


if __name__ == "__main__":
    main()
