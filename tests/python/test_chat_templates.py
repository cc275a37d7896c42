"""Where a model's chat template is found and what it is given, against transformers' apply_chat_template."""

import json

import pytest
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, ProcessorMixin

from template_common import ROW_FAULT, TEMPLATE_FAULT, probe

HELLO = [{"role": "user", "content": "Hello {{ 1 + 1 }}"}]
TOOLS = [{"type": "function", "function": {"name": "mill", "parameters": {"type": "object"}}}]
NAMES = ["bos", "eos", "unk", "sep", "pad", "cls", "mask", "image", "audio", "boi"]
SHOW_TOKENS = "".join(f"{name}={{{{ {name}_token }}}} " for name in NAMES) + "{{ add_bos_token }}"
CONFIG, MAP = "tokenizer_config.json", "special_tokens_map.json"
MORE = "additional_chat_templates"


def named(*names):
    return {"chat_template": [{"name": name, "template": f"listed {name}"} for name in names]}


def make_model(folder, files):
    folder.mkdir()
    Tokenizer(models.BPE({"a": 0}, [])).save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "TokenizersBackend"} | files.get(CONFIG, {})
    for name, content in (files | {CONFIG: config}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return str(folder)


def make_models(folder, models):
    return [make_model(folder / str(i), files) for i, files in enumerate(models)]


def judge(folder, messages, variables=None, **options):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, tokenize=False, **options, **(variables or {}))


def check(build, tmp_path, requests):
    assert probe(build, tmp_path, requests) == [(0, judge(**request)) for request in requests]


def test_the_tokenizers_places(sanitized_dir, tmp_path):
    others = {
        "chat_template.json": {"chat_template": "legacy"},
        "processor_config.json": {"chat_template": "processor"},
    }
    places = [
        {CONFIG: {"chat_template": "config"}} | others,
        {CONFIG: {"chat_template": ""}} | others,
        {CONFIG: named("rag", "tool_use", "default")},
        {CONFIG: named("default", "rag")},
        {CONFIG: {"chat_template": {"default": "keyed", "tool_use": "keyed tools"}}},
        {CONFIG: named("default", "tool_use"), "chat_template.jinja": "\ufefffile\r\nwith CRLF\r\n"} | others,
        {"chat_template.jinja": "file", f"{MORE}/tool_use.jinja": "more tools", f"{MORE}/rag.jinja": "{% broken"},
        {"chat_template.jinja": "file", f"{MORE}/default.jinja": "more default"},
        {CONFIG: {"chat_template": "config"}, f"{MORE}/notes.txt": "no template"},
    ]
    folders = make_models(tmp_path, places)
    requests = [{"folder": f, "messages": HELLO, "tools": tools} for f in folders for tools in (None, [], TOOLS)]
    check(sanitized_dir, tmp_path, requests)


def test_the_processors_places(sanitized_dir, tmp_path):
    legacy = {"chat_template.json": {"chat_template": "legacy"}}
    places = [
        legacy,
        legacy | {"processor_config.json": {"chat_template": "processor"}},
        legacy | {"processor_config.json": {"chat_template": None}, CONFIG: {"chat_template": None}},
    ]
    folders = make_models(tmp_path, places)
    answers = probe(sanitized_dir, tmp_path, [{"folder": folder, "messages": HELLO} for folder in folders])
    assert answers == [(0, ProcessorMixin.get_processor_dict(folder)[0]["chat_template"]) for folder in folders]


def test_special_tokens(sanitized_dir, tmp_path):
    token = {"content": "<object>", "lstrip": False, "normalized": False}
    in_config = {"bos_token": "<c>", "eos_token": {"__type": "AddedToken", **token}, "image_token": "<c-image>"}
    in_map = {"bos_token": token, "pad_token": "<m>", "image_token": "<m-image>", "audio_token": "<m-audio>"}
    sources = [
        {},
        {CONFIG: in_config | {"add_bos_token": True}},
        {CONFIG: in_config, MAP: in_map},
        {CONFIG: in_config | {"added_tokens_decoder": {}}, MAP: in_map},
        {CONFIG: in_config | {"extra_special_tokens": {"image_token": "<x-image>", "boi_token": "<x-boi>"}}},
        {CONFIG: {"model_specific_special_tokens": {"boi_token": "<s-boi>"}}},
        {CONFIG: in_config | {"model_specific_special_tokens": {"boi_token": "<s-boi>"}}},
        {CONFIG: in_config, MAP: {"extra_special_tokens": {"image_token": "<x-image>"}}},
        {CONFIG: {"tokenizer_class": "LlamaTokenizerFast", "unk_token": None}},
        {CONFIG: {"tokenizer_class": "GemmaTokenizer", "eos_token": "<end_of_turn>"}},
        {CONFIG: {"tokenizer_class": None}, "config.json": {"model_type": "qwen2"}},
    ]
    folders = make_models(tmp_path, [files | {"chat_template.jinja": SHOW_TOKENS} for files in sources])
    check(sanitized_dir, tmp_path, [{"folder": folder, "messages": HELLO} for folder in folders])


