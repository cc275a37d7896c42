"""The inputs from which each fuzz target starts. A target's file says what its parts are."""

import gzip
import json
import random
import struct
import subprocess
from pathlib import Path

import torch  # noqa: F401 (before pyarrow; see conftest.py)

# isort: split
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import parquet_random
import picture_files
import template_cases
from places import ROOT
from twins import BY_NAME, chat_templates, make_twin
from twins.tokenizer import SPACE, SPLIT

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Where is the mill?"}]
ANSWER = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}]}
ROWS = [
    {"text": 'A "mill", é\n中😀', "id": 1.5},
    {"input_ids": [1, 2, 3], "attention_mask": [1, 1, 0]},
    {"messages": [*CHAT, ANSWER], "tools": [{"type": "function", "function": {"name": "f"}}]},
    {"messages": [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "a"}]}], "images": ["a"]},
    {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "e"}], "system": "s"},
    {"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]},
    {"prompt": "A mill ", "completion": "grinds."},
    {"prompt": CHAT, "chosen": [{"role": "assistant", "content": "e"}], "documents": [{"text": "a"}]},
    {"story": "The mill by the river has ground rye for a century.", "meta": {"note": "a e"}},
]


def joined(*parts):
    """Anything but bytes and text becomes JSON."""
    texts = (part if isinstance(part, bytes | str) else json.dumps(part, ensure_ascii=False) for part in parts)
    return b"\n=====\n".join(text.encode() if isinstance(text, str) else text for text in texts)


def tensors_in(path):
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return {name: [entry["dtype"], *entry["shape"]] for name, entry in header.items() if name != "__metadata__"}


def json_in(path):
    return json.loads(path.read_text()) if path.exists() else ""


