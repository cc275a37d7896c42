"""Every shape of row gives the ids that transformers gives for the conversation or text that it means."""

import json

import pytest

from data_common import TEMPLATE, Sampler, arrow, chat, jsonl, parquet_bytes, random_texts, table, with_template
from twins import FAMILIES, NEW_FAMILIES

SYSTEM = [{"role": "system", "content": "Be brief."}]
PLAIN = chat("What is a quern?", "A hand mill.")
Q, A = (turn["content"] for turn in PLAIN)


def tool(name, **properties):
    return {"type": "function", "function": {"name": name, "parameters": {"properties": properties}}}


def calling(name, arguments, **more):
    return {
        "role": "assistant",
        "tool_calls": [{"type": "function", "function": {"name": name, "arguments": arguments}}],
    } | more


WEATHER, SUM = tool("weather", city={"type": "string"}), tool("sum", a={"type": "integer"})
CALL = '{"name": "sum", "arguments": {"a": 1}}'
RESULT = {"role": "tool", "content": "12"}
NULLS = [PLAIN[0], calling("sum", {"a": None}, content=None, refusal=None)]
OPTIONAL = [tool("f", a={"default": None})]
BLOCKS = [{"type": "text", "text": "Be brief."}]


@pytest.fixture
def sample(twin, sanitized_quern, tmp_path):
    return Sampler(sanitized_quern, with_template(twin("llama"), tmp_path / "model", TEMPLATE), tmp_path)


def sharegpt(*turns):
    return [{"from": speaker, "value": value} for speaker, value in turns]


# A row, the conversation that it means, and what else apply_chat_template gets.
SHAPES = [
    ({"messages": SYSTEM + PLAIN, "prompt": Q, "prompt_id": "x"}, SYSTEM + PLAIN, {}),
    ({"Messages": [{"Role": "User", "Content": Q}]}, PLAIN[:1], {}),
    ({"messages": json.dumps(PLAIN), "system": "Be brief."}, SYSTEM + PLAIN, {}),
    ({"messages": repr(PLAIN).replace("}, {", "}\n {")}, PLAIN, {}),
    (PLAIN, PLAIN, {}),
    (
        {"conversations": sharegpt(("system", "Be brief."), ("Human", Q), ("gpt", A)), "system": "No."},
        SYSTEM + PLAIN,
        {},
    ),
    ({"conversation": PLAIN}, PLAIN, {}),
    ({"instruction": Q, "input": "", "output": A}, PLAIN, {}),
    ({"instruction": Q, "input": float("nan"), "output": A}, PLAIN, {}),
    ({"instruction": "Name it.", "input": Q, "output": A}, chat(f"Name it.\n\n{Q}", A), {}),
    ({"instruction": Q, "context": "Flour.", "response": A, "category": "qa"}, chat(f"{Q}\n\nFlour.", A), {}),
    (
        {"instruction": Q, "output": A, "system": "Be brief.", "history": [["Hi", "Yes"]]},
        SYSTEM + chat("Hi", "Yes", Q, A),
        {},
    ),
    ({"input": Q, "output": A}, PLAIN, {}),
    ({"prompt": Q, "completion": A}, PLAIN, {}),
    ({"prompt": SYSTEM + PLAIN[:1], "completion": PLAIN[1:]}, SYSTEM + PLAIN, {}),
    ({"prompt": Q, "chosen": PLAIN, "rejected": chat(Q, "No.")}, PLAIN, {}),
    ({"prompt": Q, "chosen": PLAIN[1:]}, PLAIN, {}),
    ({"System Prompt": "Be brief.", "QUESTION": Q, " Response ": A}, SYSTEM + PLAIN, {}),
    ({"query": Q, "answer": 42}, chat(Q, "42"), {}),
    ({"question": Q, "answer": None}, PLAIN[:1], {"add_generation_prompt": True}),
    ({"messages": PLAIN, "tools": [WEATHER]}, PLAIN, {"tools": [WEATHER]}),
    ({"messages": PLAIN, "tools": []}, PLAIN, {"tools": []}),
    ({"messages": PLAIN, "tools": json.dumps([WEATHER, SUM])}, PLAIN, {"tools": [WEATHER, SUM]}),
    ({"messages": PLAIN, "tools": [json.dumps(SUM)]}, PLAIN, {"tools": [SUM]}),
    ({"messages": NULLS, "tools": OPTIONAL}, NULLS, {"tools": OPTIONAL}),
    ({"messages": [PLAIN[0], PLAIN[1] | {"tool_calls": None}]}, PLAIN, {}),
    ({"messages": PLAIN, "system": BLOCKS}, [{"role": "system", "content": BLOCKS}, *PLAIN], {}),
    ({"messages": [{"role": "human", "content": Q}, {"role": "ai", "content": A}]}, PLAIN, {}),
    (json.dumps({"messages": PLAIN}), PLAIN, {}),
    ({"messages": PLAIN, "chat_template_kwargs": {"thinking": True}}, PLAIN, {"thinking": True}),
    ({"messages": PLAIN, "documents": [{"text": "Mills."}]}, PLAIN, {"documents": [{"text": "Mills."}]}),
    ({"messages": chat([{"type": "text", "text": Q}] * 2)}, chat([{"type": "text", "text": Q}] * 2), {}),
    ({"messages": [PLAIN[0], calling("sum", '{"a": 1}')]}, [PLAIN[0], calling("sum", {"a": 1})], {}),
    (
        {"conversations": sharegpt(("human", Q), ("function_call", CALL), ("observation", "12"))},
        [PLAIN[0], calling("sum", {"a": 1}, content=""), RESULT],
        {},
    ),
]


