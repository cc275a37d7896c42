"""Templates that exercise each construct, and the data that they are rendered with."""

CALL = {"name": "grind", "arguments": {"grain": "rye", "kilos": 2.5, "fine": True, "sieves": [1, None]}}
SCHEMA = {
    "type": "object",
    "properties": {
        "grain": {"type": "string", "enum": ["rye", "épeautre"], "description": "What <to> grind"},
        "Sacks": {"type": "array", "items": {"type": "object", "properties": {"kilos": {"type": "number"}}}},
    },
    "required": ["grain"],
}
DATA = {
    "messages": [
        {"role": "system", "content": "  You run a mill.\n"},
        {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "{{ 6 * 7 }} {% if %} 中😀"}]},
        {"role": "assistant", "content": "<think>\nRye.\n</think>\n\nAt once.", "tool_calls": [{"function": CALL}]},
        {"role": "tool", "content": None},
    ],
    "tools": [{"type": "function", "function": {"name": "grind", "parameters": SCHEMA}}],
    "s": "aé中😀 b",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [2], "items": "key", "pop": "hidden"},
    "nothing": None,
    "tree": [{"name": "a", "kids": [{"name": "b", "kids": [{"name": "c"}]}]}, {"name": "d"}],
}

WHOLE = [
    """{%- macro shape(schema, depth=0) -%}
    {%- if schema.type == 'object' -%}
        {%- for name, inner in schema.properties | dictsort %}

{{ '  ' * depth }}{{ name }}{{ '?' if name not in schema.get('required', []) }}: {{ shape(inner, depth=depth + 1) }}
        {%- endfor %}
    {%- elif schema['items'] is mapping %}[{{ shape(schema['items'], depth) }}]
    {%- else %}{{ schema.enum | map('tojson') | join(' | ') or schema.type | upper }}
    {%- endif %}
{%- endmacro %}
{% for tool in tools | selectattr('type', 'equalto', 'function') | map(attribute='function') %}
  {# One line, and then the schema. #}
  {{ tool.name }}{{ shape(tool.parameters) | indent(2) }}
  {{ tool | tojson(indent=2) }}
{% endfor %}
""",
    """{% set state = namespace(last=-1, pictures=0) %}
{% for turn in messages[::-1] if turn.role == 'user' and state.last < 0 %}{% set state.last = loop.index0 %}{% endfor %}
{% for turn in messages %}
    {% set text %}
        {% if turn.content is string %}{{ turn.content.split('</think>')[-1].lstrip('\\n') | trim }}
        {% elif turn.content is iterable %}
            {% for part in turn.content %}
                {% if 'text' in part %}{{ part.text }}{% continue %}{% endif %}
                {% set state.pictures = state.pictures + 1 %}[picture {{ state.pictures }}]
            {% endfor %}
        {% endif %}
    {% endset %}
    {{- '<' + turn['role'] + '>' }}{% generation %}{{ text }}{% endgeneration %}
    {% for call in turn.tool_calls | default([]) %}
        {% for k, v in call.function.arguments | items %}{{ k }}={{ v }}{{ ', ' if not loop.last }}{% endfor %}
    {% endfor %}
{% endfor %}{{ state.last }}
""",
]

WHITE_SPACE = [
    "",
    "a\n\n",
    "a\r\nb\rc\r\n",
    "  {% if true %}\n  a\n  {% endif %}\n  {{ 1 }}\n",
    "a  {% if true %}b{% endif %}  \n\t{#- c -#}\n d\n  {# e #}\n f",
    "a \n {%- if true -%} \n b \n {{- 1 -}} \n c \n {%+ endif +%}\n {{+ 2 }}",
    "\xa0{% if true %}a\u2003{%- endif %}{#-#} b {#+#}\nc",
    " {% raw %}\n{{ a }}{% if %}\n  {% endraw %}\n{%- raw -%} b {%- endraw +%}\n",
    "{ {{ '}}' }} {{ {'a': {'b': '%}'}} }} #} %} {",
]

