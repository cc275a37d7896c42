"""What the tests of data share: writers of each container, and transformers as the judge of ids."""

import csv
import io
import json
import random
import shutil

import pyarrow as pa
from pyarrow import parquet
from transformers import AutoTokenizer

# Prints what real templates do, and fails as they do on a conversation that starts with the assistant.
TEMPLATE = (
    "{{ bos_token }}{% if messages[0].role == 'assistant' %}{{ raise_exception('The user speaks first') }}{% endif %}"
    "{% if tools is not none %}tools {{ tools | tojson }}\n{% endif %}{% if thinking %}think\n{% endif %}"
    "{% for document in documents or [] %}{{ document.text }}\n{% endfor %}"
    "{% for turn in messages %}{{ turn.role }}{% if 'name' in turn %} {{ turn.name }}{% endif %}:\n"
    "{% for key in ['content', 'refusal'] if turn[key] is none %}null {{ key }}\n{% endfor %}"
    "{% if turn.content is string %}{{ turn.content }}{% elif turn.content %}{% for part in turn.content %}"
    "{{ '[picture]' if 'image' in part else '(' + part.text + ')' }}{% endfor %}{% endif %}"
    "{% if 'tool_calls' in turn %}{% for call in turn.tool_calls %}call {{ call.function.name }}"
    "{% for key, value in call.function.arguments.items() %} {{ key }}={{ value }}{% endfor %}{% endfor %}{% endif %}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant:\n{% endif %}"
)
WESTERN = ["the", "cat", "and", "17", "café", "€5", "“so”", ",", ";", "|", '"', '""', "'", "\t", "\n", "\\", "[", "{"]
ANY = [*WESTERN, "日本語", "😀", "\U0002d800", "\u2028", "\x1b", "\u00a0"]


def random_texts(seed, count, words=ANY, longest=14):
    """None starts or ends with a blank."""
    rng = random.Random(seed)
    middles = (rng.choices(words, k=rng.randrange(longest)) for _ in range(count))
    return [" ".join([rng.choice(words[:13]), *middle, f"no{i}"]) for i, middle in enumerate(middles)]


def chat(*contents):
    return [{"role": ("user", "assistant")[i % 2], "content": content} for i, content in enumerate(contents)]


def jsonl(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in rows)


def table(rows, spell=json.dumps, **options):
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(out := io.StringIO(), names, **{"lineterminator": "\n"} | options)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: spell(cell) if isinstance(cell, list | dict) else cell for name, cell in row.items()})
    return out.getvalue()


def arrow(rows):
    """With every column, and every field of a struct, that any row has."""
    return pa.Table.from_struct_array(pa.array(rows))


def parquet_bytes(rows, **options):
    parquet.write_table(arrow(rows), out := io.BytesIO(), **options)
    return out.getvalue()


def with_template(model, folder, template):
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("*.safetensors", "chat_template.jinja"))
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return folder


class Sampler:
    """Runs `quern tokenize` on what it has written."""

    def __init__(self, quern, model, folder):
        self.quern, self.model, self.folder = quern, model, folder
        self.tokenizer = AutoTokenizer.from_pretrained(model)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run(self, *args, **options):
        done = self.quern("tokenize", self.model, *args, **options)
        self.said = done.stderr
        return [json.loads(line)["input_ids"] for line in done.stdout.splitlines()]

    def __call__(self, name, content, *args, **options):
        return self.run("--data", self.write(name, content), *args, **options)

    def refusal(self, name, content, *args):
        assert self(name, content, *args, status=1) == []
        return self.said

    def of_text(self, text):
        return self.tokenizer(text).input_ids

    def of_chat(self, messages, **options):
        return self.tokenizer.apply_chat_template(messages, **options)["input_ids"]
