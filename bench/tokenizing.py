"""Tokenizing: quern beside Hugging Face's `tokenizers`, on many rows and on one long text.

The ids must be equal, and quern no slower.
"""

import json
import os
import random
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, trainers

import wikitext
from measure import Json, Setting
from places import REAL_MODEL, ROOT, model_folder

MARK = "\u2581"
PIECES, ADDED_TOKENS = 262_144, 6_400  # about Gemma 3's
METHODS = ("encode_batch", "encode_batch_fast")
RUNS = 3


def pad_model(vocab: dict[str, int], merges: list[tuple[str, str]]) -> None:
    """Joins pieces at random. Like a converted SentencePiece model, the result has several merges for a piece."""
    rng = random.Random(0)
    ends = [piece for piece in vocab if piece.isalpha() and len(piece) < 4 and piece.islower()]
    while len(vocab) < PIECES:
        left, right = rng.choice(["", MARK]) + rng.choice(ends), rng.choice(ends)
        if left in vocab and left + right not in vocab:
            vocab[left + right] = len(vocab)
            merges.append((left, right))
    known = set(merges)
    cuts = ((piece[:i], piece[i:]) for piece in vocab if not piece.startswith("<") for i in range(1, len(piece)))
    merges += [cut for cut in cuts if cut[0] in vocab and cut[1] in vocab and cut not in known]


def write_gemma_style(folder: Path, text: str) -> Path:
    """Gemma's tokenizer is gated, so this one has its parts and size, and merges that were learnt from `text`."""
    added = ["<pad>", "<eos>", "<bos>", "<unk>", *("\n" * n for n in range(1, 32)), *(MARK * n for n in range(2, 32))]
    added += [f"<unused{i}>" for i in range(ADDED_TOKENS - len(added))]
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    first = added + [f"<0x{byte:02X}>" for byte in range(256)]
    learner.train_from_iterator(text.splitlines(), trainers.BpeTrainer(special_tokens=first, show_progress=False))
    model = json.loads(learner.to_str())["model"]
    vocab, merges = model["vocab"], [(left, right) for left, right in model["merges"]]
    pad_model(vocab, merges)
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", MARK)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def file_alone(model: Path, folder: Path) -> Path:
    """`tokenizers` reads only tokenizer.json, and the files beside it could make quern do other work."""
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_bytes((model / "tokenizer.json").read_bytes())
    return folder


def best_run(commands: list[list[object]], count: int, threads: int) -> tuple[Json, list[list[int]]]:
    """The least of each figure, and the ids. Each run is a new process, so no cache of words is warm."""
    env, runs = os.environ | {"RAYON_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": "true"}, []
    for command in commands * RUNS:
        words = ["time", f"--output={os.devnull}", *map(str, command)]  # a small parent, as in measure.py
        lines = subprocess.run(words, env=env, stdout=subprocess.PIPE, check=True).stdout.splitlines()
        runs.append(json.loads(lines[-1]))
    best = {key: min(run[key] for run in runs) for key in ("seconds", "open_seconds", "open_peak_mib")}
    return best, [json.loads(line) for line in lines[:count]]


def compare(tokenizer: Path, texts: list[str], setting: Setting) -> Json:
    file = setting.folder / "texts.json"
    file.write_text(json.dumps(texts))
    probe, peer = setting.program.parent / "tests/c/probe_tokenize", Path(__file__).with_name("tokenizers_peer.py")
    ours, ids = best_run([[probe, tokenizer, setting.threads, file]], len(texts), setting.threads)
    commands: list[list[object]] = [[sys.executable, peer, tokenizer, method, file] for method in METHODS]
    theirs, wanted = best_run(commands, len(texts), setting.threads)
    differing = [i for i, (got, want) in enumerate(zip(ids, wanted, strict=True)) if got != want]
    return ours | {"tokenizers": theirs, "bytes": len("".join(texts).encode()), "differing": differing}


@dataclass(frozen=True)
class TokenizingCase:
    model: str = REAL_MODEL  # has the byte-level tokenizer

    def title(self) -> str:
        return f"WikiText-2 by the tokenizer of {self.model}, and by a generated one in Gemma's style and size"

    def run(self, setting: Setting) -> Iterator[tuple[str, Json]]:
        beside = ROOT.parent / "shared/data"
        texts = setting.texts or (beside if beside.is_dir() else wikitext.download(setting.folder.parent / "texts"))
        text = "".join((texts / name).read_text("utf-8") for name in (wikitext.CALIBRATION, wikitext.EVALUATION))
        styles = {
            "byte-level": file_alone(model_folder(self.model), setting.folder / "byte-level"),
            "Gemma": write_gemma_style(setting.folder / "gemma", text),
        }
        for style, folder in styles.items():
            yield f"{style}, rows", compare(folder, text.splitlines(), setting)
            yield f"{style}, one text", compare(folder, [text], setting)

    def print_table(self, results: dict[str, Json]) -> None:
        print(f"{'quern / tokenizers':22}{'MB a second':>16}{'Ratio':>8}{'Seconds to open':>18}{'Peak MiB then':>16}")
        for name, ours in results.items():
            both = ours, ours["tokenizers"]
            rates = " / ".join(f"{ours['bytes'] / tool['seconds'] / 1e6:.1f}" for tool in both)
            opening = " / ".join(f"{tool['open_seconds']:.2f}" for tool in both)
            peaks = " / ".join(str(tool["open_peak_mib"]) for tool in both)
            print(f"{name:22}{rates:>16}{both[1]['seconds'] / ours['seconds']:7.1f}x{opening:>18}{peaks:>16}")
        print(f"The best of {RUNS} runs; for tokenizers, of the quicker of {' and '.join(METHODS)}.")
        faults = [name for name, result in results.items() if result["differing"]]
        print(f"FAULT: the ids differ for {'; '.join(faults)}" if faults else "All ids are equal.")
        slower = [name for name, ours in results.items() if ours["seconds"] > ours["tokenizers"]["seconds"]]
        print(f"FAULT: quern is slower for {'; '.join(slower)}" if slower else "quern is at least as fast in each.")