def test_what_the_template_is_given(sanitized_dir, tmp_path):
    template = "{{ messages }} {{ tools }} {{ documents }} {{ add_generation_prompt }} {{ think }} {{ bos_token }}"
    folder = make_model(tmp_path / "model", {"chat_template.jinja": template, CONFIG: {"bos_token": "<s>"}})
    thoughts = [
        {"role": "assistant", "reasoning": "a", "content": None},
        {"role": "assistant", "reasoning_content": "a", "thinking": None, "reasoning": "c"},
        {"reasoning_content": None, "role": "assistant", "thinking": "b"},
        {"role": "assistant", "reasoning": None},
    ]
    requests = [
        {"messages": HELLO},
        {"messages": HELLO + thoughts, "tools": TOOLS, "documents": [{"title": "t"}], "add_generation_prompt": True},
        {"messages": HELLO, "variables": {"think": False, "bos_token": "<other>"}},
    ]
    check(sanitized_dir, tmp_path, [{"folder": folder, **request} for request in requests])


def test_the_real_model(sanitized_dir, tmp_path, real_model):
    longer = [{"role": "system", "content": "Be brief."}, *HELLO, {"role": "assistant", "content": " 2\n"}]
    requests = [{"messages": HELLO, "add_generation_prompt": True}, {"messages": longer}]
    check(sanitized_dir, tmp_path, [{"folder": str(real_model), **request} for request in requests])


def test_whose_fault_and_where(sanitized_dir, tmp_path):
    own = "chat_template.jinja"
    cases = [
        ({}, {}, None, ""),
        ({own: "\n{{ raise_exception('No ' ~ 'way') }}"}, {}, ROW_FAULT, f'{own}:2: the chat template says "No way"'),
        ({CONFIG: {"chat_template": "\n\n{{ 1 + messages }}"}}, {}, ROW_FAULT, f"{CONFIG} (chat_template):3: "),
        ({own: "x"}, {"messages": []}, ROW_FAULT, "at least one message"),
        ({own: "x"}, {"tools": ["mill"]}, ROW_FAULT, "tools as a list of objects"),
        ({own: "x"}, {"documents": {}}, ROW_FAULT, "documents as a list of objects"),
        ({own: "\n{% if %}"}, {}, TEMPLATE_FAULT, f"{own}:2: expected an expression"),
        ({own: "x", f"{MORE}/tool_use.jinja": "{{"}, {"tools": TOOLS}, TEMPLATE_FAULT, "tool_use.jinja:1: "),
        ({own: "x" * 2**20 + "x"}, {}, TEMPLATE_FAULT, own),
        ({CONFIG: named("rag")}, {}, TEMPLATE_FAULT, "named 'default'"),
        ({CONFIG: {"chat_template": "config"}, f"{MORE}/rag.jinja": "x"}, {}, TEMPLATE_FAULT, "named 'default'"),
        ({CONFIG: {"chat_template": 7}}, {}, TEMPLATE_FAULT, "neither a string nor a list"),
        ({"chat_template.json": "{"}, {}, TEMPLATE_FAULT, "chat_template.json:1: not valid JSON"),
    ]
    folders = make_models(tmp_path, [case[0] for case in cases])
    requests = [{"folder": folder, "messages": HELLO} | case[1] for folder, case in zip(folders, cases, strict=True)]
    for (_, _, status, words), answer in zip(cases, probe(sanitized_dir, tmp_path, requests), strict=True):
        assert answer[0] == status, answer
        assert words in answer[1]


@pytest.mark.parametrize(
    ("epoch", "status", "text"),
    [(None, 0, "01 Jan 2025 00:00"), ("1709251140", 0, "29 Feb 2024 23:59"), ("soon", 3, "SOURCE_DATE_EPOCH: 'soon'")],
)
def test_the_date_is_reproducible(sanitized_dir, tmp_path, epoch, status, text):
    folder = make_model(tmp_path / "model", {"chat_template.jinja": "{{ strftime_now('%d %b %Y %H:%M') }}"})
    env = {"SOURCE_DATE_EPOCH": epoch, "TZ": "JST-9"}
    [answer] = probe(sanitized_dir, tmp_path, [{"folder": folder, "messages": HELLO}], env)
    assert (answer[0], answer[1][: len(text)]) == (status, text)
