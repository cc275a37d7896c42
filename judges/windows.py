"""Print evenly spaced windows of a text as {"input_ids": [...]} lines, so that two tools see the same tokens."""

import argparse
import json
from pathlib import Path

from transformers import AutoTokenizer


def windows(model: str | Path, text: Path, samples: int, length: int) -> list[list[int]]:
    tokenizer = AutoTokenizer.from_pretrained(model)
    ids = tokenizer(text.read_text(encoding="utf-8"), add_special_tokens=False, verbose=False).input_ids
    step = len(ids) // samples
    if step < length:
        raise SystemExit(f"{text} has {len(ids)} tokens, too few for {samples} windows of {length}")
    return [ids[i * step : i * step + length] for i in range(samples)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=32)
    parser.add_argument("--seq-len", type=int, default=512)
    args = parser.parse_args()
    for row in windows(args.model, args.text, args.samples, args.seq_len):
        print(json.dumps({"input_ids": row}))


if __name__ == "__main__":
    main()
