"""Answer a prompt with a bundle, always taking the likeliest token."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AutoProcessor, AutoTokenizer

from .files import check_marker
from .loading import LOCAL, load


def open_picture(path: Path) -> Any:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as picture:
            return ImageOps.exif_transpose(picture).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path}: not a picture that can be read ({error}); give a JPEG or PNG file") from error


def text_inputs(tokenizer: Any, prompt: str) -> Any:
    if not tokenizer.chat_template:
        return tokenizer(prompt, return_tensors="pt")
    chat = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")


def picture_inputs(folder: Path, prompt: str, paths: list[Path]) -> Any:
    pictures = [open_picture(path) for path in paths]
    processor = AutoProcessor.from_pretrained(folder, **LOCAL)
    if not hasattr(processor, "image_processor"):
        raise ValueError(f"{folder}: has no processor for pictures; leave out --image")
    parts = [*({"type": "image"} for _ in pictures), {"type": "text", "text": prompt}]
    text = processor.apply_chat_template([{"role": "user", "content": parts}], add_generation_prompt=True)
    return processor(text=[text], images=pictures, add_special_tokens=False, return_tensors="pt")


def answer(args: argparse.Namespace) -> str:
    check_marker(args.folder)  # before transformers can take a missing folder for a name on the hub
    tokenizer = AutoTokenizer.from_pretrained(args.folder, **LOCAL)
    inputs = picture_inputs(args.folder, args.prompt, args.image) if args.image else text_inputs(tokenizer, args.prompt)
    model = load(args.folder, getattr(torch, args.dtype) if args.dtype else None, args.device)
    ids = model.generate(**inputs.to(args.device), max_new_tokens=args.max_new_tokens, do_sample=False)
    return str(tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m quern_bundle", description=__doc__)
    parser.add_argument("folder", type=Path, help="a bundle, as quern writes it with --scheme W8A8_SMOOTH")
    parser.add_argument("--prompt", required=True, help="the user's turn, or plain text if there is no chat template")
    parser.add_argument("--image", type=Path, nargs="+", action="extend", help="picture files, shown before the prompt")
    parser.add_argument("--max-new-tokens", type=int, default=128, metavar="N", help="default: %(default)s")
    parser.add_argument("--dtype", choices=["float32", "bfloat16", "float16"], help="default: the source's")
    parser.add_argument("--device", default="cpu", help="default: %(default)s")
    args = parser.parse_args(words)
    try:
        torch.empty(0, device=args.device)
    except (AssertionError, ImportError, RuntimeError) as error:
        parser.error(f"--device {args.device}: {str(error).splitlines()[0]}")
    try:
        print(answer(args))
    except (ImportError, OSError, ValueError) as error:
        print(f"quern_bundle: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
