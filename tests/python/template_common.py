"""What the tests of chat templates share: running probe_template, and asking Jinja2 as transformers sets it up."""

import json
import warnings

from transformers.utils.chat_template_utils import _compile_jinja_template

from conftest import runner

ROW_FAULT, TEMPLATE_FAULT = 2, 3


def probe(build, folder, requests, env=None):
    """Gives (status, text or message) for each request, from one process."""
    path = folder / "requests.jsonl"
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    lines = runner(build / "tests/c/probe_template")(path, env=env).stdout.split("\n")[:-1]
    path.unlink()
    assert len(lines) == len(requests)
    return [(answer["status"], answer["text"]) for answer in map(json.loads, lines)]


def render_all(build, folder, cases):
    return probe(build, folder, [{"template": template, "variables": variables} for template, variables in cases])


def jinja(template, variables):
    """The text, or the exception."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python remarks on odd escapes and constants
            return _compile_jinja_template(template).render(**variables)
    except Exception as error:
        return error


def is_refusal(answer):
    return answer[0] == TEMPLATE_FAULT and "quern does not support" in answer[1]


def agrees(answer, expected):
    return answer[0] in (ROW_FAULT, TEMPLATE_FAULT) if isinstance(expected, Exception) else answer == (0, expected)
