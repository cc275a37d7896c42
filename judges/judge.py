"""Load a checkpoint and its source in transformers, and print how far apart they are as JSON.

Both run in float32. Exits 1 if the checkpoint has missing, unexpected or misshapen tensors,
which transformers only warns about, or if its logits are not finite. A bundle is loaded by quern_bundle.
"""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor

from windows import windows

QUESTION = "What is in the picture, and how many of them are there?"
Prompt = list[int] | dict[str, Any]  # token ids, or all the arguments of a forward pass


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


def load_bundle(folder: str | Path) -> Any:
    """By this tree's package, whether or not one is installed."""
    if (package := str(Path(__file__).resolve().parents[1] / "python")) not in sys.path:
        sys.path.insert(0, package)
    import quern_bundle

    return quern_bundle.load(folder, torch.float32)


def load_in_float32(checkpoint: str | Path) -> tuple[Any, list[str]]:
    """As `load`, for a checkpoint of any format that is to be run. A bundle's faults are exceptions."""
    if (Path(checkpoint) / "quant_manifest.json").exists():
        return load_bundle(checkpoint), []
    model, faults = load(checkpoint)
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(widen)
    return model, faults


def prompt_of(processor: Any, messages: list[dict[str, Any]], **options: Any) -> dict[str, Any]:
    """The model's inputs for a chat whose pictures are {"type": "image", "image": PATH}."""
    from transformers.image_utils import load_image

    parts = [part for turn in messages if isinstance(turn["content"], list) for part in turn["content"]]
    images = [load_image(part["image"]) for part in parts if part["type"] == "image"]
    text = processor.apply_chat_template(messages, **options)
    return dict(processor(text=[text], images=images or None, return_tensors="pt", add_special_tokens=False))


def image_prompts(source: str | Path, images: Sequence[Path]) -> list[dict[str, Any]]:
    """QUESTION, asked of each picture."""
    processor = AutoProcessor.from_pretrained(source)
    asked = ([{"type": "image", "image": str(path)}, {"type": "text", "text": QUESTION}] for path in images)
    return [prompt_of(processor, [{"role": "user", "content": parts}], add_generation_prompt=True) for parts in asked]


@torch.no_grad()
def distance(source: Any, other: Any, prompts: Sequence[Prompt]) -> dict[str, float]:
    """Means over every position that has a next token. KL is KL(source || other) in nats."""
    sums, count = torch.zeros(4, dtype=torch.float64), 0
    for prompt in prompts:
        inputs = prompt if isinstance(prompt, dict) else dict(input_ids=torch.tensor([prompt]))
        p, q = (m(**inputs, use_cache=False).logits[0, :-1].float().log_softmax(-1) for m in (source, other))
        following = inputs["input_ids"][0, 1:, None]
        terms = [p.exp() * (p - q), p.argmax(-1) == q.argmax(-1), -p.gather(1, following), -q.gather(1, following)]
        sums += torch.stack([term.sum() for term in terms])
        count += len(p)
    kl, top1, source_loss, loss = (sums / count).tolist()
    return dict(kl=kl, top1=top1, source_perplexity=math.exp(source_loss), perplexity=math.exp(loss), tokens=count)


def verdict(source: str | Path, checkpoint: str | Path, prompts: Sequence[Prompt]) -> dict[str, Any]:
    """The distance, and the checkpoint's load faults."""
    other, faults = load_in_float32(checkpoint)
    return dict(distance(load(source)[0], other, prompts), load_faults=len(faults), first_faults=faults[:3])


def judge(
    source: str | Path, checkpoint: str | Path, text: Path, samples: int = 16, length: int = 512
) -> dict[str, Any]:
    """The verdict on windows of `text`."""
    return verdict(source, checkpoint, windows(source, text, samples, length))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("checkpoint")
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--text", type=Path, help="judge on windows of this text")
    data.add_argument("--images", type=Path, nargs="+", help="judge on one question about each of these pictures")
    parser.add_argument("--samples", type=int, default=16)
    parser.add_argument("--seq-len", type=int, default=512)
    args = parser.parse_args()
    if args.images:
        report = verdict(args.source, args.checkpoint, image_prompts(args.source, args.images))
    else:
        report = judge(args.source, args.checkpoint, args.text, args.samples, args.seq_len)
    print(json.dumps(report))
    return 1 if report["load_faults"] or not math.isfinite(report["kl"]) else 0


if __name__ == "__main__":
    sys.exit(main())