# Each is rendered between {{ and }}.
EXPRESSIONS = r"""
'a\n\t\\\'\x41\u00e9\U0001F600\101\q' "b" '"', 1_000, 0x1f, 0o17, 0b11, 00, 1.5e3, 1E-7, True, false, None, none
[], [1,], (), (1,), (1, 2), {}, {1: 'a', 1.0: 'b', true: 'c', (1, 2): none,}, range(3), range(1, 9, 2)[1:], [missing]
["it's", 'a "b"', '\'"', '\x00\x7f\xa0\xad\u200b\U000e0001é😀'], namespace(a=1), d.keys(), d.values(), d.items()
0.1 + 0.2, 1e15, 1e16, 0.0001, 0.00001, -0.0, 5e-324, 2.0 ** -44, 1.7976931348623157e308, 100.0, 1 / 3
1 + 2 * 3 ** 2, 2 ** 3 ** 2, 7 // -2, -7 % 3, 7.5 // 2, -7.5 % 2, 6 / 3, 2 ** -1, true + true, -n[0] | abs, 1 ~ 2 * 3
'ab' * 2, 2 * [1], 'a' * -1, n + [4], (1,) + (2,), s ~ none ~ missing ~ n
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, 'B' < 'a', [1, 2] < [1, 3], [1] == (1,), d == dict(d), missing == other
'é' in s, 4 not in n, 'b' in d, 1 in missing, not 1 in n, '' or 0, n and s, 1 if nothing, 1 if false else 2 if n else 3
s[1], s[-3], s[9], s[-9], s[1:4], s[:-2], s[::-1], s[4:1:-2], n[5], n[-1], n[1:], n[::2], n.0, tree.0.kids.0.name
d.b, d['items'], d.items is callable, d.pop, d['pop'], d.c, d['get']('b'), nothing.a, n.append, d.items.type, d[n]
missing, missing | length, missing | list, missing | string, missing | trim, missing is iterable, missing | items | list
s.__class__, d.__len__, namespace(_a=1)._a
s.upper(), 'ÉΑΣ Σ'.lower(), "it's ßig-o".title(), 'aB C'.capitalize(), ' a '.strip(), 'xay'.lstrip('yx'), s.rstrip('b ')
' a  b '.split(), 'a,b,,c'.split(',', 2), 'a b c'.rsplit(none, 1), 'a,b,c'.rsplit(sep=',', maxsplit=1)
'a\r\nb\x0bc\n'.splitlines(), 'a\nb'.splitlines(true), s.partition('中'), s.rpartition('x'), '-'.join(s)
s.startswith(('x', 'aé')), s.endswith('😀', 0, 4), s.startswith('', 7), s.removeprefix('a'), s.removesuffix('a')
s.find('😀'), s.rfind('x'), s.index('b', -2), 'abab'.rindex('a'), 'aaa'.count('aa'), s.count(''), s.replace('', '.', 3)
s.ljust(8, '.'), s.rjust(8), s.center(9, '*'), '-7'.zfill(4), '٣'.isdigit(), '7'.isdecimal(), 'é'.isalpha()
'é7'.isalnum(), ' '.isspace(), s.isascii(), s.islower(), 'A1'.isupper()
'{} {!r} {{'.format(1, s), '{1}{0:*^7}{a:+07.2f}'.format('x', n, a=2.675), '{:>4d}{:x}'.format(7, 255)
'%s %r %5d|%-5s|%05.1f %x %e %g %%' % (n, s, 7.9, 'é', -2.25, 255, 1.5, 1e-5), '%(b)s' % d, '%s-%s' | format(1, none)
n.index(1), n.count(2), n.copy(), d.get('c'), d.get('c', 0), d.copy(), dict([('a', 1)], b=2), dict(*[d], **{'b': 5})
missing | default('a'), nothing | d('a'), '' | default('a', true), ' 1_0 ' | int, '2.9' | int, 'x' | int(7), 'x' | float
2.5 | round, 2.675 | round(2), 7 | round, 2.01 | round(1, 'ceil'), 2.9 | round(method='floor') | int, '1e3' | float
s | length, d | count, s | list, d | list, n | first, n | last, [] | first, n | sum, n | min, ['a', 'B'] | max
n | sort, ['b', 'a', 'B'] | sort(true), messages | sort(attribute='role') | join('/', 'role'), d | dictsort(true)
{'a': 2, 'b': 1} | dictsort(by='value'), ['a', 'A', 1, 1.0] | unique | list, n | reverse | list, s | reverse
n | select('odd') | list, n | reject('>', 1) | list, messages | rejectattr('content') | list, [0, 1] | select | list
tree | map(attribute='kids.0.name', default='-') | list, n | map('string') | map('center', 3) | join
'yes' if [] | select else 'no', nothing | selectattr('a') | list, [1, 'a'] | select('<', 2) | first
s | upper, 'AB' | lower, 'aB' | capitalize, "it's a-b (c" | title, '.a.' | trim('.'), 121 | replace(1, 'a', 1)
'a\n\nb\n' | indent, 'a\n\nb' | indent('> ', true, true), 'one two three four' | truncate(9, leeway=0)
tools | tojson, s | tojson(ensure_ascii=true), d | tojson(separators=(',', ':'), sort_keys=true), '<\x01"\'' | tojson
[[], {}, (1.0,)] | tojson(indent='\t'), {1: 2, none: 3, false: 4, 0.5: 5} | tojson(indent=0), 'nan' | float | tojson
'<a>' | e, '<' + '"' | safe + '&', '<' ~ '>' | safe, d | tojson | safe | trim, '<' | safe | escape is escaped
s is string, d is mapping, d is sequence, 1 is iterable, true is number, true is integer, 1.0 is float, 0 is boolean
0 is false, true is true, nothing is none, missing is undefined, s is not defined, 4 is even, 9 is divisibleby 3
1 is in n, 1 is eq 1, 1 is ne(1), 1 is lt 2, 1 is le 0, 1 is greaterthan 0, 1 is ge 1, 0 is sameas false, s is lower
""".strip().split("\n")

