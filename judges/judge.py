"""Load a checkpoint and its source in transformers, and print how far apart they are as JSON.

Both run in float32. Exits 1 if the checkpoint has missing, unexpected or misshapen tensors,
which transformers only warns about, or if its logits are not finite.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from windows import windows


def load(name: str | Path, dtype: torch.dtype | str = torch.float32) -> tuple[Any, list[str]]:
    """The model, and the tensors that did not load cleanly."""
    config = AutoConfig.from_pretrained(name)
    kind = AutoModelForImageTextToText if hasattr(config, "text_config") else AutoModelForCausalLM
    model, info = kind.from_pretrained(name, dtype=dtype, output_loading_info=True)
    return model.eval(), sorted(f"{what}: {key}" for what, keys in info.items() for key in keys)


def widen(linear: torch.nn.Linear, _: Any) -> None:
    """FP4 weights are unpacked on the first call, and always to bf16."""
    if getattr(linear, "weight", None) is not None and linear.weight.dtype == torch.bfloat16:
        linear.weight.data = linear.weight.data.float()


def load_in_float32(checkpoint: str | Path) -> tuple[Any, list[str]]:
    """As `load`, for a checkpoint of any format that is to be run."""
    model, faults = load(checkpoint)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(widen)
    return model, faults


@torch.no_grad()
def distance(source: Any, other: Any, rows: list[list[int]]) -> dict[str, float]:
    """Means over every position that has a next token. KL is KL(source || other) in nats."""
    sums, count = torch.zeros(4, dtype=torch.float64), 0
    for row in rows:
        ids = torch.tensor([row])
        p, q = (m(input_ids=ids, use_cache=False).logits[0, :-1].float().log_softmax(-1) for m in (source, other))
        following = ids[0, 1:, None]
        terms = [p.exp() * (p - q), p.argmax(-1) == q.argmax(-1), -p.gather(1, following), -q.gather(1, following)]
        sums += torch.stack([term.sum() for term in terms])
        count += len(p)
    kl, top1, source_loss, loss = (sums / count).tolist()
    return dict(kl=kl, top1=top1, source_perplexity=math.exp(source_loss), perplexity=math.exp(loss), tokens=count)


def judge(
    source: str | Path, checkpoint: str | Path, text: Path, samples: int = 16, length: int = 512
) -> dict[str, Any]:
    """The distance on windows of `text`, and the checkpoint's load faults."""
    other, faults = load_in_float32(checkpoint)
    result = distance(load(source)[0], other, windows(source, text, samples, length))
    return dict(result, load_faults=len(faults), first_faults=faults[:3])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("checkpoint")
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--seq-len", type=int, default=512)
    args = parser.parse_args()
    report = judge(args.source, args.checkpoint, args.text, args.samples, args.seq_len)
    print(json.dumps(report))
    return 1 if report["load_faults"] or not math.isfinite(report["kl"]) else 0


if __name__ == "__main__":
    sys.exit(main())
