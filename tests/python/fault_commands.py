"""The commands that faults are injected into. Between them they reach every method, container and decoder."""

import gzip
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq

from common import quantization, random_rows, write_recipe, write_rows
from twins import make_twin
from twins.pictures import write_picture_rows

TINY = {"layers": 2, "hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "head_dim": 16}
FEW = ["--samples", 2, "--seq-len", 16]
QUESTION = 'What is the "first" thing that they would say about it? \N{HOT BEVERAGE}'
CHAT = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": "That there is more to it."}]
TOOL = {"type": "function", "function": {"name": "add", "description": QUESTION, "parameters": {"most": 1.5}}}
RESUMED = ["spilled", "mix", "without data"]


def write_data(folder):
    chats = "".join(json.dumps({"messages": CHAT, "tools": [TOOL], "n": n}) + "\n" for n in range(3))
    (folder / "chats.jsonl").write_text(chats)
    (folder / "chats.jsonl.gz").write_bytes(gzip.compress(chats.encode()))
    with pa.CompressedOutputStream(str(folder / "list.json.zst"), "zstd") as packed:
        packed.write(json.dumps([{"instruction": QUESTION, "input": "", "output": 1.5}] * 2).encode())
    (folder / "table.csv").write_text("question,answer\n" + '"What, then?",All of it\n' * 3, encoding="utf-16")
    spelled = [{"prompt": repr(CHAT[:1]), "completion": repr(CHAT[1:])}, json.dumps({"messages": CHAT})]
    (folder / "spelled.jsonl").write_text("".join(json.dumps(row) + "\n" for row in spelled))
    (folder / "prose.txt").write_text(QUESTION * 20)
    (folder / "parts").mkdir()
    table = pa.table({"messages": [CHAT] * 3, "n": [1.5, 2, 3]})
    for codec in ("snappy", "zstd", "gzip"):
        pq.write_table(table, folder / f"parts/{codec}.parquet", compression=codec, row_group_size=2)
    (folder / "table.parquet.gz").write_bytes(gzip.compress((folder / "parts/snappy.parquet").read_bytes()))
    write_rows(folder, random_rows(9, 16))
    (folder / "long").mkdir()
    write_rows(folder / "long", random_rows(64, 64, 64))


def write_recipes(folder):
    smooth = {"SmoothQuantModifier": {"smoothing_strength": 0.8}}
    mappings = [{"smooth_layer": "re:.*input_layernorm", "balance_layers": ["re:.*q_proj", "re:.*k_proj"]}]
    recipes = {
        "gptq": {
            "AWQModifier": {"mappings": mappings},
            "GPTQModifier": quantization(ignore=["lm_head", "re:.*absent"]),
        },
        "static": smooth | {"QuantizationModifier": {"scheme": "FP8", "targets": "Linear", "ignore": ["lm_head"]}},
        "experts": {"GPTQModifier": quantization(ignore=["lm_head", "re:.*gate$"])},
        "tower": {"AWQModifier": {}, "QuantizationModifier": {"scheme": "W8A8", "targets": "Linear"}},
    }
    for name, modifiers in recipes.items():
        write_recipe(folder, **modifiers).rename(folder / f"{name}.yaml")


def make_commands(folder, quern):
    """By name, the arguments of each command and the folder that it starts in, if that is not empty."""
    dense = make_twin(folder / "dense", "llama", shard_bytes=40_000, **TINY)
    (dense / "README.md").write_text("---\nlicense: mit\n---\nA model.\n")
    plain = shutil.copytree(dense, folder / "plain", ignore=shutil.ignore_patterns("chat_template*"))
    experts = make_twin(folder / "experts", "qwen3_moe", num_experts=3, moe_intermediate_size=32, **TINY)
    tower = {"depth": 1, "out_hidden_size": TINY["hidden_size"]}
    hybrid = make_twin(folder / "hybrid", "qwen3_5", **TINY | {"layers": 4}, vision_config=tower)
    gemma = make_twin(
        folder / "gemma", "gemma4", layers=2, intermediate_size=32, vision_config={"num_hidden_layers": 1}
    )
    write_data(folder)
    write_recipes(folder)
    png = write_picture_rows(folder, [1], sizes=[(45, 37)])
    jpeg = write_picture_rows(folder, [1], sizes=[(45, 37)], seed=1, suffix="jpg")
    w4, bundle = ["--scheme", "W4A16", "--group-size", 32], ["--scheme", "W8A8_SMOOTH"]

    def data(*names):
        return [word for name in names for word in ("--data", folder / name)] + FEW

    def quantize(model, *how, before=None):
        return ["quantize", model, *how, "-o", "out", "--json", "--quiet"], before

    def other(*args):
        return [*args, "--quiet"], None

    def spilling(model, *how):
        """With a byte less than it would like, the hidden states go to disk in batches of two samples."""
        how = [*how, "--data", folder / "long/rows.jsonl", "--samples", 3, "--seq-len", 64, "--threads", 1]
        forecast = json.loads(quern("plan", model, *how, "--json").stdout)
        how += ["--memory", forecast["peak_memory"] - 1]
        assert json.loads(quern("plan", model, *how, "--json").stdout)["spilled"]
        return quantize(model, *how)

    ids = data("rows.jsonl")
    quern("quantize", dense, *w4, *ids, "-o", folder / "old/out")
    quern("quantize", dense, *bundle, *ids, "-o", folder / "bundle")
    evaluation = ["--eval", folder / "prose.txt", "--eval-samples", 2]
    return {
        "plan": other("plan", dense, "--recipe", folder / "gptq.yaml", "--json"),
        "inspect": (["inspect", folder / "old/out", "--json"], None),
        "tokenize": other("tokenize", dense, "--show", *data("chats.jsonl.gz", "list.json.zst")),
        "tokenize CSV": other("tokenize", dense, *data("table.csv", "rows.jsonl")),
        "tokenize spelled rows": other("tokenize", dense, "--data", folder / "spelled.jsonl"),
        "tokenize Parquet": other("tokenize", dense, "--data", folder / "parts", "--data", folder / "table.parquet.gz"),
        "tokenize without a template": other("tokenize", plain, *data("chats.jsonl", "prose.txt")),
        "eval": other("eval", dense, folder / "old/out", "--json", *data("prose.txt")),
        "without data": quantize(dense, "--scheme", "FP8_DYNAMIC"),
        "replacing": quantize(dense, "--scheme", "NVFP4", *ids, "--force", "--no-sync", before=folder / "old"),
        "AWQ": quantize(dense, *w4, *data("chats.jsonl"), *evaluation),
        "GPTQ": quantize(dense, "--recipe", folder / "gptq.yaml", "--strict", *data("table.csv")),
        "SmoothQuant": quantize(dense, "--recipe", folder / "static.yaml", *data("parts")),
        "built-in text": quantize(dense, "--scheme", "W8A8", *FEW),
        "refine": quantize(dense, *w4, "--refine", *ids),
        "mix": quantize(dense, *w4, "--scheme", "W8A16", "--bits", 6, *ids),
        "bundle": quantize(dense, *bundle, *ids),
        "manifest": quantize(dense, "--recipe", folder / "bundle/quant_manifest.json", *ids),
        "inspect a bundle": (["inspect", folder / "bundle"], None),
        "experts": quantize(experts, "--recipe", folder / "experts.yaml", *ids),
        "experts refined": quantize(experts, *w4, "--refine", *ids, *evaluation),
        "spilled": spilling(dense, *w4),
        "spilled experts": spilling(experts, "--recipe", folder / "experts.yaml"),
        "spilled and refined": spilling(experts, *w4, "--refine"),
        "Qwen's tower": quantize(hybrid, "--recipe", folder / "tower.yaml", *data(png)),
        "Gemma's tower": quantize(gemma, *bundle, *data(jpeg), "--eval", jpeg),
    }