STATEMENTS = [
    "{% for x in s %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ loop.length, loop.previtem, loop.nextitem, loop.cycle('a', 'b') }}{% endfor %}",
    "{% for x in [1, 1, 2] %}{{ loop.changed(x) }}{% for y in n if loop.first %}{{ y }}{% endfor %}{% endfor %}",
    "{% for x in tree recursive %}{{ loop.depth, loop.depth0, x.name }}[{{ loop(x.kids) }}]{% else %}-{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in n %}{% break %}{% else %}c{% endfor %}",
    "{% for x in n %}{% if x == 3 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for a, (b, c) in [[1, 'xy']] %}{{ c, b, a }}{% endfor %}{% set a, b = 1, 2 %}{% set a, b = b, a %}{{ a, b }}",
    "{% set x = 0 %}{% for y in n %}{{ x }}{% set x = y %}{{ x }}{% endfor %}{{ x, y }}{% if x == 0 %}{% set y = 1 %}"
    "{% endif %}{{ y }}",
    "{% for x in n %}{{ s }}{% endfor %}{% set s = 'set later, so undefined before' %}",
    "{% macro m() %}{{ x }}{% endmacro %}{{ m() }}{% set x = 1 %}{% for x in n %}{{ m() }}{% endfor %}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ m() }}{{ m(1, c=2) }}{{ m(*n) | length }}",
    "{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, a=3, b=4) }}",
    "{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(64) }}",
    "{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% call(a, b=2) m() %}{{ a, b, s }}{% endcall %}",
    "{% set ns = namespace({'a': ''}, b=[]) %}{% for x in n %}{% set ns.a, ns.b = ns.a ~ x, ns.b + [x] %}"
    "{% set ns.c %}{{ x }}{% endset %}{% endfor %}{{ ns }}",
    "{% set a = s + 'x' %}{% set b = a + 'y' %}{% set c = a + 'z' %}{{ a, b, c }}",
    "{% set x | trim | upper %} a {% set y = 1 %}{% endset %}{{ x, y }}{% filter replace('a', s) %}bab{% endfilter %}",
    "{% with s = 1, t = s %}{{ s, t }}{% endwith %}{{ s, t }}{% generation %}{% set u = 1 %}{% endgeneration %}{{ u }}",
    "{% set g = n | map('abs') %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% if false %}{{ s | unheard_of }}{% endif %}{{ s is unheard_of() if false }}{{ strftime_now is defined }}",
]

