"""Seeded synthetic pictures, data rows that show them, and what transformers makes of those rows."""

import json

import numpy as np
from PIL import Image, ImageDraw

from .tokenizer import WORDS

# Width and height. Few are whole patches or whole windows; the twins' processors enlarge one and shrink one.
SIZES = [(150, 90), (84, 140), (112, 112), (45, 37), (333, 251), (201, 70), (99, 127), (170, 141)]


def draw_picture(seed, width, height):
    """An RGB picture with smooth parts, sharp edges and grain."""
    rng = np.random.default_rng(seed)
    corners = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    picture = corners.resize((width, height), Image.Resampling.BILINEAR)
    pen = ImageDraw.Draw(picture)
    for shape in [pen.rectangle, pen.ellipse, pen.line] * 4:
        box = np.sort(rng.integers((width, height), size=(2, 2)), axis=0)
        shape(box.ravel().tolist(), fill=tuple(rng.integers(256, size=3).tolist()))
    grainy = np.asarray(picture) + rng.normal(0, 10, (height, width, 3))
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8))


def write_pictures(folder, count, *, seed=0, sizes=SIZES, suffix="png"):
    """The paths of `count` new files, whose sizes go round `sizes`."""
    paths = [folder / f"picture-{seed}-{index}.{suffix}" for index in range(count)]
    for index, path in enumerate(paths):
        draw_picture((seed, index), *sizes[index % len(sizes)]).save(path)
    return paths


def conversation(rng, paths):
    """A question about the pictures, with words before each of them but the first, and its answer."""

    def words(count):
        return {"type": "text", "text": " ".join(rng.choice(WORDS.split(), count))}

    parts = [part for path in paths for part in (words(3), {"type": "image", "image": str(path)})][1:]
    return [{"role": "user", "content": [*parts, words(12)]}, {"role": "assistant", "content": [words(24)]}]


def write_picture_rows(folder, counts=(1,) * 8, *, seed=0, **options):
    """The path of a JSONL file of chats, with counts[i] pictures in row i. `options` go to write_pictures."""
    rng, paths = np.random.default_rng(seed), iter(write_pictures(folder, sum(counts), seed=seed, **options))
    rows = [{"messages": conversation(rng, [next(paths) for _ in range(count)])} for count in counts]
    path = folder / f"pictures-{seed}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def picture_prompts(model, rows):
    """For each row of such a file, the arguments of the model's forward pass, made by transformers' processor."""
    from transformers import AutoProcessor

    from judge import prompt_of

    processor = AutoProcessor.from_pretrained(model)
    return [prompt_of(processor, json.loads(line)["messages"]) for line in rows.read_text().splitlines()]
