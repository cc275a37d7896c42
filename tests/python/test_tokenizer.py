"""Token ids agree with transformers' AutoTokenizer: on real tokenizers, and on small ones in each family's style."""

import functools
import json
import random
import subprocess
import sys
import unicodedata
from pathlib import Path
from typing import Any

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer

from places import model_folder

Json = dict[str, Any]

MARK = "\u2581"
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN3_5_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECE_DECODERS = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
SPECIALS = ["<unk>", "<s>", "</s>", "<|endoftext|>"]
ADDED = [
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, normalized=False),
    AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
    AddedToken("mill", single_word=True, normalized=False),
    AddedToken("millstone", normalized=False),
    AddedToken("cafe\u0301s", normalized=True),
    AddedToken("\n\n\n", normalized=False),
]
WORDS = (
    "the The THE grain flour camelCase HTTPServer 's 'S 'll 'LL '\u017f don't 1 12 2024 3.14159 <extra> caf\xe9s "
    "\xe9 e\u0301 \u0323\u0307 \u0307\u0323 \u0344 \u212b \ufb01 \u2460 \xbd \xb2 \u0663 \u2167 \u0969 \u01c5 "
    "\u77f3\u81fc \u3072\u304d\u3099 \ud55c \u1112\u1161\u11ab \uac00\u11a7 \u0e19\u0e49\u0e33 \u0f73 \u0958 "
    "\U0001f33e \U0001f469\u200d\U0001f33e \u2764\ufe0f \U0001fae8 \U00031350 \U0002d800 \U0001d7d8 \u1df6"
)
FRAGMENTS = [
    *WORDS.split(),
    *"\0\1\t\n\r\v\f\x1c\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u200d\u2028\u2029\u202f\u3000\ufeff\ufffd",
    *[" "] * 20,
    *["  ", "     ", " \n ", "\r\n", "\n\n", "a\0", "\0b", "\\u0000", "\x010", MARK, "<0x41>", "<s", "<|im_start|>"],
    *'...,!?/_-()"\\',
    *SPECIALS,
    *[token.content for token in ADDED],
]


def random_texts(seed: int, count: int) -> list[str]:
    rng = random.Random(seed)

    def fragment() -> str:
        if rng.random() < 0.9:
            return rng.choice(FRAGMENTS)
        return chr(rng.choice([rng.randrange(0x800), rng.randrange(0xD800), rng.randrange(0xE000, 0x20000)]))

    return ["".join(fragment() for _ in range(rng.randint(1, 40))) for _ in range(count)]


TEXTS = [*FRAGMENTS, *random_texts(1, 400), " " * 3000 + "x", "\n " * 1000, "thegrain" * 2000, "1" * 1000]


