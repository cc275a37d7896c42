"""The template engine against Jinja2, as transformers sets it up."""

import datetime
import random
import struct
import sys
import unicodedata

import pytest

from random_templates import Maker
from template_cases import DATA, EXPRESSIONS, MALFORMED, ROW_FAULTS, STATEMENTS, UNSUPPORTED, WHITE_SPACE, WHOLE
from template_common import ROW_FAULT, TEMPLATE_FAULT, agrees, is_refusal, jinja, render_all

FOR_EVER = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"
GROWING = "{% set ns = namespace(x=START) %}{% for a in range(99999) %}{% set ns.x = NEXT %}{% endfor %}"


def for_ever(body):
    return "{% set s = 'a' * 1000000 %}{% set l = [0] * 100000 %}" + FOR_EVER.replace("BODY", body)


def growing(start, step, turns=99999):
    return GROWING.replace("START", start).replace("NEXT", step).replace("99999", str(turns))


def check_texts(build, folder, cases):
    for case, answer in zip(cases, render_all(build, folder, cases), strict=True):
        assert answer == (0, jinja(*case)), case[0]


def check_failures(build, folder, cases, status):
    answers = render_all(build, folder, [(template, DATA) for template, _ in cases])
    for (template, words), answer in zip(cases, answers, strict=True):
        assert answer[0] == status, (template[:200], answer[1][:200])
        assert answer[1].startswith("t:1: ")
        assert words in answer[1], template[:200]


def test_every_construct(sanitized_dir, tmp_path):
    templates = [*WHOLE, *WHITE_SPACE, *STATEMENTS, *("{{ " + line + " }}" for line in EXPRESSIONS)]
    check_texts(sanitized_dir, tmp_path, [(template, DATA) for template in templates])


@pytest.mark.parametrize(("cases", "status"), [(ROW_FAULTS, ROW_FAULT), (MALFORMED, TEMPLATE_FAULT)])
def test_failures(sanitized_dir, tmp_path, cases, status):
    assert [template for template, _ in cases if isinstance(jinja(template, DATA), str)] == []
    check_failures(sanitized_dir, tmp_path, cases, status)


def test_refusals_name_the_construct(sanitized_dir, tmp_path):
    check_failures(sanitized_dir, tmp_path, UNSUPPORTED, TEMPLATE_FAULT)


def test_messages_have_the_line(sanitized_dir, tmp_path):
    start = "a\r\n{# b\n#}{% raw %}\n{% endraw -%}\n\n{{ 'c\n' }}{% macro m() %}\n"
    templates = [start + rest for rest in ("{{ x.y }}{% endmacro %}\n{{ m() }}", "{{ 1 +\n}}", "{% if x %}\n\n")]
    answers = render_all(sanitized_dir, tmp_path, [(template, {}) for template in templates])
    assert [message.split(": ")[0] for _, message in answers] == ["t:8", "t:9", "t:8"]


def test_integers_that_json_c_cannot_hold_are_refused(sanitized_dir, tmp_path):
    numbers = [2**63 - 1, 1 - 2**63, 2**63, 10**30, -(10**30)]
    answers = render_all(sanitized_dir, tmp_path, [("{{ n }}", {"n": number}) for number in numbers])
    assert answers[:2] == [(0, str(number)) for number in numbers[:2]]
    assert [(status, "63 bits" in message) for status, message in answers[2:]] == [(ROW_FAULT, True)] * 3


def test_dates(sanitized_dir, tmp_path):
    fields = "é %a %A %b %B %c %d %-d %e %f %F %H %I %j %m %-m %M %p %S %U %y %Y %z%Z %%"
    answers = render_all(sanitized_dir, tmp_path, [("{{ strftime_now(fields) }}", {"fields": fields})])
    assert answers == [(0, datetime.datetime(1970, 1, 1).strftime(fields))]


def test_floats(build_dir, tmp_path):
    patterns = random.Random(0).randbytes(8 * 2000)
    floats = [number for (number,) in struct.iter_unpack("d", patterns)] + [2.0**e for e in range(-1074, 1024)]
    check_texts(build_dir, tmp_path, [("{{ floats }}{{ floats | tojson }}", {"floats": floats})])