def test_shapes_of_conversations(sample):
    got = sample("a.jsonl", jsonl(row for row, _, _ in SHAPES))
    for ids, (row, messages, options) in zip(got, SHAPES, strict=True):
        assert ids == sample.of_chat(messages, **options), row
    assert sample.said.count("warning") == ("only" in sample.said) + ("copies" in sample.said)


BATCH = {"method": "POST", "body": {"model": "m", "messages": PLAIN, "tools": [SUM]}}
LOG = {"model": "m", "in": {"messages": PLAIN[:1]}, "out": {"choices": [{"message": PLAIN[1]}]}}
SKY = [{"prompt": "The sky is", "completion": " blue."}, {"prompt": Q, "completion": A}]
ABOUT = {"id": "a", "title": "Mills", "url": "x", "when": "2024-05-03", "checked": "TRUE"}
LEGACY = [PLAIN[0], {"role": "assistant", "content": "", "function_call": {"name": "sum", "arguments": "{}"}}]
THINKING = chat([{"type": "text", "text": Q}], [{"type": "text", "text": A, "thinking": "Let me see."}])
# Rows, the texts or conversations that they give, and what each warning says.
MEANINGS = [
    (SKY, ["The sky is blue.", Q + A], ["in 2 rows the two are one text"]),
    (SKY[::-1], [PLAIN, chat("The sky is", " blue.")], []),
    ([{"text": Q, "messages": PLAIN}], [Q], ['"text" is used and "messages" is not']),
    ([{"text": Q, "response": A, "content": "x"}], [Q], ['"response", "content" are not']),
    ([{"messages": PLAIN[:1], "response": A}], [PLAIN[:1]], ['"messages" is used and "response" is not']),
    ([{"question": Q, "choices": ["a", "b"], "answer": 1, "set": "x"}], [chat(Q, "1")], ['and "choices" is not']),
    ([{"question": Q, "answer": A, "documents": "[1] Smith"}], [PLAIN], ['and "documents" is not']),
    ([{"image": "a.png", "messages": PLAIN}], [PLAIN], ["since only text is used"]),
    ([{"input": Q, "output": A}], [PLAIN], []),
    ([{"prompt": Q}], [Q], ['"prompt" is taken for the sample, by a guess']),
    ([ABOUT | {"article": Q}], [Q], ['"article" is taken']),
    ([{"system": "Be brief.", "chat": PLAIN}], [SYSTEM + PLAIN], ['"chat" is taken']),
    ([{"chosen": PLAIN, "rejected": chat(Q, "No.")}], [PLAIN], ['"chosen" is taken']),
    ([{"content": Q, "repository": "a/b"}], [Q], []),
    ([{"conversation": "[10:00] A: hi"}], ["[10:00] A: hi"], []),
    ([{"text": json.dumps(PLAIN)}, {"text": "{{ 7 * 7 }}"}], [json.dumps(PLAIN), "{{ 7 * 7 }}"], []),
    ([{"text": Q}, {"text": " "}, {"text": "\n"}], [Q], ["skipped 2 empty rows"]),
    ([{"text": Q}] * 3, [Q] * 3, ["2 of its 3 samples are copies"]),
    ([{"messages": LEGACY}], [LEGACY], ['"function_call" of message 2']),
    ([{"messages": THINKING}], [THINKING], ['"content" of message 2']),
]