def byte_level(words: str) -> Any:
    split = pre_tokenizers.Split(Regex(words), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


@functools.cache
def trained_model(spelled_as_bytes: bool) -> str:
    """Trained without splitting, so that merges cross every boundary and a misplaced one changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    if spelled_as_bytes:
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), []
    else:
        tokenizer.normalizer = normalizers.Replace(" ", MARK)
        alphabet, specials = [], [*SPECIALS, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=2500, initial_alphabet=alphabet, special_tokens=specials, limit_alphabet=256, show_progress=False
    )
    tokenizer.train_from_iterator(random_texts(2, 1500), trainer)
    return json.dumps(json.loads(tokenizer.to_str())["model"])


def build(spelled_as_bytes: bool, normalizer: Any = None, splitter: Any = None, **options: Any) -> Json:
    model = json.loads(trained_model(spelled_as_bytes))
    merges = [tuple(pair) for pair in model["merges"]]
    if options.get("ignore_merges"):
        del merges[::5]  # leaves tokens that no merge reaches
    tokenizer = Tokenizer(models.BPE(model["vocab"], merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.decoder = decoders.ByteLevel() if spelled_as_bytes else decoders.Sequence(PIECE_DECODERS)
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.add_tokens(ADDED)
    ends = [(token, tokenizer.token_to_id(token)) for token in ("<s>", "</s>")]
    template = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=ends)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return dict(json.loads(tokenizer.to_str()))


def family(name: str) -> Json:
    pieces: Json = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    if name == "prepend":
        marks = normalizers.Sequence([normalizers.Prepend(MARK), normalizers.Replace(" ", MARK)])
        description = build(False, marks, **pieces)
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
        return description
    if name == "metaspace":
        return build(False, None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False), **pieces)
    if name == "gemma":
        return build(False, normalizers.Replace(" ", MARK), pre_tokenizers.Split(" ", "merged_with_previous"), **pieces)
    if name == "qwen3_5":
        return build(True, normalizers.NFC(), byte_level(QWEN3_5_WORDS))
    if name == "digits":
        parts = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        return build(True, None, pre_tokenizers.Sequence(parts))
    return build(True, None, byte_level({"llama3": LLAMA3_WORDS, "tekken": TEKKEN_WORDS}[name]), ignore_merges=True)


def save(folder: Path, description: Json, model_type: str = "llama", **side_files: Json) -> Path:
    files = {"tokenizer": description, "config": {"model_type": model_type}, **side_files}
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    return folder


class Probe:
    def __init__(self, program: Path, scratch: Path) -> None:
        self.program, self.scratch = program, scratch

    def ask(self, model: Path, items: list[Any], *mode: str) -> list[Any]:
        """Encodes the texts and decodes the lists of ids. The last two answers are the prefix and some figures."""
        request = self.scratch / "request"
        request.write_text(json.dumps(items))
        result = subprocess.run([self.program, model, "2", request, *mode], capture_output=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def check(self, model: Path, texts: list[str] = TEXTS) -> int:
        """Returns at how many places the texts could be parted."""
        judge, rng = AutoTokenizer.from_pretrained(model), random.Random(5)
        encoded = judge(texts, verbose=False).input_ids
        ids = range(len(judge) + 3)
        lists = [*(row[:300] for row in encoded[:400]), *(rng.choices(ids[:end], k=9) for end in [300, None] * 50), []]
        decoded = [judge.decode(row, clean_up_tokenization_spaces=False) for row in lists]
        *answers, prefix, _ = self.ask(model, texts + lists)
        *parted, _, figures = self.ask(model, texts, "parts")
        for item, want, got in zip(texts + lists + texts, encoded + decoded + encoded, answers + parted, strict=True):
            same = got == want  # pytest would take minutes to explain two long lists
            assert same, ascii((item[:300], got[:300], want[:300]))
        marked = judge("1 the.\1", return_special_tokens_mask=True)
        assert prefix == marked.input_ids[: marked.special_tokens_mask.index(0)]
        return int(figures["seams"])


@pytest.fixture
def probe(build_dir: Path, tmp_path: Path) -> Probe:
    return Probe(build_dir / "tests/c/probe_tokenize", tmp_path)


def test_smollm2(probe: Probe, real_model: Path) -> None:
    probe.check(real_model, [*TEXTS, *random_texts(3, 2000), "ab" * 200_000, " " * 200_000])


def test_gpt2(probe: Probe) -> None:
    probe.check(model_folder("openai-community/gpt2", ["tokenizer*.json"]))


@pytest.mark.parametrize(
    ("style", "model_type", "config"),
    [
        ("prepend", "llama", {"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": False}),
        ("prepend", "llama", {"tokenizer_class": "LlamaTokenizerFast", "legacy": True}),
        ("prepend", "llama", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("prepend", "llama", {}),
        ("prepend", "mistral", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("metaspace", "mistral", {"tokenizer_class": "LlamaTokenizer", "add_eos_token": True}),
        ("tekken", "mistral", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("llama3", "llama", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("llama3", "qwen2", {"tokenizer_class": "LlamaTokenizerFast"}),
        ("llama3", "qwen2", {"tokenizer_class": "Qwen2Tokenizer", "add_prefix_space": True}),
        ("llama3", "qwen3", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("llama3", "qwen3", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("llama3", "qwen3", {}),
        ("llama3", "qwen2_vl", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("llama3", "qwen3_5", {"tokenizer_class": "Qwen2Tokenizer", "unk_token": None}),
        ("llama3", "qwen3_5_moe", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("qwen3_5", "qwen3_5_text", {"tokenizer_class": "Qwen2Tokenizer"}),
        ("qwen3_5", "qwen3_5_text", {"tokenizer_class": "TokenizersBackend"}),
        ("llama3", "qwen3_5_moe_text", {}),
        ("llama3", "lfm2_moe", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        ("prepend", "mixtral", {"tokenizer_class": "LlamaTokenizer"}),
        (
            "gemma",
            "gemma3",
            {"tokenizer_class": "GemmaTokenizerFast", "extra_special_tokens": {"boi_token": "<extra>"}},
        ),
        ("prepend", "gemma3_text", {}),
        ("prepend", "gemma4", {}),
        ("gemma", "gemma4", {"tokenizer_class": "GemmaTokenizer", "model_max_length": int(1e30)}),
        ("digits", "llama", {"tokenizer_class": "TokenizersBackend"}),
        ("digits", "llama", {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True}),
    ],
    ids=str,
)
def test_families(probe: Probe, tmp_path: Path, style: str, model_type: str, config: Json) -> None:
    probe.check(save(tmp_path, family(style), model_type, tokenizer_config=config))


def special(content: str, **changes: bool) -> Json:
    return {"content": content, "lstrip": False, "rstrip": False, "normalized": False, "special": True} | changes


@pytest.mark.parametrize("name", ["PreTrainedTokenizerFast", "Qwen2Tokenizer", "GPT2Tokenizer"])
@pytest.mark.parametrize(
    ("config", "side_files"),
    [
        ({"pad_token": "<extra>", "image_token": "grain", "additional_special_tokens": ["flour", "<left>"]}, {}),
        ({"eos_token": None, "unk_token": {"__type": "AddedToken"} | special("<extra>", lstrip=True)}, {}),
        ({"extra_special_tokens": {"audio_token": "<extra>"}}, {}),
        ({"model_specific_special_tokens": {"audio_token": "<extra>"}, "extra_special_tokens": ["flour"]}, {}),
        (
            {
                "eos_token": "</s>",
                "added_tokens_decoder": {"9001": special("<extra>"), "9000": special("</s>", rstrip=True)},
            },
            {"special_tokens_map": {"pad_token": "flour"}},
        ),
        (
            {"pad_token": "grain"},
            {
                "special_tokens_map": {"pad_token": "flour", "additional_special_tokens": ["2024"]},
                "added_tokens": {"<extra>": 9000},
            },
        ),
    ],
)
def test_tokens_from_side_files(probe: Probe, tmp_path: Path, name: str, config: Json, side_files: Json) -> None:
    config = config | {"tokenizer_class": name}
    probe.check(save(tmp_path, family("llama3"), tokenizer_config=config, **side_files))


def test_add_bos_token_yields_to_a_file_with_no_post_processor(probe: Probe, tmp_path: Path) -> None:
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    probe.check(save(tmp_path, family("prepend") | {"post_processor": None}, tokenizer_config=config))


@pytest.mark.parametrize("version", ["4.50.0", "5.0.0"])
def test_fix_mistral_regex(probe: Probe, tmp_path: Path, version: str) -> None:
    description = family("llama3")
    vocab = description["model"]["vocab"]
    vocab |= {f"filler{i}": i for i in range(len(vocab), 100_100)}
    config = {"model_type": "mistral", "transformers_version": version}
    probe.check(save(tmp_path, description, config=config, tokenizer_config={"fix_mistral_regex": True}))


def test_a_byte_level_file_overrules_the_llama_class(probe: Probe, tmp_path: Path) -> None:
    description = family("llama3")
    save(tmp_path, description, tokenizer_config={"tokenizer_class": "LlamaTokenizerFast"})
    want = Tokenizer.from_str(json.dumps(description)).encode("the grain 2024").ids
    assert probe.ask(tmp_path, ["the grain 2024"])[0] == want


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize("behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"])
@pytest.mark.parametrize("pattern", [" ", r"\d*|\s", r"^\P{L}|[.\p{P}\p{S}]+$"])
def test_split(probe: Probe, tmp_path: Path, pattern: str, behavior: str, invert: bool) -> None:
    split = pre_tokenizers.Split(pattern if pattern == " " else Regex(pattern), behavior, invert)
    parts = [split, pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)]
    probe.check(save(tmp_path, build(True, None, pre_tokenizers.Sequence(parts))), TEXTS[:300])


def test_tokens_that_share_an_id_merge_alike(probe: Probe, tmp_path: Path) -> None:
    text, description = "a-b" * 20, build(False, None, None)
    description["model"] |= {"vocab": {"a": 0, "b": 1, "c": 2, "-": 2, "ac": 3}, "merges": [["a", "c"]]}
    description |= {"added_tokens": [], "post_processor": None}
    save(tmp_path, description)
    want = Tokenizer.from_str(json.dumps(description)).encode(text).ids
    assert probe.ask(tmp_path, [text])[0] == probe.ask(tmp_path, [text], "parts")[0] == want == [3, 1] * 20


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace_after_digits(probe: Probe, tmp_path: Path, scheme: str) -> None:
    parts = [pre_tokenizers.Digits(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
    probe.check(save(tmp_path, build(False, None, pre_tokenizers.Sequence(parts), byte_fallback=True)))


@pytest.mark.parametrize("model", [{}, {"unk_token": "<unk>"}, {"unk_token": "<unk>", "fuse_unk": True}], ids=str)
@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unknown_characters(probe: Probe, tmp_path: Path, model: Json, byte_fallback: bool) -> None:
    description = build(False, normalizers.Replace(Regex(" +"), MARK), byte_fallback=byte_fallback, **model)
    vocab = description["model"]["vocab"]
    vocab["no byte"] = vocab.pop("<0xF0>")
    probe.check(save(tmp_path, description))


def in_rows(items: list[str]) -> list[str]:
    return ["".join(items[start : start + 500]) for start in range(0, len(items), 500)]


CHARACTERS = [chr(code) for code in [*range(0xD800), *range(0xF900, 0x20000), *range(0x2B700, 0x32400)]]


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms_across_unicode(probe: Probe, tmp_path: Path, form: str) -> None:
    description = build(True, getattr(normalizers, form)(), pre_tokenizers.ByteLevel(use_regex=False))
    marks = [f"a\u0345{c}\u0334" for c in CHARACTERS if unicodedata.category(c) in ("Mn", "Mc")]
    decomposed = [unicodedata.normalize("NFD", c) for c in CHARACTERS if not unicodedata.is_normalized("NFD", c)]
    probe.check(save(tmp_path, description), TEXTS + in_rows(CHARACTERS + decomposed + marks))


@pytest.mark.parametrize("pattern", [r"\p{L}", r"[\p{Lu}\p{Lm}\p{N}\p{P}]", r"[\p{Ll}\p{M}\p{S}\s]", r"[\d\p{Lo}]"])
def test_categories_across_unicode(probe: Probe, tmp_path: Path, pattern: str) -> None:
    description = build(True, normalizers.Replace(Regex(pattern), ""), pre_tokenizers.ByteLevel(use_regex=False))
    description["added_tokens"] = []  # some would normalize to the same text, and `tokenizers` then picks at random
    probe.check(save(tmp_path, description), in_rows(CHARACTERS))


@pytest.mark.parametrize(
    "decoder",
    [None, decoders.Metaspace(), decoders.Metaspace(prepend_scheme="never"), decoders.Strip(MARK, 2, 0)],
    ids=str,
)
def test_other_decoders(probe: Probe, tmp_path: Path, decoder: Any) -> None:
    description = family("metaspace") | {"decoder": decoder and json.loads(decoder.__getstate__())}
    probe.check(save(tmp_path, description), TEXTS[:300])


def test_spellings_of_the_file(probe: Probe, tmp_path: Path) -> None:
    description = family("gemma")
    save(tmp_path, description)
    text = json.dumps(description, sort_keys=True, indent="\t").replace("/", "\\/").replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_bytes(text.encode())
    probe.check(tmp_path)


@pytest.mark.parametrize("size", [1, pytest.param(20, marks=pytest.mark.long)])
@pytest.mark.parametrize("style", ["prepend", "metaspace", "gemma", "digits", "llama3", "tekken", "qwen3_5"])
def test_long_texts_are_encoded_in_parts(probe: Probe, tmp_path: Path, style: str, size: int) -> None:
    description = family(style)
    description["added_tokens"] += [
        special(content, single_word=single, normalized=normalized) | {"id": 9000 + i}
        for i, (content, single, normalized) in enumerate(
            [("r t", False, False), ("!", True, False), ("E ", False, True)]
        )
    ]
    assert probe.check(save(tmp_path, description), ["".join(random_texts(7, 1200 * size)), "", "the"]) > 200


@pytest.mark.long
def test_a_text_past_the_limit_of_a_word_with_no_splitter(probe: Probe, tmp_path: Path) -> None:
    description = family("gemma")
    count, vocab = 6 << 20, description["model"]["vocab"]
    description["model"]["merges"] = [pair for pair in description["model"]["merges"] if "<0x" not in "".join(pair)]
    assert "\u9f98" not in vocab
    ids = probe.ask(save(tmp_path, description), ["\u9f98" * count])[0]
    assert ids[1:-1] == [vocab[f"<0x{byte:02X}>"] for byte in "\u9f98".encode()] * count


@pytest.mark.long
@pytest.mark.parametrize("name", ["gemma4", "qwen3_5", "lfm2_moe", "qwen2_vl"])
def test_outside_twins(probe: Probe, shared: Path, tmp_path: Path, name: str) -> None:
    subprocess.run([sys.executable, shared / "tools/make_twin.py", name, tmp_path / name], check=True)
    probe.check(tmp_path / name)


def test_windows_of_a_plain_text(quern: Any, real_model: Path, tmp_path: Path) -> None:
    data = tmp_path / "text.txt"
    data.write_bytes("".join(["Start", *random_texts(4, 300)]).replace("\0", "").encode())
    ids = AutoTokenizer.from_pretrained(real_model)(data.read_text("utf-8"), add_special_tokens=False).input_ids

    def windows(count: int) -> list[list[int]]:
        printed = quern("tokenize", real_model, "--data", data, "--samples", count, "--seq-len", 100).stdout
        return [json.loads(line)["input_ids"] for line in printed.splitlines()]

    step = len(ids) // 7
    assert windows(7) == [ids[i * step : i * step + 100] for i in range(7)]
    assert windows(999) == [ids[i : i + 100] for i in range(0, len(ids), 100)]