@pytest.mark.parametrize("last", [0x24FF, pytest.param(sys.maxunicode, marks=pytest.mark.long)])
def test_characters(build_dir, tmp_path, last):
    """Those of Unicode 3.2, on which all releases of Python and utf8proc agree, but for a few that got a case later."""
    codes = [chr(code) for code in range(last + 1) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")]
    template = """{% for c in codes %}{{ c.upper(), (c ~ 'Σ').lower(), ('AΣ' ~ c ~ 'a').lower(), c.islower(),
        c.isupper(), c.isalpha(), c.isalnum(), c.isdecimal(), c.isspace(), c.splitlines(), c | tojson(true) }}
        {% endfor %}"""
    variables = {"codes": codes}
    [(status, text)] = render_all(build_dir, tmp_path, [(template, variables)])
    assert status == 0
    assert [
        pair for pair in zip(text.split("\n"), jinja(template, variables).split("\n"), strict=True) if len({*pair}) > 1
    ] == []


@pytest.mark.parametrize("count", [900, pytest.param(40000, marks=pytest.mark.long)])
def test_random_templates(sanitized_dir, tmp_path, count):
    maker = Maker(count)
    templates = [maker.template() if i % 4 else maker.damaged(maker.template()) for i in range(count)]
    cases = [(template, maker.variables()) for template in templates]
    answers = render_all(sanitized_dir, tmp_path, cases)
    for case, answer in zip(cases, answers, strict=True):
        assert is_refusal(answer) or agrees(answer, jinja(*case)), (case, answer)
    assert sum(status == 0 for status, _ in answers) > 0.7 * count
    assert sum(map(is_refusal, answers)) < 0.03 * count


def test_runaways_are_stopped(build_dir, tmp_path):
    work = ["", "{% if 'b' in s %}{% endif %}", "{% if s | length %}{% endif %}", "{% if l | sum %}{% endif %}"]
    cases = [
        *((for_ever(body), "steps") for body in work),
        ("{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", "steps"),
        (growing("[]", "[ns.x, ns.x]", 60) + "{{ ns.x == ns.x[:] }}", "steps"),
        (for_ever("{{ s }}"), "MiB of output"),
        ("{{ 'a' | center(10 ** 12) }}", "MiB of output"),
        ("{{ [0] * 2 ** 62 }}", "MiB of memory"),
        (growing("'a'", "ns.x + ns.x"), "the chat template needs more than"),
    ]
    check_failures(build_dir, tmp_path, cases, ROW_FAULT)


def test_depth_is_limited(sanitized_dir, tmp_path):
    running = [
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for x in n recursive %}{{ loop(n) }}{% endfor %}",
        "{{ 1" + " + 1" * 2000 + " }}",
        "{% set ns = namespace() %}{% set ns.x = ns %}{{ ns }}",
        growing("n", "ns.x | select", 2000) + "{{ ns.x | list }}",
        *(
            growing("()", "(ns.x,)", 2000) + use
            for use in ("{{ ns.x | tojson }}", "{{ ns.x < ns.x }}", "{{ d[ns.x] }}")
        ),
    ]
    check_failures(sanitized_dir, tmp_path, [(template, "levels of nesting") for template in running], ROW_FAULT)
    parsing = [
        "{% if 1 %}" * 2000,
        "{% set " + "(" * 2000 + ")" * 2000 + " %}",
        "{{ " + "[" * 2000 + "]" * 2000 + " }}",
    ]
    parsing += ["{{ " + part * 2000 + "1 }}" for part in ("-", "not ", "1 if 1 else ")]
    check_failures(sanitized_dir, tmp_path, [(template, "levels of nesting") for template in parsing], TEMPLATE_FAULT)


def test_long_conversations_stay_within_the_limits(build_dir, tmp_path):
    """Copying the text so far at each turn would take 12 GB, and keeping each inner turn's frame 400 MB."""
    template = """{% set ns = namespace(text='', seen=[]) %}{% for m in messages %}
        {% set ns.text = ns.text + m.content + '\n' %}{% set ns.seen = ns.seen + [m.role] %}{% endfor %}
        {{ ns.text | length }} {{ ns.seen | length }}"""
    pairs = "{% for m in messages %}{% for k in range(loop.index) %}{% set r = m.role ~ '' %}{% endfor %}{% endfor %}."
    messages = [{"role": "user", "content": "é" * 500}] * 5000
    cases = [(template, {"messages": messages}), (pairs, {"messages": [{"role": "user"}] * 2000})]
    assert [(status, text.split()) for status, text in render_all(build_dir, tmp_path, cases)] == [
        (0, [str(501 * 5000), "5000"]),
        (0, ["."]),
    ]


@pytest.mark.long
def test_a_row_of_64_mib(build_dir, tmp_path):
    row = {"messages": [{"role": "user", "content": 'a "line"\n' * (2**26 // 9)}]}
    check_texts(build_dir, tmp_path, [(WHOLE[1] + "{{ messages | tojson }}{{ '<' + messages[0].content + '>' }}", row)])
