"""Times quern on the GPU, with a generated model in the shapes of Llama 3 8B. Prints a line of JSON for each job.

GPU_BENCH=small takes a model and samples that an emulated GPU can manage, to try the steps.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

from generated import LLAMA_3_8B, generate

RECIPES = Path(__file__).parent / "recipes"
SMALL = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "head_dim": 4, "vocab_size": 512}
JOBS: dict[str, list[object]] = {
    "AWQ": ["--scheme", "W4A16"],
    "GPTQ": ["--recipe", RECIPES / "gptq-w4-g32.yaml"],
    "SmoothQuant": ["--scheme", "W8A8"],
}


def timed(name: str, *command: object) -> None:
    start = time.monotonic()
    words = [str(word) for word in (*command, "--device", "cuda", "--json")]
    report = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    kept = {key: report[key] for key in ("tokens", "device", "kl") if key in report}
    print(json.dumps({"job": name, "seconds": round(time.monotonic() - start, 1), **kept}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("folder", type=Path, help="for the model and one checkpoint: 30 GB")
    args = parser.parse_args()
    sizes, samples, length = (SMALL, 16, 32) if os.environ.get("GPU_BENCH") == "small" else ({}, 256, 512)
    config = LLAMA_3_8B | sizes
    model, output, data = generate(args.folder / "model", config), args.folder / "out", args.folder / "rows.jsonl"
    ids, rng = range(config["vocab_size"]), random.Random(0)
    data.write_text("".join(json.dumps({"input_ids": rng.choices(ids, k=length)}) + "\n" for _ in range(samples)))
    for name, how in JOBS.items():
        os.sync()
        timed(name, args.program, "quantize", model, *how, "--data", data, "-o", output)
        timed(f"eval of {name}", args.program, "eval", model, output, "--data", data, "--samples", 32)
        shutil.rmtree(output)


if __name__ == "__main__":
    main()