# Jinja2 fails on these too. The second part is in quern's message.
ROW_FAULTS = [
    ("{{ raise_exception('Roles must alternate') }}", 'says "Roles must alternate"'),
    ("{{ 'a' + messages[1].content }}", "applies '+' to a string and a list"),
    ("{{ 'a' + messages[0].name }}", "needs 'name' from a dict"),
    ("{{ messages[3].content.strip() }}", "needs 'strip' from none"),
    ("{{ missing.role }}", "needs 'missing', which is undefined"),
    ("{{ 'a' in nothing }}", "meets none"),
    ("{% for x in nothing %}{% endfor %}", "meets none"),
    ("{{ n | select | length }}", "meets a generator"),
    ("{{ missing | tojson }}", "needs 'missing'"),
    ("{{ s | items | list }}", "expects a dict"),
    ("{{ s < 1 }}", "compares a string with an integer"),
    ("{{ 1 // 0 }}", "divides by zero"),
    ("{% set a, b = n %}", "expects 2 values"),
    ("{% set d.b = 1 %}", "expects a namespace"),
    ("{% macro m() %}{% endmacro %}{{ m(1) }}", "gives 'm' the wrong arguments"),
    ("{{ s.strip(chars='a') }}", "gives 'strip' the wrong arguments"),
    ("{{ range(100001) }}", "100000 items"),
]
MALFORMED = [
    ("{% if s %}", "'endif' is missing"),
    ("{% for x in n %}{% endif %}", "'endif' is out of place"),
    ("{% for x in n %}{% generation %}{% break %}{% endgeneration %}{% endfor %}", "'break' is out of place"),
    ("{{ (1 }}", "a bracket is missing"),
    ("{{ 'a }}", "a string has no end"),
    ("{# a", "a comment has no end"),
    ("{% raw %}a", "a raw block has no end"),
    ("{{ 1 2 }}", "expected '}}'"),
    ("{{ a ? b }}", "unexpected '?'"),
    ("{{ dict(a=1, 2) }}", "out of order"),
]

# Each is refused with these words.
UNSUPPORTED = [
    *(
        (f"{{% {tag} 'tokenizer.json' %}}", f"the tag '{tag}'")
        for tag in ("include", "import", "extends", "from", "do")
    ),
    ("{% for x in [] %}{{ x | unheard_of }}{% endfor %}", "the filter 'unheard_of'"),
    ("{% if s %}{{ s | wordwrap }}{% endif %}", "the filter 'wordwrap'"),
    ("{{ n | map('urlize') | list }}", "the filter 'urlize'"),
    ("{{ s is filter }}", "the test 'filter'"),
    ("{{ open('tokenizer.json') }}", "the function 'open'"),
    ("{{ lipsum() }}", "the function 'lipsum'"),
    ("{{ s.encode is defined }}", "'encode' of a string"),
    ("{{ n.append(1) }}", "'append' to change a list"),
    ("{{ d.items }}", "a function as text"),
    ("{{ n | select }}", "a generator as text"),
    ("{{ 2 ** 63 }}", "more than 64 bits"),
    ("{{ '{:,}'.format(1000) }}", "the format '{:,}'"),
    ("{{ strftime_now('%s') }}", "'%s' in strftime_now"),
]