def test_what_rows_mean_and_what_is_said_of_them(sample):
    for rows, meanings, warnings in MEANINGS:
        want = [sample.of_text(each) if isinstance(each, str) else sample.of_chat(each) for each in meanings]
        for name, write in {"a.jsonl": jsonl, "a.csv": table, "a.parquet": parquet_bytes}.items():
            assert sample(name, write(rows)) == want, (name, rows)
            said = [line for line in sample.said.splitlines() if "warning" in line]
            said = [line for line in said if "gave only" not in line and "taken for the header" not in line]
            assert len(said) == len(warnings), (name, said)
            assert all(words in line for words, line in zip(warnings, said, strict=True)), (name, said)


def test_nested_samples_are_named_and_never_guessed_around(sample):
    answer = "out.choices.0.message.content"
    for name, write in {"a.jsonl": jsonl, "a.parquet": parquet_bytes}.items():
        assert 'candidates: "method", "body.model", "body.messages")' in sample.refusal(name, write([BATCH]))
        assert sample(name, write([BATCH]), "--column", "body.messages") == [sample.of_chat(PLAIN, tools=[SUM])]
        assert f'"in.messages", "{answer}")' in sample.refusal(name, write([LOG]))
        assert sample(name, write([LOG]), "--column", "in.messages", "--column", answer) == [sample.of_chat(PLAIN)]
    turns = [{"sender": "human", "text": Q}, {"sender": "assistant", "text": A}]
    for count in (1, 2):
        assert '"turns" once its items' in sample.refusal("a.jsonl", jsonl([{"name": "Mills", "turns": turns}] * count))


def test_templates_that_do_not_fit_the_rows(sample):
    def use(template):
        (sample.model / "chat_template.jinja").write_text(template)

    use("{% for turn in messages %}{{ turn.from }}: {{ turn.value }}{% endfor %}")
    turns = sharegpt(("human", Q), ("gpt", A))
    assert (
        sample("a.jsonl", jsonl([{"conversations": turns}, {"messages": PLAIN}]))[0]
        == sample.of_text(f"human: {Q}gpt: {A}")[1:]
    )
    assert "out of 1 of the 2 conversations tried" in sample.said
    assert 'a.jsonl:2: "content" of message 1' in sample.said
    use("{% for turn in messages %}{{ turn.role + turn.content }}{% endfor %}")
    assert len(sample("a.jsonl", jsonl([PLAIN, NULLS, PLAIN]))) == 2
    assert "a.jsonl:2: this model's chat template cannot take tool calls" in sample.said
    blocks = chat(Q, [{"type": "tool_use", "name": "sum"}])
    assert "cannot take parts that are not text" in sample.refusal("a.jsonl", jsonl([blocks]))
    use("")
    assert "check that it is not empty" in sample.refusal("a.jsonl", jsonl([PLAIN]))
    use("{{ 'a' * 10 ** 12 }}")
    said = sample.refusal("a.jsonl", jsonl([PLAIN] * 9))
    assert "a.jsonl:3: " in said
    assert "passed its limits 3 times" in said


def test_conversations_under_other_names(sample):
    assert sample("a.csv", table([{"id": 1, "dialog": PLAIN}])) == [sample.of_chat(PLAIN)]
    assert sample("a.json", json.dumps({"conversations": [{"messages": PLAIN}] * 2})) == [sample.of_chat(PLAIN)] * 2
    assert sample("a.json", json.dumps([PLAIN] * 2)) == [sample.of_chat(PLAIN)] * 2
    assert sample("a.jsonl", jsonl([{"prompt": PLAIN[:1]}])) == [sample.of_chat(PLAIN[:1], add_generation_prompt=True)]
    assert sample("a.jsonl", jsonl([{"problem": Q, "answer": "1", "solution": A}])) == [sample.of_chat(PLAIN)]
    assert '"solution" is used and "answer" is not' in sample.said


