/* The filters that make strings. */
#include "data/template/arithmetic.h"
#include "data/template/builtins/builtins.h"
#include "data/template/iterate.h"
#include "data/template/letters.h"
#include "data/template/print.h"
#include "data/template/strings.h"

static qn_value text_of(const qn_call *c) { return qn_value_str(c->run, c->self); }

/* For filters that would escape a part of their result. */
static qn_value unmarked(qn_run *run, qn_value value, const char *filter) {
    if (value.markup) qn_run_refuse(run, "'%s' on a safe string", filter);
    return value;
}

static qn_value recase(const qn_call *c) { return qn_str_recase(c->run, text_of(c), (qn_casing)c->variant); }
static qn_value escape(const qn_call *c) { return qn_str_escape(c->run, text_of(c)); }

static qn_value safe(const qn_call *c) {
    qn_value text = text_of(c);
    text.markup = true;
    return text;
}

static qn_value trim(const qn_call *c) {
    qn_value text = qn_str_strip(c->run, text_of(c), c->arg[0], QN_BOTH);
    text.markup = c->self.markup;
    return text;
}

static qn_value center(const qn_call *c) {
    int64_t width = qn_value_whole(c->run, qn_or_else(c->arg[0], qn_int(80)));
    return qn_str_pad(c->run, unmarked(c->run, text_of(c), "center"), width, qn_cstr(" "), QN_BOTH);
}

static qn_value replace(const qn_call *c) {
    qn_value old = qn_value_str(c->run, c->arg[0]), new = qn_value_str(c->run, c->arg[1]);
    return qn_str_replace(c->run, text_of(c), old, new,
                          qn_is_given(c->arg[2]) ? qn_value_whole(c->run, c->arg[2]) : -1);
}

static qn_value format(const qn_call *c) {
    qn_value positional = c->given.positional, keywords = c->given.keywords;
    if (positional.length && keywords.length)
        qn_run_fail(c->run, "the chat template gives 'format' the wrong arguments");
    return qn_str_percent(c->run, text_of(c), keywords.length ? keywords : positional);
}

static bool parts_words(int32_t code) {
    return qn_code_is_space(code) || (code && code < 0x80 && strchr("-({[<", code));
}

/* Jinja's words are not those of Python's title(). */
static qn_value title(const qn_call *c) {
    qn_value text = text_of(c);
    size_t start = c->run->out->length;
    for (size_t at = 0; at < text.length;) {
        size_t first = at;
        bool in_word = !parts_words(qn_str_next(text, &at));
        size_t second = at;
        for (size_t next = at; in_word && at < text.length && !parts_words(qn_str_next(text, &next));) at = next;
        qn_run_mark mark = qn_run_here(c->run);
        qn_print_str(c->run, qn_str_recase(c->run, qn_substr(text, first, second), QN_UPPER));
        qn_print_str(c->run, qn_str_recase(c->run, qn_substr(text, second, at), QN_LOWER));
        qn_run_release(c->run, mark);
    }
    return qn_value_capture(c->run, start);
}

static qn_value indentation(qn_run *run, qn_value width) {
    return width.kind == QN_STR ? width : qn_value_compute(run, qn_cstr(" "), QN_TIMES, width);
}

static qn_value indent(const qn_call *c) {
    qn_run *run = c->run;
    qn_value text = unmarked(run, qn_value_string(run, c->self), "indent");
    qn_value margin = unmarked(run, indentation(run, qn_or_else(c->arg[0], qn_int(4))), "indent");
    qn_value lines = qn_str_lines(run, qn_value_extend(run, text, qn_cstr("\n")), false);
    size_t start = run->out->length;
    for (size_t i = 0; i < lines.length; i++) {
        if (i) qn_run_puts(run, "\n");
        if (i ? lines.items[i].length || qn_value_true(c->arg[2]) : qn_value_true(c->arg[1])) qn_print_str(run, margin);
        qn_print_str(run, lines.items[i]);
    }
    return qn_value_capture(run, start);
}

static qn_value truncate_text(const qn_call *c) {
    qn_run *run = c->run;
    qn_value end = unmarked(run, qn_value_string(run, qn_or_else(c->arg[2], qn_cstr("..."))), "truncate");
    int64_t most = qn_value_whole(run, qn_or_else(c->arg[0], qn_int(255))), tail = (int64_t)qn_str_count(run, end);
    int64_t leeway = qn_is_given(c->arg[3]) ? qn_value_whole(run, c->arg[3]) : 5;
    if (most < tail || leeway < 0) qn_run_fail(run, "the chat template gives 'truncate' the wrong arguments");
    if ((int64_t)qn_value_length(run, c->self) - leeway <= most) return c->self;
    qn_value text = unmarked(run, qn_value_string(run, c->self), "truncate");
    text = qn_substr(text, 0, qn_str_offset(run, text, most - tail));
    if (!qn_value_true(c->arg[1])) text = qn_str_split(run, text, qn_cstr(" "), 1, QN_RIGHT).items[0];
    return qn_value_extend(run, text, end);
}

/* This is transformers' filter, which unlike Jinja's escapes nothing for HTML and sorts no keys. */
static qn_value to_json(const qn_call *c) {
    qn_run *run = c->run;
    bool indented = qn_is_given(c->arg[1]);
    qn_json_style style = {.ascii_only = qn_value_true(c->arg[0]),
                           .sort_keys = qn_value_true(c->arg[3]),
                           .indent = indented && c->self.kind != QN_STR ? indentation(run, c->arg[1]) : qn_none(),
                           .comma = qn_cstr(indented ? "," : ", "),
                           .colon = qn_cstr(": ")};
    if (qn_is_given(c->arg[2])) {
        qn_value pair = qn_value_list(run, c->arg[2]);
        if (pair.length != 2) qn_value_unfit(run, c->arg[2], "a pair of separators");
        style.comma = unmarked(run, qn_value_string(run, pair.items[0]), "tojson");
        style.colon = unmarked(run, qn_value_string(run, pair.items[1]), "tojson");
    }
    unmarked(run, style.indent, "tojson");
    size_t start = run->out->length;
    qn_print_json(run, c->self, &style);
    return qn_value_capture(run, start);
}

const qn_builtin qn_text_filters[] = {
    {"string", text_of, "", 0},
    {"trim", trim, "chars?", 0},
    {"lower", recase, "", QN_LOWER},
    {"upper", recase, "", QN_UPPER},
    {"capitalize", recase, "", QN_CAPITALIZE},
    {"title", title, "", 0},
    {"replace", replace, "old new count?", 0},
    {"format", format, "*", 0},
    {"center", center, "width?", 0},
    {"indent", indent, "width? first? blank?", 0},
    {"truncate", truncate_text, "length? killwords? end? leeway?", 0},
    {"tojson", to_json, "ensure_ascii? indent? separators? sort_keys?", 0},
    {"safe", safe, "", 0},
    {"escape", escape, "", 0},
    {"e", escape, "", 0},
    {0},
};
