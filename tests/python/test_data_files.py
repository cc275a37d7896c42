"""The same rows give the same samples in every container, compression and spelling, and broken ones are named."""

import csv
import gzip
import json
import os
import random
import subprocess

import pyarrow as pa
import pytest

from common import W4
from data_common import WESTERN, Sampler, chat, jsonl, parquet_bytes, random_texts, table, with_template
from measure import measure
from stand_in_hub import NAME

pytest_plugins = ["hub_fixtures"]

FEW = ["--samples", 20, "--seq-len", 40, "--seed", 3]


@pytest.fixture
def sample(twin, sanitized_quern, tmp_path):
    return Sampler(sanitized_quern, twin("llama"), tmp_path)


@pytest.fixture
def quick(twin, quern, tmp_path):
    """For many runs, or large files, which the sanitizers would slow down."""
    return Sampler(quern, twin("llama"), tmp_path)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def in_pieces(compress, text):
    data = text.encode()
    return b"".join(compress(data[at : at + 1000]) for at in range(0, len(data), 1000))


def containers(rows):
    return {
        "a.jsonl": jsonl(rows, ensure_ascii=False),
        "escaped.ndjson": jsonl(rows),
        "array.json": json.dumps(rows),
        "pretty.json": json.dumps(rows, indent=2),
        "one-by-one.json": jsonl(rows, indent="\t"),
        "wrapped.json": json.dumps({"version": "1.0", "tags": ["a"], "data": rows, "count": len(rows)}, indent=1),
        "a.csv": table(rows),
        "python.csv": table(rows, spell=repr, quoting=csv.QUOTE_ALL),
        "a.tsv": table(rows, delimiter="\t"),
        "nameless-table": table(rows, delimiter=";"),
        "members.jsonl.gz": in_pieces(gzip.compress, jsonl(rows)) + bytes(100),
        "frames.csv.zst": in_pieces(zstd, table(rows)),
        "nameless-array": gzip.compress(json.dumps(rows).encode()),
        "a.parquet": parquet_bytes(rows, row_group_size=17),
        "a.parquet.gz": gzip.compress(parquet_bytes(rows)),
    }


@pytest.mark.parametrize("shape", ["text", "body", "input_ids", "messages", "question"])
def test_every_container_gives_the_same_choice(shape, quick):
    texts = random_texts(shape, 120)
    pairs = list(zip(texts[:60], texts[60:], strict=True))
    rows, ids = [], []
    for i, (first, second) in enumerate(pairs):
        ids.append(quick.of_chat(chat(first, second)) if shape in ("messages", "question") else quick.of_text(first))
        cell = {"input_ids": ids[-1], "messages": chat(first, second)}.get(shape, first)
        rows.append(
            {"id": f"row-{i}", shape: cell, "score": i / 7} | ({"answer": second} if shape == "question" else {})
        )
    assert quick("all.jsonl", jsonl(rows)) == ids
    want = quick("all.jsonl", jsonl(rows), *FEW)
    remaining = (row[:40] for row in ids)
    assert len(want) == 20
    assert all(row in remaining for row in want)
    assert want != quick("all.jsonl", jsonl(rows), *FEW, "--seed", 4)
    for name, content in containers(rows).items():
        assert quick(name, content, *FEW) == want, name
    for i in range(0, 60, 25):
        name, content = list(containers(rows[i : i + 25]).items())[i // 25 * 6 + 1]
        quick.write(f"folder/part{i:02}/{name}", content)
    assert quick.run("--data", quick.folder / "folder", *FEW) == want


@pytest.mark.parametrize("name", ["a.csv", "members.jsonl.gz", "a.parquet"])
def test_standard_input(name, sample):
    rows = [{"text": text} for text in random_texts(1, 30)]
    path, scratch = sample.write(name, containers(rows)[name]), sample.write("tmp/kept", "").parent
    want = [sample.of_text(row["text"]) for row in rows]
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert sample.run("--data", "-", stdin=cat.stdout, env={"TMPDIR": scratch}) == want
    with path.open("rb") as file:
        assert sample.run("--data", "-", stdin=file) == want
    assert [file.name for file in scratch.iterdir()] == ["kept"]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_encodings_and_line_ends(name, quick):
    rows = [{"text": text, "id": i} for i, text in enumerate(random_texts(2, 30, WESTERN))]
    text = {"a.txt": "\n".join(row["text"] for row in rows), "a.csv": table(rows)}.get(name)
    text = text or jsonl(rows, ensure_ascii=False)
    want = quick(name, text)
    for encoding in ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]:
        assert quick(name, text.replace("\n", "\r\n").encode(encoding)) == want, encoding
        assert ("read as Windows-1252" in quick.said) == (encoding == "cp1252")
    assert quick(name, gzip.compress(("\ufeff" + text.replace("\n", "\r")).encode("utf-16-be"))) == want