def test_the_nulls_that_structs_add_change_nothing(sample):
    rows = [
        {
            "messages": [PLAIN[0], calling("weather", {"city": "Oslo"}, content=None), RESULT | {"name": "weather"}],
            "tools": [WEATHER],
        },
        {"messages": [PLAIN[0], calling("sum", {"a": "1"}, content=None), RESULT, PLAIN[1]], "tools": [SUM]},
        {"messages": PLAIN},
    ]
    want = [sample.of_chat(row["messages"], tools=row.get("tools")) for row in rows]
    padded = arrow(rows).to_pylist()
    assert padded[1]["tools"][0]["function"]["parameters"]["properties"]["city"] is None
    files = {"a.parquet": parquet_bytes(rows), "a.jsonl": jsonl(padded), "a.csv": table(padded, spell=repr)}
    files["pandas.csv"] = arrow(rows).to_pandas().to_csv()
    for name, content in files.items():
        assert sample(name, content) == want, name


def test_pictures_and_sound_are_left_out_and_counted(sample):
    text = {"type": "text", "text": Q}
    media = [{"type": "image", "image": "a.png"}, {"type": "image_url"}, {"type": "input_audio"}]
    rows = [{"messages": chat([media[0], text, *media[1:]], [text])}] * 2
    for name, content in {"a.jsonl": jsonl(rows), "a.parquet": parquet_bytes(rows)}.items():
        assert sample(name, content) == [sample.of_chat(chat([text], [text]))] * 2
        assert "left out 6 image, audio or video parts" in sample.said


@pytest.mark.parametrize(
    "content", ["'' + turn.content", "turn.content | trim", "turn.content if turn.content is string"]
)
def test_parts_are_joined_for_a_template_that_knows_none(content, twin, quern, tmp_path):
    template = "{% for turn in messages %}:{{ " + content + " }}{% endfor %}"
    sample = Sampler(quern, with_template(twin("llama"), tmp_path / "model", template), tmp_path)
    row = {"messages": chat([{"type": "text", "text": Q}, {"type": "text", "text": A}])}
    assert sample("a.jsonl", jsonl([row])) == [sample.of_chat(chat(f"{Q}\n{A}"))]


SUMS = [calling("sum", {"a": 1, "é": [True, 0.5]}, content="", reasoning_content="Add."), RESULT, RESULT]
THOUGHT = [{"role": "assistant", "content": "<think> So. </think>\nTwelve. ", "reasoning_content": "Done."}]
# Conversations that take the other ways through the twins' templates, and what else apply_chat_template gets.
RICH = [
    (SYSTEM + PLAIN[:1] + SUMS + THOUGHT, {"tools": [WEATHER, SUM]}),
    (PLAIN[:1] + THOUGHT + chat(Q, "<think>Hm.</think>Yes."), {"tools": [SUM]}),
    (chat([{"type": "text", "text": Q}] * 2, A), {}),
]


def check_conversations(sample, more=()):
    texts = iter(random_texts(7, 400))
    rows = [SYSTEM * (i % 2) + chat(*(next(texts) for _ in range(1 + i % 5))) for i in range(60)]
    lines = jsonl({"messages": row} for row in rows) + jsonl({"messages": row} | options for row, options in more)
    wanted = sample.of_chat(rows) + [sample.of_chat(row, **options) for row, options in more]
    assert sample("a.jsonl", lines, "--seq-len", 9999) == wanted


def test_conversations_with_the_real_model(real_model, quern, tmp_path):
    check_conversations(Sampler(quern, real_model, tmp_path))


@pytest.mark.parametrize("family", FAMILIES + NEW_FAMILIES)
def test_conversations_with_twins(family, twin, quern, tmp_path):
    check_conversations(Sampler(quern, twin(family), tmp_path), RICH)


def test_a_number_from_parquet_has_its_shortest_spelling(sample):
    assert sample("a.parquet", parquet_bytes([{"question": Q, "answer": 0.1}])) == [sample.of_chat(chat(Q, "0.1"))]


def test_bos_is_never_doubled(sample):
    rendered, want = sample.tokenizer.apply_chat_template(PLAIN, tokenize=False), sample.of_chat(PLAIN)
    assert want.count(sample.tokenizer.bos_token_id) == 1
    assert sample("a.jsonl", jsonl([{"messages": PLAIN}, {"text": rendered}])) == [want] * 2
    assert "the text of 1 of the rows used starts with BOS" in sample.said


