"""Pictures in rows: ids and places against the processors of transformers, every shape and source, and the errors."""

import base64
import copy
import itertools
import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from transformers import AutoProcessor

from conftest import runner
from data_common import chat, jsonl, parquet_bytes, table, with_template
from stand_in_hub import NAME
from twins import PICTURE_FAMILIES
from twins.pictures import draw_picture

pytest_plugins = ["hub_fixtures"]

Q, A = "What is in the mill?", "Two stones and some grain."
SIZES = {"a.png": (150, 90), "b.jpg": (84, 140), "c d.png": (45, 37)}
PA, PB, PC = SIZES
BARE = {"type": "image"}


def text(words):
    return {"type": "text", "text": words}


def image(source, key="image"):
    return {"type": "image", key: source}


def asked(*names):
    return chat([*map(image, names), text(Q)], A)


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    folder = tmp_path_factory.mktemp("album")
    for seed, (name, size) in enumerate(SIZES.items()):
        draw_picture(seed, *size).save(folder / name)
    return folder


class Bench:
    """Gathers cases, which `check` gives to one process under the sanitizers."""

    numbers = itertools.count()

    def __init__(self, build, model, album):
        self.probe, self.model, self.album, self.cases = runner(build / "tests/c/probe_samples"), model, album, []
        self.processor = AutoProcessor.from_pretrained(model)
        self.token, sizes = self.processor.image_token_id, self.processor.image_processor
        self.gemma = hasattr(sizes, "pooling_kernel_size")
        self.merge = sizes.pooling_kernel_size if self.gemma else sizes.merge_size
        self.sight = [1 + self.gemma, sizes.patch_size, self.merge, self.token]

    def bytes_of(self, name):
        return (self.album / name).read_bytes()

    def digits_of(self, name):
        return base64.b64encode(self.bytes_of(name)).decode()

    def sample(self, inputs, names):
        """The ids, and for each picture its rows and columns of tokens and its mean colour."""
        if self.gemma:
            grids = [(at.amax(0).flip(0) + 1).tolist() for at in inputs.get("image_position_ids", [])]
        else:
            grids = [grid[1:].tolist() for grid in inputs.get("image_grid_thw", [])]
        colours = [np.asarray(Image.open(self.album / name)).mean((0, 1)) for name in names]
        pictures = [[*np.array(grid) // self.merge, *colour] for grid, colour in zip(grids, colours, strict=True)]
        return inputs["input_ids"][0].tolist(), pictures

    def of_chat(self, messages, **options):
        messages = copy.deepcopy(messages)
        parts = [part for turn in messages for part in turn["content"] if "image" in part]
        names = [part["image"] for part in parts]
        for part in parts:
            part["image"] = str(self.album / part["image"])
        options |= {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return self.sample(self.processor.apply_chat_template(messages, **options), names)

    def of_prompt(self, *parts):
        return self.of_chat(chat(list(parts)), add_generation_prompt=True)

    def of_text(self, words, *names):
        images = [Image.open(self.album / name) for name in names] or None
        return self.sample(self.processor(text=[words], images=images, return_tensors="pt"), names)

    def write(self, rows, suffix="jsonl"):
        path = self.album / f"rows-{next(self.numbers)}.{suffix}"
        content = {"jsonl": jsonl, "csv": table, "parquet": parquet_bytes}[suffix](rows)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def add(self, rows, expected, said="", suffix="jsonl", **options):
        """`expected` lists the samples, or is a part of the error. `said` is a part of the only warning."""
        request = {"model": str(self.model), "data": [self.write(rows, suffix)], "sight": self.sight} | options
        self.cases.append((request, expected, said))

    def run(self, requests, **options):
        return [json.loads(line) for line in self.probe(input=jsonl(requests), **options).stdout.splitlines()]

    def compare(self, answer, expected):
        assert answer.get("ids") == [ids for ids, _ in expected], answer.get("error")
        pictures = [picture for _, pictures in expected for picture in pictures]
        assert [found[1:3] for found in answer["pictures"]] == [picture[:2] for picture in pictures]
        assert np.allclose([found[3:] for found in answer["pictures"]], [one[2:] for one in pictures], atol=2)
        # Each picture starts at the next of their tokens that no earlier one has.
        seen = itertools.chain(*([id_ == self.token and bool(any_) for id_ in ids] for ids, any_ in expected))
        places = [at + i for at, rows, columns, *_ in answer["pictures"] for i in range(rows * columns)]
        assert places == np.flatnonzero(list(seen)).tolist()

    def check(self, **options):
        answers = self.run([request for request, *_ in self.cases], **options)
        for (request, expected, said), answer in zip(self.cases, answers, strict=True):
            print(request)  # the last one shown is that which failed
            if isinstance(expected, str):
                assert expected in answer.get("error", f"no error, but {answer}")
                continue
            self.compare(answer, expected)
            assert said in answer["said"]
            assert answer["said"].count("\n") == bool(said), answer["said"]
        return answers


@pytest.fixture
def bench_of(sanitized_dir, twin, album):
    return lambda family: Bench(sanitized_dir, twin(family), album)


@pytest.fixture
def bench(bench_of):
    return bench_of("qwen2_vl")


@pytest.mark.parametrize("family", PICTURE_FAMILIES)
def test_ids_and_places_are_the_processors(bench_of, family):
    b = bench_of(family)
    chats = [
        asked(PA),
        chat(Q, A),
        asked(PB, PC, PA),
        chat([text(Q), image(PC), text(A), image(PB)], A, [image(PA)], [text(Q)]),
        [{"role": "system", "content": A}, *asked(PB)],
    ]
    for suffix, rows in ("jsonl", chats), ("parquet", [chat(turns[0]["content"], [text(A)]) for turns in chats[2:4]]):
        b.add([{"messages": turns} for turns in rows], [b.of_chat(turns) for turns in rows], suffix=suffix)
    b.add([{"image": PA, "question": Q}], [b.of_prompt(image(PA), text(Q))])
    both = b.of_chat(asked(PA, PB))
    b.add([{"input_ids": both[0], "images": [PA, PB]}], [both])
    rendered = f"{Q}{b.processor.image_token}{A} {b.processor.image_token}."
    b.add([{"text": rendered, "images": [PB, PA]}], [b.of_text(rendered, PB, PA)])
    b.check()


def test_sources(bench, tmp_path):
    b, uri = bench, f"data:image/png;base64,{bench.digits_of(PA)}"
    shutil.copy(b.album / PA, tmp_path / "here.png")
    shutil.copy(b.album / PB, tmp_path / PA)  # loses to the one beside the data
    one = [b.of_chat(asked(PA))]
    texts = [PA, "here.png", str(b.album / PA), f"file://{b.album / PA}", uri, b.digits_of(PA)]
    texts.append(base64.encodebytes(b.bytes_of(PA)).decode())
    for source in texts:
        b.add([{"image": source, "question": Q, "answer": A}], one)
    parts = [image(PA, "path"), image(uri, "url"), image(b.digits_of(PA), "base64"), {"image": PA}]
    parts += [{"type": "image_url", "image_url": url} for url in (uri, {"url": uri, "detail": "low"})]
    for part in parts:
        b.add([{"messages": chat([part, text(Q)], A)}], one)
    for source in f"file://{b.album / PC}", (b.album / PC).as_uri():
        b.add([{"image": source, "question": Q, "answer": A}], [b.of_chat(asked(PC))])
    stored = {"bytes": b.bytes_of(PA), "path": "gone.png"}
    for value in b.bytes_of(PA), stored, [stored], {"bytes": None, "path": PA}:
        b.add([{"image": value, "question": Q, "answer": A}], one, suffix="parquet")
    b.add(
        [{"messages": chat([image(stored), text(Q)], [text(A)])}],
        [b.of_chat(chat(asked(PA)[0]["content"], [text(A)]))],
        suffix="parquet",
    )
    two = [b.of_chat(asked(PB, PA))]
    b.add([{"images": [b.bytes_of(PB), b.bytes_of(PA)], "question": Q, "answer": A}], two, suffix="parquet")
    b.add([{"images": [b.digits_of(PB), PA], "question": Q, "answer": A}], two, suffix="csv")
    b.check(cwd=tmp_path)


def test_shapes(bench):
    b = bench
    one, caption, alone = b.of_chat(asked(PA)), b.of_chat(chat([image(PA)], A)), b.of_prompt(image(PA))
    shared = [{"from": "human", "value": f"<image>\n{Q}<image>"}, {"from": "gpt", "value": "An <image> tag."}]
    shapes = [
        ({"messages": chat([BARE, text(Q)], A), "image": PA}, one),
        ({"messages": chat([BARE, image(PB), BARE, text(Q)], A), "images": [PA, PC]}, b.of_chat(asked(PA, PB, PC))),
        ({"messages": asked(PA), "images": [PA]}, one),
        ({"messages": chat(Q, A), "images": [PA]}, one),
        ({"messages": chat([text(f"<image>{Q}")], A), "image_path": PA}, one),
        (
            {"conversations": shared, "image": [PB, PA]},
            b.of_chat(chat([image(PB), text(f"\n{Q}"), image(PA)], "An <image> tag.")),
        ),
        ({"prompt": chat([BARE, text(Q)]), "completion": chat(Q, A)[1:], "images": [PA]}, one),
        ({"question": Q, "answers": [A, "Stones."], "image": PA, "docId": 7}, one),
        ({"question": Q, "answers": [{"answer": A, "answer_id": 1}], "image": PA}, one),
        ({"question": Q, "answers": [], "image": PA}, b.of_prompt(image(PA), text(Q))),
        ({"prompt": Q, "completion": f" {A}", "image": PA}, b.of_chat(chat([image(PA), text(Q)], f" {A}"))),
        ({"text": f"{Q}<image>", "image": PA}, b.of_prompt(text(Q), image(PA))),
        ({"text": A, "image": PA}, caption),
        ({"caption": A, "image": PA}, caption),
        ({"captions": [A, Q], "image": PA}, caption),
        ({"image": PA}, alone),
        ({"image": PA, "label": 3, "text": ""}, alone),
    ]
    for row, expected in shapes:
        for suffix in "jsonl", "csv":
            b.add([row], [expected], suffix=suffix)
    stored = {"bytes": b.bytes_of(PA), "path": None}
    b.add([{"image": stored, "label": 3}], [alone], suffix="parquet")
    b.add([{"image": stored, "question": Q, "answers": [A, Q]}], [one], suffix="parquet")
    nested = [{"images": [stored], "texts": [{"user": Q, "assistant": A}]}]
    b.add(nested, [alone], '"images" is used and "texts" is not', suffix="parquet")
    b.add(nested, [one], suffix="parquet", columns=["texts.0.user", "texts.0.assistant"])
    b.add([{"image": PA, "question": Q, "alt": A}], [caption], columns=["image", "alt"])
    b.add([{"image": PA, "question": Q, "alt": A}], [alone], columns=["image"])
    b.add([{"image": PA, "images": [PB], "messages": chat(Q, A)}], [one], '"images" is not')
    plain = b.of_chat(chat(Q, A))
    for missing, suffix in (None, "jsonl"), (None, "csv"), (None, "parquet"), ([], "jsonl"), ([None], "jsonl"):
        b.add([{"image": it, "question": Q, "answer": A} for it in (missing, PA)], [plain, one], suffix=suffix)
    b.add([{"image": PA, "text": A}, {"image": None, "text": A}], [caption, b.of_text(A)])
    b.add([{"image": PA}, {"image": None}], [alone], "skipped 1 empty row")
    b.add([{"messages": chat("An <image> tag?", A)}], [b.of_chat(chat("An <image> tag?", A))])
    film = [{"messages": chat([{"type": "video", "video": "a.mp4"}, image(PA), text(Q)], A)}]
    b.add(film, [one], "left out 1 audio or video part, since only text and pictures are used")
    b.add(film, [b.of_chat(chat([text(Q)], A))], "this model has no vision tower that quern can run", sight=None)
    b.check()


def test_errors_name_file_row_and_picture(bench):
    b, token = bench, bench.processor.image_token
    (b.album / "cut.png").write_bytes(b.bytes_of(PA)[:200])
    with (b.album / "huge.png").open("wb") as file:
        file.truncate((256 << 20) + 1)
    os.mkfifo(b.album / "pipe.png")
    for source, error in {
        "gone.png": "picture 2 (gone.png): no such file",
        "a.png\0.txt": "picture 2 (a.png): no such file",
        "cut.png": "picture 2 (cut.png): ",
        "huge.png": "picture 2 (huge.png): the file is larger than the limit of 256 MiB",
        "pipe.png": "picture 2 (pipe.png): not a regular file",
        ".": "picture 2 (.): not a regular file",
        "data:image/png,abc": "picture 2: the data URI is not in base64",
        "data:image/png;base64,a*b": "picture 2: it is not valid base64",
        "data:image/png;base64,": "picture 2: ",
    }.items():
        b.add([{"image": PA}, {"images": [PA, source]}], f".jsonl:2: {error}")
    b.add([{"image": b.bytes_of(PA)}, {"image": b"\xff\xd8\xff"}], ".parquet: row 2: picture 1: ", suffix="parquet")
    ids = b.of_chat(asked(PA))[0]
    for row, error in [
        ({"image": 7, "question": Q}, '"image" holds something that is no picture'),
        ({"messages": chat([BARE], A)}, "a picture part has no picture"),
        ({"messages": chat([BARE], A), "images": [PA, PB]}, '"images" has 2 pictures, but the row has parts for 1'),
        ({"messages": asked(PA), "images": [PA, PB]}, '"images" has 2 pictures, but the row has parts for 1'),
        ({"question": "<image><image>", "image": PA}, '"image" has 1 picture, but the row has <image> marks for 2'),
        ({"question": "<image>", "image": None}, '"image" has 0 pictures, but the row has <image> marks for 1'),
        ({"text": token * 2, "image": PA}, '"image" has 1 picture, but the row has picture tokens for 2'),
        ({"input_ids": [1, 2], "image": PA}, '"image" has 1 picture, but the row has picture tokens for 0'),
        ({"input_ids": ids, "image": PC}, f"picture 1 takes 6 tokens, but the ids have {ids.count(b.token)} for it"),
        ({"question": f"What is {token}?", "image": PA}, "the row has pictures, and its text holds their token"),
        ({"messages": chat([text(token[:5]), text(token[5:]), image(PA)])}, "the row has pictures, and its text holds"),
    ]:
        b.add([row], f".jsonl:1: {error}")
    b.check()


def test_a_url_is_named_and_not_fetched(bench, hub):
    url = f"{hub.url}/a.png"
    for row in {"image": f"{url}?key=1"}, {"messages": chat([{"type": "image_url", "image_url": {"url": url}}], A)}:
        bench.add([row], f".jsonl:1: picture 1 is a URL ({url}), and quern fetches none")
    bench.check()
    assert hub.requests == []


def test_folders_and_pictures_that_no_row_names(bench, tmp_path):
    b = bench
    for folder in "set/photos", "bare":
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(b.album / PB, tmp_path / folder)
    (tmp_path / "set/rows.jsonl").write_text(jsonl([{"image": f"photos/{PB}", "question": Q, "answer": A}]))
    b.add([], [b.of_chat(asked(PB))], data=[str(tmp_path / "set")])
    b.add([], f"{PB}: this is a picture on its own", data=[str(tmp_path / "bare")])
    for scan in b.bytes_of(PA), {"bytes": b.bytes_of(PA)}, [{"bytes": b.bytes_of(PA)}]:
        rows = [{"scan": scan, "question": Q, "answer": A}]
        b.add(rows, [b.of_chat(chat(Q, A))], 'the column "scan" holds bytes', suffix="parquet")
    b.check()


def test_a_large_dictionary_of_pictures_that_repeat(bench):
    """Bytes after the pictures' ends make it too large to be held whole."""
    b, names = bench, [PA, PA, PB, PB, PB, PC, PA, PC, PC]
    rows = [{"image": b.bytes_of(name) + bytes(3 << 20), "question": f"{i}?"} for i, name in enumerate(names)]
    b.add(rows, [b.of_prompt(image(name), text(f"{i}?")) for i, name in enumerate(names)], suffix="parquet")
    b.check()


def test_the_picture_token_in_a_sample_without_pictures_moves_none(bench):
    b = bench
    stray = chat(f"What is {b.processor.image_token}?", A)
    ids = b.processor.tokenizer.apply_chat_template(stray)["input_ids"]
    b.add(
        [{"messages": stray}, {"messages": asked(PA)}], [(ids, []), b.of_chat(asked(PA))], "the picture token 1 time,"
    )
    b.check()


@pytest.mark.parametrize("family", ["qwen2_vl", "gemma4"])
def test_seq_len_cuts_only_text(bench_of, family):
    b = bench_of(family)
    turns = chat([image(PA), text(Q), image(PB), text("grain " * 2000)], A)
    ids, pictures = b.of_chat(turns)
    framing = [getattr(b.processor.tokenizer, f"{name}_token_id", None) for name in ("boi", "eoi")]
    words = [at for at, id_ in enumerate(ids) if id_ not in (b.token, *framing)]
    gaps = [count for count in range(1, len(words)) if words[count] > words[count - 1] + 1]
    assert len(gaps) == 2
    for seq_len in gaps[0], gaps[0] + 1, gaps[1], gaps[1] + 1, 100:
        kept = sum(gap < seq_len for gap in gaps)
        said = f"left out {2 - kept} picture" if kept < 2 else ""
        b.add([{"messages": turns}], [(ids[: words[seq_len - 1] + 1], pictures[:kept])], said, seq_len=seq_len)
    assert [answer["cut"] for answer in b.check()] == [1] * 5


def test_max_pixels_and_the_warning_that_advises_it(bench):
    b, bounds = bench, {"shortest_edge": 56**2, "longest_edge": 5000}
    smaller = b.of_chat(asked(PA), processor_kwargs={"size": bounds})
    assert len(smaller[0]) < len(b.of_chat(asked(PA))[0])
    b.add([{"messages": asked(PA)}], [smaller], max_pixels=5000)
    b.check()
    many = {"model": str(b.model), "data": [b.write([{"text": b.processor.image_token * 9 + A, "images": [PA] * 9}])]}
    (answer,) = b.run([many | {"sight": b.sight, "samples": 1, "seq_len": 5}])
    assert "pictures take 135 tokens, so the samples have 140, which is 28 times" in answer["said"]
    assert "--max-pixels (they have 11760 pixels on average)" in answer["said"]


def test_pictures_cannot_make_a_sample_longer_than_the_limit(bench, tmp_path):
    b, model = bench, with_template(bench.model, tmp_path / "model", None)
    sizes = {"patch_size": 1, "merge_size": 1, "min_pixels": 1, "max_pixels": 1 << 20}
    (model / "preprocessor_config.json").write_text(json.dumps(sizes))
    rows = [{"text": b.processor.image_token * 90, "images": [PA] * 90}]
    b.add(rows, ":1: with its pictures the sample is longer than", model=str(model), sight=[1, 1, 1, b.token])
    b.check()


def test_only_drawn_rows_are_decoded_and_pictures_tell_samples_apart(bench):
    b = bench
    for seed in range(20):
        draw_picture(seed, 56, 56).save(b.album / f"{seed}.png")
    colours = np.array([np.asarray(Image.open(b.album / f"{seed}.png")).mean((0, 1)) for seed in range(20)])

    def draw(names):
        data = [b.write([{"image": name} for name in names])]
        return b.run([{"model": str(b.model), "data": data, "sight": b.sight, "samples": 6}])[0]

    first = draw(f"{seed}.png" for seed in range(20))
    drawn = [np.abs(colours - found[3:]).sum(1).argmin() for found in first["pictures"]]
    assert len(set(drawn)) == 6
    assert first["said"] == ""
    assert draw(f"{seed}.png" if seed in drawn else "gone.png" for seed in range(20)) == first
    assert "5 of its 6 samples are copies" in draw([PA] * 20)["said"]


def test_templates(bench, sanitized_dir, tmp_path):
    b, template = bench, (bench.model / "chat_template.jinja").read_text()
    mark = "<|vision_start|><|image_pad|><|vision_end|>"
    rows = [{"messages": asked(PA)}]
    legacy = with_template(b.model, tmp_path / "legacy", "{{ messages[0].role }}")
    (legacy / "chat_template.json").write_text(json.dumps({"chat_template": f"mill {template}"}))
    b.add(rows, [Bench(sanitized_dir, legacy, b.album).of_chat(asked(PA))], model=str(legacy))
    none = with_template(b.model, tmp_path / "none", None)
    b.add(rows, [b.of_text(f"user: {mark}\n{Q}\nassistant: {A}\n", PA)], "has no chat template", model=str(none))
    strings = with_template(b.model, tmp_path / "strings", "{% for m in messages %}{{ m.content + '.' }}{% endfor %}")
    b.add(rows, [b.of_text(f"{mark}\n{Q}.{A}.", PA)], model=str(strings))
    blind = with_template(
        b.model, tmp_path / "blind", "{% for part in messages[0].content %}{{ part.text }}{% endfor %}"
    )
    b.add(rows, "the chat template writes 0 of <|image_pad|> for 1 picture", model=str(blind))
    b.check()


@pytest.mark.parametrize("family", PICTURE_FAMILIES)
def test_tokenize(quern, bench_of, family):
    b = bench_of(family)
    data = b.write([{"messages": asked(PA, PB)}])
    done = quern("tokenize", b.model, "--data", data)
    ids = b.of_chat(asked(PA, PB))[0]
    assert json.loads(done.stdout)["input_ids"] == ids
    assert f"calibration {len(ids)} tokens in 1 sample, with 2 pictures\n" in done.stderr
    one_token = (b.sight[1] * b.merge) ** 2
    shown = quern("tokenize", b.model, "--data", data, "--max-pixels", one_token, "--show").stdout
    assert shown.count(b.processor.image_token) == 2


def test_the_summary_counts_pictures(quern, bench, tmp_path):
    data, ids = bench.write([{"messages": asked(PA, PB)}]), bench.of_chat(asked(PA, PB))[0]
    done = quern("quantize", bench.model, "--scheme", "FP8", "--data", data, "-o", tmp_path / "out", "--json")
    summary = json.loads(done.stdout)
    assert (summary["pictures"], summary["tokens"]) == (2, len(ids))


def test_a_data_set_on_the_hub(hub, env, quern, bench):
    row, hub.kind = {"image": {"bytes": bench.bytes_of(PB), "path": PB}, "question": Q, "answers": [A]}, "datasets"
    hub.publish({"data/train-00000-of-00001.parquet": parquet_bytes([row])})
    done = quern("tokenize", bench.model, "--data", f"hf:{NAME}", env=dict.fromkeys(os.environ) | env)
    assert json.loads(done.stdout)["input_ids"] == bench.of_chat(asked(PB))[0]