@pytest.mark.parametrize("text", ["Привет, как дела у тебя сегодня", "今天天气很好。\n我们一起去公园散步吧。" * 9])
def test_utf16_of_other_scripts_without_a_bom(text, sample):
    for encoding in ["utf-16-le", "utf-16-be"]:
        assert sample("a.txt", text.encode(encoding)) == sample("a.txt", text)


def test_an_encoding_that_shows_late(sample):
    start = jsonl({"text": "plain", "filler": "x" * 150_000} for _ in range(9))
    end = '{"text": "café €"}\n'
    assert sample("a.jsonl", (start + end).encode("cp1252"))[-1] == sample.of_text("café €")
    assert "read as Windows-1252" in sample.said
    assert "a.jsonl:11: not valid UTF-8" in sample.refusal("a.jsonl", (end + start).encode() + end.encode("cp1252"))
    assert "UTF-8 after it" in sample.refusal("a.jsonl", (end + start).encode("cp1252") + end.encode() * 3)
    assert "iconv" in sample.refusal("a.txt", ("Привет, как дела? " * 9).encode("cp1251"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_characters_and_rows_may_straddle_two_reads(encoding, quick):
    texts = [f'{i}😀\n"é日\\' * 30 for i in range(2500)]
    rows = [{"text": text, "id": i} for i, text in enumerate(texts)]
    want = [ids[:99] for ids in quick.tokenizer(texts).input_ids]
    for name, text in {"a.csv": table(rows), "a.json": json.dumps(rows, ensure_ascii=False)}.items():
        assert quick(name, text.replace("\n", "\r\n").encode(encoding), "--samples", 2500, "--seq-len", 99) == want


def saved_by_hand(rng, rows):
    """A table with a random choice of the habits of people and their spreadsheets."""
    separator = rng.choice(",;\t|")
    respell = rng.choice([str, str.upper, str.title, " {} ".format])
    rows = [{respell(name): cell for name, cell in row.items()} for row in rows]
    if rng.random() < 0.4:
        rows = [{"": i} | row for i, row in enumerate(rows)]
    padding = separator * (len(rows[0]) - 1) * rng.randrange(2)
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    records = table(rows, delimiter=separator, quoting=quoting, lineterminator="\n\0").split("\0")
    body = "".join(record + rng.choice(["", "", "", "\n", padding + "\n"]) for record in records)
    title = rng.choice(["", f"Calibration samples{padding}\n", f'"Export, 3 May"{padding}\n{padding}\n'])
    text = rng.choice(["", f"sep={separator}\n"]) + title + body
    return text.replace("\n", rng.choice(["\n", "\r\n"])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


@pytest.mark.parametrize("names", [["text"], ["id", "text"], ["question", "answer"], ["body", "id"]], ids=" ".join)
def test_tables_as_people_save_them(names, quick):
    rng = random.Random(" ".join(names))
    for _ in range(20):
        texts = iter(random_texts(rng.random(), 20, WESTERN))
        rows = [{name: i if name == "id" else next(texts) for name in names} for i in range(rng.randint(2, 10))]
        cells = [[cell for name, cell in row.items() if name != "id"] for row in rows]
        want = [quick.of_chat(chat(*row)) if len(row) == 2 else quick.of_text(*row) for row in cells]
        content = saved_by_hand(rng, rows)
        assert quick("a.csv", content) == want, content


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", 'id, text\n1, "a, b"\n2, c\n', ""),
        ("a.csv", 'id, text\n1,"a, b"\n2, c\n', ""),
        ("a.csv", 'id,url,body\n1,"x\nanswer\ny","a, b"\n2,,c\n', "by a guess"),
        ("a.csv", "text\na, b\nc\n", ""),
        ("a.csv", 'text,\n"a, b",\nc,\n', ""),
        ("a.csv", 'Export\ntext,id\n"a, b",1\nc,2', "a.csv:2: this is taken for the header"),
        ("a.csv", 'text,id\n"a, b",1\n\ufefftext,id\nc,2', "skipped 1 more copy of the header"),
        ("a.csv", 'text,id\n"a, b",1\n,2\nc,3', "skipped 1 empty row"),
        ("a.tsv", 'note\ttext\n"So" she said\ta, b\n\tc', '"note" is not'),
        ("a.json", '[{"text": "a, b"}]\n[{"text": "c"}]', ""),
        ("a.json", '{"train": [{"text": "a, b"}, {"text": "c"}], "test": [{"text": "d"}]}', 'only "train" is read'),
        ("a.jsonl", '{"notes": [{"long": "and irrelevant"}], "text": "a, b"}\n{"text": "c"}', '"notes" is not'),
        ("a.json", '{"items": [{"text": "a, b"}, {"text": "c"}]}', 'each item of "items" is taken for a row'),
        ("a.csv", 'body,label\n"a, b",1\nc,answer\n', '"body" is taken'),
        ("a.csv", "text\na, b\ntext\nc\n", "skipped 1 more copy of the header"),
    ],
)
def test_odd_but_clear_files(name, content, words, sample):
    assert sample(name, content) == [sample.of_text("a, b"), sample.of_text("c")]
    assert words in sample.said
    assert sample.said.count("warning") == 1 + bool(words)


def test_doubtful_files_draw_a_warning(sample):
    for name, content, words in [
        ("a.tsv", 'id\ttext\n1\t"a\n2\tb"\n', "a.tsv:2: a quote joins lines that look like rows"),
        ("a.txt", "text\na\nb\n", "looks like a table"),
        ("a.json", '{"id": 1, "data": ["a"]}', 'each item of "data" is taken for a row'),
        ("a.csv", "first line\nsecond line\n", "a.csv:1: this is taken for the header; if it is a sample"),
        ("a.txt", "Their message\tOur reply\nWhere is it?\tHere.\nHi\tHello\n", "looks like a table"),
    ]:
        assert len(sample(name, content)) == 1
        assert words in sample.said


def test_ids_in_a_batch_of_one_or_a_table_named_txt(sample):
    assert sample("a.jsonl", jsonl([{"input_ids": [[1, 2, 3]], "attention_mask": [[1, 1, 0]]}])) == [[1, 2]]
    assert sample("a.txt", "input_ids\n[1, 2]\n[3]\n".encode("utf-16")) == [[1, 2], [3]]


def test_tables_in_the_other_orients_of_pandas(quick):
    for rows in ([{"text": "é a"}, {"text": "b"}], [{"messages": chat("a", "b")}] * 2):
        frame = pa.Table.from_pylist(rows)
        contents = [frame.to_pandas().to_json(orient=orient) for orient in ("columns", "index", "split", "values")]
        for content in [*contents, json.dumps(frame.to_pydict())]:
            assert 'orient="records"' in quick.refusal("a.json", content), content


def random_value(rng, depth=0):
    scalars = [None, True, False, rng.randint(-(10**18), 10**18), rng.uniform(-1, 1) * 10.0 ** rng.randint(-30, 30)]
    if depth > 3 or rng.random() < 0.5:
        return rng.choice([*scalars, "".join(map(chr, rng.choices([*range(300), 0x2028, 0xFFFD, 0x1F600], k=9)))])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else dict(zip(random_texts(rng.random(), len(items)), items, strict=True))


def test_values_are_parsed_as_python_writes_them(twin, sanitized_quern, tmp_path):
    model = with_template(twin("llama"), tmp_path / "model", "{{ messages[0].value | tojson }}")
    sample, rng = Sampler(sanitized_quern, model, tmp_path), random.Random(5)
    rows = [{"messages": [{"role": "user", "content": "", "value": [random_value(rng)]}]} for _ in range(250)]
    want = [sample.of_chat(row["messages"]) for row in rows]
    for name, content in {"a.jsonl": jsonl(rows), "a.csv": table(rows, spell=repr)}.items():
        assert sample(name, content, "--seq-len", 9999) == want


def test_a_row_is_refused_exactly_if_python_refuses_it(sample):
    rng = random.Random(6)
    for _ in range(40):
        line = list(json.dumps([random_value(rng, 2), -0.5e3, {"a": 10}]))
        line[rng.randrange(len(line))] = rng.choice(["", *'",:[]{}\\0.e-x'])
        line = '{"text": "a", "more": ' + "".join(line) + "}"
        try:
            json.loads(line)
        except ValueError:
            assert "a.jsonl:2: " in sample.refusal("a.jsonl", '{"text": "b"}\n' + line), line
        else:
            assert len(sample("a.jsonl", '{"text": "b"}\n' + line)) == 2, line


GOOD = '{"text": "a"}\n'
BROKEN = {
    "unclosed": ("a.jsonl", GOOD + '{"text": "b"\n' + GOOD, "a.jsonl:2: not valid JSON (a comma or } is missing"),
    "in an array": ("a.json", '[{"text": "a"}, {"text": 5}]', 'a.json:1: row 2: "text" is not a string'),
    "pretty": (
        "a.json",
        '[\n{"text": "a"},\n{\n"text": \'b\'}]',
        "a.json:3: row 2: not valid JSON (a value is missing, as line 4",
    ),
    "cut array": ("a.json", '[\n{"text": "a"}\n', "a.json:3: not valid JSON (the file ends inside its array)"),
    "cut wrapper": ("a.json", '{"data": [{"text": "a"}]', "the object around the rows is not closed"),
    "deep": ("a.jsonl", '{"text": "a", "b": ' + "[" * 99999 + "]" * 99999 + "}", "limit of 64"),
    "lost key": (
        "a.jsonl",
        GOOD + '{"note": "b"}',
        'a.jsonl:2: the row lacks the columns of those before it (candidates: "note")',
    ),
    "moved text": ("a.jsonl", '{"body": "a"}\n{"note": "b"}', "a.jsonl:2: the row has its text in another column"),
    "more cells": ("a.csv", 'id,text\n1,"a\nb"\n2,c,d\n', "a.csv:4: the row has 3 cells, but the header has 2"),
    "nameless cell": ("a.csv", "id,text,\n1,hello, world\n", "a.csv:2: the row has 3 cells, but the header has 2"),
    "late header": ("a.csv", "speaker,utterance\nuser,hello there\n", '(candidates: "speaker", "utterance")'),
    "turns": ("a.jsonl", '{"messages": [{"type": "ai", "text": "a"}]}', 'message 1 has no "role"'),
    "wide tail": ("a.txt", b"one\r\ntwo\r\n" + "three four\r\n".encode("utf-16-le"), "a.txt:3: UTF-16 starts here"),
    "late tail": ("a.txt", b"one\n" * 99999 + "three\r\n".encode("utf-16"), "a.txt:100000: UTF-16 starts here"),
    "fewer cells": ("a.csv", "id,text\n1,a\nb\n", "a.csv:3: the row has 1 cell"),
    "open quote": ("a.csv", 'id,text\n1,a\n2,"b\n3,c\n', "a.csv:3: a quote is never closed"),
    "stray quote": ("a.csv", 'id,text\n1,"a\n2,"b"\n', "a.csv:2: text follows the quote"),
    "no header": ("a.csv", "This is the first sample.\nAnd this the second.\n", "a.csv:1: this looks like data"),
    "twice with a NUL": ("a.csv", "sep=,\ntext,a\0b,a\0b\nc,d\n", "the row has 2 cells, but the header has 3"),
    "twice": ("a.csv", "text,text\na,b\n", 'two columns are named "text"'),
    "in two cases": ("a.csv", "text,Text\na,b\n", "differ only in case"),
    "doubtful": (
        "a.csv",
        "english,french\na,b\n",
        '(candidates: "english", "french"); name the sample\'s with --column',
    ),
    "cell": ("a.csv", 'messages\n"[{""role"": "\n', 'a.csv:2: "messages" is neither JSON nor a Python literal'),
    "abridged": ("a.csv", "input_ids\n[1 2 ... 8 9]\n", "NumPy left items out"),
    "parquet row": ("a.parquet", parquet_bytes([{"input_ids": [1]}, {"input_ids": [-1]}]), "a.parquet: row 2: "),
    "parquet columns": ("a.parquet", parquet_bytes([{"x": 1, "y": 2}]), '(its columns: "x", "y")'),
    "cut gzip": ("a.gz", gzip.compress(GOOD.encode())[:-3], "cut short"),
    "gzip checksum": ("a.gz", gzip.compress(GOOD.encode())[:-8] + bytes(8), "gzip data is damaged"),
    "cut zstd": ("a.zst", zstd(GOOD.encode() * 9)[:-3], "cut short"),
}


def test_broken_data_is_named(sample):
    for case, (name, content, words) in BROKEN.items():
        assert words in sample.refusal(name, content), case


@pytest.mark.long
def test_a_row_of_very_many_objects(quick):
    said = quick.refusal("a.jsonl", '{"text": "a", "b": [' + "{}," * 2**20 + "{}]}")
    assert "more values than the limit of 8,388,608" in said


def test_a_row_past_the_limit(quick):
    for name, start in {"a.jsonl.zst": b'{"text": "a"}\n{"text": "', "a.csv.zst": b"text\n"}.items():
        said = quick.refusal(name, zstd(start) + zstd(b"a" * (1 << 20)) * 999)
        assert f"{name}:2: the row is longer than the limit of 64 MiB" in said


@pytest.mark.long
def test_a_file_that_unpacks_past_the_limit(quick):
    said = quick.refusal("a.txt.zst", zstd(b"a " * (1 << 23)) * 400)
    assert "more than the limit of 4 GiB plus 200 times its size" in said


def test_a_folder_says_what_it_skips(sample):
    skipped = [".git/config", "README.md", "_SUCCESS", "dataset_info.json", "load.py", "sub/LICENSE"]
    for name in skipped:
        sample.write(f"set/{name}", "not data")
    notes = {"_b.org": "two\n", "0.markdown": "one", "license-thoughts.md": "three", "void.csv": ""}
    for name, content in notes.items():
        sample.write(f"set/{name}", content)
    assert sample.run("--data", sample.folder / "set") == [sample.of_text("one\ntwo\nthree")[1:]]
    assert "bookkeeping: .git, README.md, _SUCCESS, dataset_info.json, sub/LICENSE\n" in sample.said
    assert "no regular file: void.csv\n" in sample.said
    assert "unknown extension: load.py\n" in sample.said
    sample.write("set/a/train.jsonl", GOOD)
    sample.write("set/a/latest.jsonl", GOOD)
    assert sample.run("--data", sample.folder / "set") == [sample.of_text("a")] * 2
    assert "a --data of its own: 0.markdown, _b.org, license-thoughts.md\n" in sample.said
    assert "splits" not in sample.said
    sample.run("--data", sample.write("set/a/test-0.jsonl", GOOD).parent)
    assert "mixes splits, such as train.jsonl and test-0.jsonl" in sample.said
    sample.write("code/requirements.txt", "numpy")
    assert sample.run("--data", sample.write("code/a.py", "pass").parent) == [sample.of_text("pass")[1:]]
    sample.run("--data", sample.write("none/README", "a").parent, status=1)
    assert "no data files" in sample.said
    (sample.folder / "set/loop").symlink_to(".")
    sample.run("--data", sample.folder / "set", status=1)
    assert "link that loops" in sample.said


def test_long_rows_give_the_start_of_their_ids(sample):
    texts = [" ".join(random_texts(i, 300)) for i in range(6)] + ["</s>" * 3000, "<|endoftext|>" * 3000]
    rows = [{"text": text} for text in texts] + [{"messages": chat(*texts[:2])}]
    want = [*map(sample.of_text, texts), sample.of_chat(chat(*texts[:2]))]
    assert sample("a.jsonl", jsonl(rows), "--seq-len", 100) == [ids[:100] for ids in want]


@pytest.mark.parametrize("start", ['{"text": "%s"}\n', "%s\n"], ids=["rows", "plain text"])
def test_memory_does_not_grow_with_the_data(start, twin, build_dir, tmp_path):
    path = tmp_path / "data"
    path.write_bytes(zstd((start % ("some words " * 100_000)).encode()) * 256)
    command = [build_dir / "quern", "tokenize", twin("llama"), "--data", path]
    run = measure(*command, threads=2)
    assert len(run.report["input_ids"]) == 512
    assert run.peak_mib < 100


def test_the_summary_counts_rows(twin, quern, sample):
    rows = [{"input_ids": [5] * length} for length in (127, 128, 129, 0)]
    arguments = ["quantize", twin("llama"), *W4, "--data", sample.write("a.jsonl", jsonl(rows)), "--force"]
    arguments += ["--data", sample.write("b.jsonl", jsonl(rows[2:3] * 20)), "-o", sample.folder / "out"]
    summary = json.loads(quern(*arguments, "--json").stdout)
    counts = {"rows_read": 24, "rows_used": 8, "rows_cut": 6, "samples": 8, "tokens": 1023}
    assert {key: summary[key] for key in counts} == counts
    assert any("only 1023 tokens" in warning for warning in summary["warnings"])
    assert "24 read, 8 used, 6 cut" in quern(*arguments).stdout


def test_show_prints_the_text_and_no_control_characters(sample):
    path = sample.write("a.jsonl", jsonl([{"text": "é\t日\n\x1b[2J\x9b\r\0\u202e"}, {"messages": chat("Hi", "Yes")}]))
    done = sample.quern("tokenize", sample.model, "--data", path, "--show")
    first, second = sample.run("--data", path)
    assert done.stdout == (
        f"--- sample 1, {len(first)} tokens ---\n{sample.tokenizer.bos_token}"
        "é\t日\n\\u001b[2J\\u009b\\u000d\\u0000\\u202e\n"
        f"--- sample 2, {len(second)} tokens ---\n{sample.tokenizer.decode(second)}\n"
    )
    assert "2 read, 2 used, 0 cut" in done.stderr


def test_wrong_calls(sample):
    for words, arguments in {
        "only once": ["--data", "-", "--data", "-"],
        "too many": ["--data", "a", *["--column", "b"] * 3],
        "repeat --data": ["--data", "a", "b"],
        "no data": ["--column", "b"],
    }.items():
        sample.run(*arguments, status=2, stdin=subprocess.DEVNULL)
        assert words in sample.said
    sample.run("--data", "org/name", status=1)
    assert "give hf:org/name" in sample.said
    sample("a.jsonl", '{"input_ids": [1]}')
    assert "1 tokens" not in sample.said


def test_a_data_set_on_the_hub_is_fetched_only_as_far_as_needed(hub, env, sample):
    rows, hub.kind = [{"text": text} for text in random_texts(8, 30)], "datasets"
    shards = {f"data/train-0000{i}-of-00003.parquet": parquet_bytes(rows[10 * i : 10 * i + 10]) for i in range(3)}
    hub.publish(shards | {"data/test-00000-of-00001.parquet": parquet_bytes([{"text": 1}])})
    own = dict.fromkeys(
        name for name in os.environ if name.startswith(("HF_", "HUGGING", "XDG_")) or "proxy" in name.lower()
    )
    first_two = sample("a.jsonl", jsonl(rows[:20]), "--samples", 15)
    assert sample.run("--data", f"hf:{NAME}", "--samples", 15, env=own | env) == first_two
    assert "the first 2 of its 3 files" in sample.said
    assert sorted(path.name[:11] for path in sample.folder.rglob("*.parquet")) == ["train-00000", "train-00001"]
    assert sample.run("--data", f"hf:{NAME}:train", env=own | env) == [sample.of_text(row["text"]) for row in rows]
    sample.run("--data", f"hf:{NAME}:test", env=own | env, status=1)
    assert f"hf:{NAME}/data/test-00000-of-00001.parquet: row 1: " in sample.said