def test_windows_have_bos_only_if_built_in(twin, quern, sample):
    bos = sample.tokenizer.bos_token_id
    windows = sample.run("--samples", 4, "--seq-len", 9)
    assert [(len(ids), ids[0], ids.count(bos)) for ids in windows] == [(9, bos, 1)] * 4
    assert "BOS" not in sample.said
    assert sample("a.txt", Q) == [sample.of_text(Q)[1:]]
    assert sample.said.count("no BOS") == 1
    without = Sampler(quern, twin("qwen3"), sample.folder)
    assert without("a.txt", Q) == [without.of_text(Q)]
    assert "BOS" not in without.said


def test_a_model_without_a_template(twin, quern, tmp_path):
    sample = Sampler(quern, with_template(twin("llama"), tmp_path / "model", None), tmp_path)
    assert sample("a.jsonl", jsonl([{"messages": PLAIN}])) == [sample.of_text(f"user: {Q}\nassistant: {A}\n")]
    assert "no chat template" in sample.said
    assert sample("a.jsonl", jsonl([{"text": Q}]))
    assert "no chat template" not in sample.said


def test_conversations_that_the_template_refuses(sample):
    good, bad = [{"messages": PLAIN}], [{"messages": PLAIN[::-1]}]
    assert len(sample("a.jsonl", jsonl(good * 2 + bad * 2))) == 2
    assert all(words in sample.said for words in ("passed over 2 of the 4", "a.jsonl:3: ", "The user speaks first"))
    said = sample.refusal("a.jsonl", jsonl(good * 2 + bad * 3))
    assert all(words in said for words in ("a.jsonl:3: ", "The user speaks first", "3 of the 5"))


def test_column_settles_the_choice(sample):
    rows = [{"text": "Not this.", "What did they ask?": Q, "Said": A, "log": PLAIN, "numbers": [5, 6]}]
    for name, content in {"a.jsonl": jsonl(rows), "a.csv": table(rows), "a.parquet": parquet_bytes(rows)}.items():
        assert sample(name, content, "--column", "said") == [sample.of_text(A)]
        assert sample(name, content, "--column", "What did they ask?", "--column", "Said") == [sample.of_chat(PLAIN)]
        assert sample(name, content, "--column", "log") == [sample.of_chat(PLAIN)]
        assert sample(name, content, "--column", "numbers") == [[5, 6]]
        assert 'no column "sad" (candidates: "text", "What' in sample.refusal(name, content, "--column", "sad")
    other = sample.write("b.jsonl", jsonl([{"text": Q}]))
    assert sample("a.jsonl", jsonl(rows), "--data", other, "--column", "said") == [sample.of_text(A), sample.of_text(Q)]
    assert 'b.jsonl: it has no column "said"' in sample.said
    assert 'none of the data has a column "sad"' in sample.refusal("a.txt", Q, "--data", other, "--column", "sad")
    both = ["--column", "prompt", "--column", "completion"]
    assert sample("a.jsonl", jsonl(SKY[:1]), *both) == [sample.of_chat(chat(*SKY[0].values()))]


def test_broken_conversations_are_named_even_if_not_chosen(sample):
    for words, row in {
        '"messages" is not a list': {"messages": "Hello"},
        'item 2 of "messages" is no message': {"messages": [PLAIN[0], "Hello"]},
        'message 1 has no "role"': {"messages": [{"content": Q}]},
        'message 1 has no "content"': {"messages": [{"role": "user", "content": None}]},
        'message 2 has no "content"': {"messages": [PLAIN[0], {"role": "assistant", "text": A}]},
        'the "content" of message 1 is no string': {"messages": chat(5)},
        '"tools" is not a list of objects': {"messages": PLAIN, "tools": ["sum"]},
        '"history" is not a list of pairs': {"instruction": Q, "output": A, "history": [[Q]]},
        '"answer" is not a string': {"question": Q, "answer": [A]},
        "the row is a single message": PLAIN[0],
    }.items():
        said = sample.refusal("a.jsonl", jsonl([{"messages": PLAIN}] * 99 + [row]), "--samples", 1)
        assert f"a.jsonl:100: {words}" in said
