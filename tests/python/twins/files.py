"""Writes the files of a checkpoint."""

import json

from safetensors.torch import save_file


def write_json(path, value):
    path.write_text(json.dumps(value, indent=2, sort_keys=True) + "\n", encoding="utf-8")


def write_shards(folder, tensors, shard_bytes, stem="model"):
    """Shards and their index, cut by size so that layers straddle files."""
    shards, total = {}, 0
    for name in sorted(tensors):
        shards.setdefault(total // shard_bytes, {})[name] = tensors[name]
        total += tensors[name].nbytes
    weight_map = {}
    for number, shard in enumerate(shards.values(), 1):
        file = f"{stem}-{number:05d}-of-{len(shards):05d}.safetensors"
        save_file(shard, folder / file, {"format": "pt"})
        weight_map |= dict.fromkeys(shard, file)
    write_json(folder / f"{stem}.safetensors.index.json", {"metadata": {"total_size": total}, "weight_map": weight_map})