class Seeds:
    """A method for each target."""

    def __init__(self, quern: Path, scratch: Path):
        self.quern, self.scratch = quern, scratch

    def twin(self, family, **options):
        return make_twin(self.scratch / f"{family}{len(options)}", family, **options)

    def quantized(self, family, scheme):
        model, output = self.twin(family, layers=1), self.scratch / scheme
        how = ["--scheme", scheme, "--samples", "1", "--seq-len", "4", "--threads", "1", "--no-sync"]
        subprocess.run([self.quern, "quantize", model, *how, "-o", output], check=True, capture_output=True)
        return output

    def safetensors(self):
        def shard(**shapes):
            header, end = {"__metadata__": {"format": "pt"}}, 0
            for name, (dtype, size, *shape) in shapes.items():
                header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + size]}
            return json.dumps(header).encode() + b"\n" + bytes(end)

        first, second = shard(a=("BF16", 12, 2, 3), b=("F32", 4)), shard(c=("U8", 0, 0, 7), d=("F8_E4M3", 2, 1, 2, 1))
        yield first
        yield struct.pack("<Q", second.index(b"\n") + 1) + second
        yield joined(first, second, {"weight_map": {"a": "a.safetensors", "c": "b.safetensors"}})

    def recipe(self):
        mapping = {"smooth_layer": "re:.*input_layernorm$", "balance_layers": ["re:.*[qkv]_proj"]}
        search = {"observer": "mse", "observer_kwargs": {"maxshrink": 0.2, "grid": 30, "patience": 2, "norm": 2}}
        blocks = {"type": "float", "strategy": "block", "block_structure": [64, 32]}
        groups = {
            "a": {"targets": ["re:.*mlp"], "weights": {"num_bits": 3, "group_size": 32, "symmetric": False, **search}},
            "b": {"targets": ["Linear"], "weights": blocks, "input_activations": {"type": "float", "dynamic": True}},
            "c": {"targets": ["Embedding"], "weights": {"strategy": "channel"}, "format": "pack-quantized"},
        }
        ordered = {"group_size": 32, "actorder": "weight", "observer": "imatrix_mse"}
        stages = [
            {"QuantizationModifier": {"config_groups": groups, "kv_cache_scheme": {"type": "float"}}},
            {"AWQModifier": {"mappings": [mapping], "duo_scaling": "both", "n_grid": 9, "scheme": "W4A16_ASYM"}},
            {
                "SmoothQuantModifier": {"mappings": [[["re:.*[qkv]_proj"], "re:.*input_layernorm"]], "ignore": ["a"]},
                "GPTQModifier": {"scheme": {"W8A8": ["re:.*attn"]}, "dampening_frac": 0.1, "actorder": "static"},
                "QuantizationModifier": {"scheme": "MXFP4", "targets": "re:.*mlp", "weight_observer": "minmax"},
            },
            {"QuantizationModifier": {"kv_cache_scheme": {"type": "float"}}},
            {
                "IMatrixGatherer": {},
                "GPTQModifier": {"config_groups": {"a": {"targets": "Linear", "weights": ordered}}},
            },
            {"AutoRoundModifier": {"scheme": "W4A16", "iters": 50, "ignore": ["lm_head"]}},
        ]
        yield from (joined({"a_stage": {"b_modifiers": modifiers}}) for modifiers in stages)
        yield b"""%YAML 1.1
---
a_stage:
  b_modifiers:
    QuantizationModifier:
      config_groups:
        a: &a {targets: ['re:.*attn'], weights: {num_bits: 0x4, group_size: !!int "32", symmetric: yes}}
        b: {<<: [*a], targets: [!!str "re:.*mlp"], input_activations: ~}
      ignore:
        - >-
          lm_head
"""
        for path in sorted((ROOT / "bench/recipes").glob("*.yaml")):
            yield from (path.read_bytes(), joined(yaml.safe_load(path.read_text())))

    def config(self):
        def parts(folder, preset="", **changes):
            processor = [json_in(folder / f"{name}_config.json") for name in ("preprocessor", "processor")]
            tensors = tensors_in(folder / "model.safetensors")
            return joined(json_in(folder / "config.json") | changes, tensors, preset, *processor)

        for family in BY_NAME:
            folder = self.twin(family)
            yield parts(folder, "W8A8")
            if "moe" in family or family in ("llama", "gemma3"):
                yield parts(folder, "FP8_DYNAMIC", model_type="stranger")
        llama = self.twin("llama", layers=1)
        for kind in ("linear", "dynamic", "yarn", "llama3"):
            factors = {"factor": 2.0, "low_freq_factor": 1, "high_freq_factor": 4, "beta_fast": 32}
            rope = {"rope_type": kind, "original_max_position_embeddings": 64, **factors}
            yield parts(llama, "W4A16", rope_scaling=rope)
        for scheme in ("W4A16_ASYM", "NVFP4", "FP8", "MXFP4"):
            yield parts(self.quantized("llama", scheme))
        yield parts(self.quantized("qwen3_moe", "W8A16"))

    def bundle(self):
        folder = self.quantized("qwen2", "W8A8_SMOOTH")
        manifest = json_in(folder / "quant_manifest.json")
        yield joined(manifest, json_in(folder / "config.json"), tensors_in(folder / "bundle.safetensors"))
        short = {"method": manifest["method"], "quant_meta": {"model.layers.0.mlp.up_proj": {"smoothquant_alpha": 1}}}
        yield from (joined(manifest), joined(short), json.dumps(short).encode("utf-16"))

    def tokenizer(self):
        def step(kind, **fields):
            return {"type": kind, **fields}

        def description(space, normalizers, splitters, decoders, **options):
            pieces = ["<unk>", "<s>", "</s>", space, *"thea1\u00c3\u00a9", "<0xE4>", "<0xB8>", "<0xAD>", "<0x0A>"]
            merges = [["t", "h"], ["th", "e"], [space, "the"], ["a", "a"]]
            vocab = {piece: i for i, piece in enumerate(pieces + ["".join(pair) for pair in merges])}
            flags = {"single_word": True, "lstrip": True, "rstrip": True, "normalized": True, "special": False}
            single = [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]
            template = step("TemplateProcessing", single=single, special_tokens={"<s>": {"ids": [1]}})
            merges = [" ".join(pair) for pair in merges] if options.get("fuse_unk") else merges
            return {
                "added_tokens": [{"id": 1, "content": "<s>", "special": True}, {"id": 19, "content": "he a", **flags}],
                "normalizer": step("Sequence", normalizers=normalizers),
                "pre_tokenizer": step("Sequence", pretokenizers=splitters),
                "post_processor": step("Sequence", processors=[step("ByteLevel"), template]),
                "decoder": step("Sequence", decoders=decoders),
                "model": step("BPE", vocab=vocab, merges=merges, unk_token="<unk>", **options),
            }

        def replace(old, new, kind="String"):
            return step("Replace", pattern={kind: old}, content=new)

        words = step("Split", pattern={"Regex": SPLIT}, behavior="Isolated", invert=False)
        blanks = step("Split", pattern={"String": "a"}, behavior="MergedWithPrevious", invert=False)
        marks = step("Metaspace", replacement=SPACE, prepend_scheme="first", split=True)
        in_bytes = step("ByteLevel", add_prefix_space=True, use_regex=True)
        undo = [replace(SPACE, " "), step("ByteFallback"), step("Fuse"), step("Strip", content=" ", start=1, stop=0)]
        pieces = {"byte_fallback": True, "fuse_unk": True}
        descriptions = [
            description("\u0120", [step("NFC")], [words, in_bytes], [in_bytes], ignore_merges=True),
            description(SPACE, [step("Prepend", prepend=SPACE), replace(" ", SPACE)], [], undo, **pieces),
            description(SPACE, [step("NFKC"), replace(" +", " ", "Regex")], [blanks, marks], [marks], **pieces),
            description("\u0120", [step("NFD")], [step("Digits", individual_digits=True), in_bytes], [in_bytes]),
        ]
        text = "<s>the the  aaa 11 he a é e\u0301\u0323 中\n<x></s>"
        yield from (joined(each, text) for each in descriptions)
        for each, name, family in [
            (0, "Qwen2", "qwen2"),
            (1, "Llama", "llama"),
            (2, "Gemma", "gemma3"),
            (3, "GPT2", ""),
        ]:
            config = {"tokenizer_class": f"{name}Tokenizer", "eos_token": {"content": "</s>"}, "add_eos_token": True}
            listed = {"added_tokens_decoder": {"20": {"content": "<x>", "special": True}}} if each % 2 else {}
            template = "{{ bos_token }}{{ messages[0].content }}"
            config["chat_template"] = [{"name": "default", "template": template}] if each % 2 else template
            specials = {"bos_token": "<s>", "additional_special_tokens": ["<y>"]}
            yield joined(descriptions[each], text, config | listed, {"model_type": family}, specials, {"<x>": 20})

    def template(self):
        cases = template_cases
        sources = [*cases.WHOLE, *cases.WHITE_SPACE, *cases.STATEMENTS, *(f"{{{{ {e} }}}}" for e in cases.EXPRESSIONS)]
        sources += ["{{ strftime_now('%d %b %Y') }}", *(source for source, _ in cases.ROW_FAULTS[:3])]
        for source in sources:
            yield joined(source, {name: value for name, value in cases.DATA.items() if name in source})
        for source in sorted({chat_templates.template_of(family) for family in BY_NAME}):
            yield joined(source, {"messages": CHAT, "bos_token": "<s>", "eos_token": "", "add_generation_prompt": True})

    def csv(self):
        table = 'id,text,\r\n1,"a ""mill"",\nby the river",\r\n\r\nid,text,\r\n2,é中,\r\n'
        yield from (table.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-be"))
        yield gzip.compress(table.encode(), mtime=0)
        yield pa.compress(table.encode(), "zstd", asbytes=True)
        yield b"sep=,\ntext,a\0,a\0,,\nb,c,d,e\n"
        yield b"sep=;\nquestion;answer\na;e\nb;f\n"
        yield b'A title\n\nprompt\tcompletion\n"a\te\nb"\tf\n'
        yield b"left, right, right\nan old mill, 1, 2\nthe river, 3, 4\n"
        yield b'input_ids\n"[1, 2]"\n[3 4 5]\n'
        yield f'messages\n"{CHAT}"\n'.encode()
        yield joined("q|r\na|e\nb|f\n", "q", "r")
        yield b"Prose, which has a comma.\nAnd more of it."

    def rows(self):
        yield from (joined(row) + b"\n" + joined(row) for row in ROWS)
        yield from (joined(ROWS[:1] * 2), joined({"version": 1, "data": ROWS[5:6] * 2}), joined(CHAT))
        yield from (json.dumps(ROWS[2], indent=1).encode(), joined({"messages": str(CHAT)}))
        yield from (joined(json.dumps(json.dumps(ROWS[0]))), joined(ROWS[-1], "meta.note"))

    def literal(self):
        yield from (spell(row).encode() for row in ROWS for spell in (json.dumps, repr))
        yield rb"""[array([1, 2], dtype=int64), (1e-3, -Infinity, nan,), {'a': '\x41\U0001F600\''} {"b": True}]"""

    def parquet(self):
        rng, path = random.Random(0), self.scratch / "seed.parquet"
        for number in range(48):
            table = parquet_random.random_table(rng, rng.choice([2, 9])).select([0])
            options = {"write_page_checksum": number == 0, "write_page_index": False}
            parquet_random.write_with_pyarrow(
                rng, table, path, **options, **({"compression": "none"} if number % 2 else {})
            )
            yield path.read_bytes()
        for row in ROWS:
            pq.write_table(pa.Table.from_pylist([row] * 2), path, compression="none", store_schema=False)
            yield path.read_bytes()

    def resume(self):
        def numbers(*values):
            return b"".join(struct.pack("<d" if isinstance(value, float) else "<Q", value) for value in values)

        def counted(data):
            return numbers(len(data)) + data

        lists = [[b"--seed", b"0", b"the data", b"2"], [b"0.1"], [b"a warning"], [b"AWQ", b"more damping", b""]]
        strings = b"".join(numbers(len(each)) + b"".join(map(counted, each)) for each in lists)
        findings = [b"\1\0", numbers(3, 0, 1, 0.1), numbers(3, 1, 2, 0.5), numbers(1, 1, 7)]
        for phase, sets in [(1, numbers(*[0.1] * 8, 1)), (2, b""), (3, b"")]:
            start = b"quern-rs" + numbers(1, phase, 1, 0, 2048, 0, 1, 64, 9, 2, 9)
            yield start + strings + b"".join(map(counted, [*findings, sets]))

    def orientation(self):
        yield from (picture_files.exif(6), picture_files.exif(3, ">", "I")[6:])
        yield from (b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>8</tiff:Orientation>")

    def card(self):
        files = "data/train-00000-of-00002.parquet\ndata/test-00000-of-00001.parquet\nen/dev.csv\n.a/__b/c.jsonl.gz"
        splits = [{"split": "train", "path": ["data/tr[a-c]in-*", "**/?.jsonl.gz"]}, {"split": "b", "path": "**/*.csv"}]
        configs = [
            {"config_name": "a", "data_files": splits, "default": True},
            {"config_name": "b", "data_dir": "en"},
            {"config_name": "c", "data_files": "./data/[!x]*"},
        ]
        for text in (json.dumps({"configs": configs}), yaml.safe_dump({"tags": configs, "configs": configs})):
            yield from (joined(f"---\n{text}\n---\n# A set", files, subset) for subset in ("", "b", "c"))
        yield from (joined("# A set", paths) for paths in (files, "train/a.csv\nvalid_1.csv", "a.txt"))
