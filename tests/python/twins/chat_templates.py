"""Chat templates with the habits of the families' own, in other words and other markup."""

# Content is a string, a list of parts, or absent. A model with a `picture` mark puts it where each picture stands.
TEXT_OF = r"""
{%- macro text_of(turn) %}
    {%- if turn.content is string %}
        {{- turn.content }}
    {%- elif picture is defined %}
        {%- for part in turn.content or [] if part.type in ('text', 'image', 'image_url') %}
            {{- part.text if part.type == 'text' else picture }}
            {{- '\n' if part.type == 'text' and not loop.last }}
        {%- endfor %}
    {%- else %}
        {{- (turn.content or []) | selectattr('type', 'eq', 'text') | map(attribute='text') | join('\n') }}
    {%- endif %}
{%- endmacro %}
{%- set has_system = messages[0].role == 'system' %}
{%- set turns = messages[1:] if has_system else messages %}
"""

# Always a system turn, which lists the tools; calls as JSON; trimmed text.
HEADED = r"""
{{- bos_token + '## system\n' + (text_of(messages[0]) | trim if has_system else 'Be of use.') }}
{%- for tool in tools or [] %}
    {{- '\ntool ' ~ loop.index ~ ' of ' ~ loop.length ~ ': ' ~ tool | tojson(indent=2) }}
{%- endfor %}
{{- eos_token }}
{%- for turn in turns %}
    {{- '## ' + {'tool': 'result'}.get(turn.role, turn.role) + '\n' }}
    {%- if turn.reasoning_content and loop.last %}
        {{- '(' + turn.reasoning_content + ')\n' }}
    {%- endif %}
    {{- text_of(turn) | trim }}
    {%- for call in turn.tool_calls | default([]) %}
        {{- {'run': call.function.name, 'with': call.function.arguments} | tojson }}
    {%- endfor %}
    {{- eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '## assistant\n' }}
{%- endif %}
"""

# No BOS; reasoning is kept only after the last question; results in a row share one turn.
REASONING = r"""
{%- set last = namespace(question=-1) %}
{%- for turn in turns %}
    {%- if turn.role == 'user' %}
        {%- set last.question = loop.index0 %}
    {%- endif %}
{%- endfor %}
{%- if has_system or tools %}
    {{- '<|im_start|>system\n' + (text_of(messages[0]) if has_system else '') }}
    {{- ('\nYou may use: ' + tools | map('tojson') | join('; ') if tools else '') + eos_token }}
{%- endif %}
{%- for turn in turns %}
    {%- set text = text_of(turn) %}
    {%- if turn.role != 'tool' or loop.first or loop.previtem.role != 'tool' %}
        {{- '<|im_start|>' + turn.role + '\n' }}
    {%- endif %}
    {%- if turn.role == 'assistant' %}
        {%- set inline, mark, rest = text.rpartition('</think>') %}
        {%- set thought = turn.reasoning_content or inline.removeprefix('<think>').strip() %}
        {%- set text = rest.lstrip('\n') if mark else text %}
        {%- if thought and loop.index0 > last.question %}
            {{- '<think>' + thought + '</think>\n' }}
        {%- endif %}
    {%- endif %}
    {{- text }}
    {%- for call in turn.tool_calls or [] %}
        {{- '\n<use %s>%s</use>' % (call.function.name, call.function.arguments | tojson) }}
    {%- endfor %}
    {{- '\n' if turn.role == 'tool' and not loop.last and loop.nextitem.role == 'tool' else eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' + ('<think></think>\n' if enable_thinking is false else '') }}
{%- endif %}
"""

# No system turn: its text and the tools go into the first one. Values are spelled by a recursive macro.
FOLDED = r"""
{%- macro spell(value) %}
    {%- if value is mapping %}
        {%- for key, item in value | dictsort %}
            {{- key + '(' + spell(item) + ')' + ('' if loop.last else ' ') }}
        {%- endfor %}
    {%- else %}
        {{- value }}
    {%- endif %}
{%- endmacro %}
{{- bos_token }}
{%- for turn in turns %}
    {{- '[' + turn.role | replace('assistant', 'model') | upper + '] ' }}
    {%- if loop.first %}
        {{- text_of(messages[0]) + '\n\n' if has_system }}
        {%- for tool in tools or [] %}
            {{- spell(tool.function) + '\n' }}
        {%- endfor %}
    {%- endif %}
    {{- '{' + turn.reasoning_content + '} ' if turn.reasoning_content is defined }}
    {{- text_of(turn) | trim }}
    {%- for call in turn.get('tool_calls', []) %}
        {{- ' do ' + spell(call.function) }}
    {%- endfor %}
    {{- eos_token if turn.role == 'assistant' else '\n' }}
{%- endfor %}
{{- '[MODEL] ' if add_generation_prompt }}
"""


def picture_mark(family):
    if family in ("qwen2_vl", "qwen2_5_vl", "qwen3_5", "qwen3_5_moe"):
        return "{%- set picture = '<|vision_start|><|image_pad|><|vision_end|>' %}"
    return "{%- set picture = '<|image|>' %}" if family.startswith("gemma4") and family != "gemma4_text" else ""


def template_of(family):
    start = picture_mark(family) + TEXT_OF
    if family.startswith("qwen"):
        return start + REASONING
    return start + (FOLDED if family.startswith(("gemma", "mistral")) else HEADED)
