/* Python's json.dumps. */
#include <math.h>

#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/print.h"
#include "data/template/strings.h"

static void print_escape(qn_run *run, int32_t code) {
    static const char plain[] = "\"\\\b\f\n\r\t", escaped[] = "\"\\bfnrt";
    const char *known = code && code < 0x80 ? strchr(plain, code) : NULL;
    unsigned beyond = (unsigned)code - 0x10000;
    if (known)
        qn_run_write(run, (char[]){'\\', escaped[known - plain]}, 2);
    else if (code < 0x10000)
        qn_print_formatted(run, "\\u%04x", (unsigned)code);
    else
        qn_print_formatted(run, "\\u%04x\\u%04x", 0xD800 | beyond >> 10, 0xDC00 | (beyond & 0x3FF));
}

static void print_string(qn_run *run, qn_value string, bool ascii_only) {
    qn_spend(run, string.length / 4);
    qn_run_puts(run, "\"");
    size_t copied = 0;
    for (size_t at = 0; at < string.length;) {
        size_t start = at;
        int32_t code = qn_str_next(string, &at);
        if (code >= ' ' && code != '"' && code != '\\' && (code < 0x7F || !ascii_only)) continue;
        qn_run_write(run, string.text + copied, start - copied);
        print_escape(run, code);
        copied = at;
    }
    qn_run_write(run, string.text + copied, string.length - copied);
    qn_run_puts(run, "\"");
}

static void print_scalar(qn_run *run, qn_value value, const qn_json_style *style) {
    if (value.kind == QN_STR)
        print_string(run, value, style->ascii_only);
    else if (value.kind == QN_NONE || value.kind == QN_BOOL)
        qn_run_puts(run, value.kind == QN_NONE ? "null" : value.integer ? "true" : "false");
    else if (value.kind == QN_FLOAT && !isfinite(value.number))
        qn_run_puts(run, isnan(value.number) ? "NaN" : value.number < 0 ? "-Infinity" : "Infinity");
    else if (qn_is_number(value))
        qn_print_repr(run, value);
    else
        qn_value_unfit(run, value, "something that JSON can hold");
}

static void print_key(qn_run *run, qn_value key, const qn_json_style *style) {
    const char *quote = key.kind == QN_STR ? "" : "\"";
    qn_run_puts(run, quote);
    print_scalar(run, key, style);
    qn_run_puts(run, quote);
    qn_print_str(run, style->colon);
}

static void break_line(qn_run *run, const qn_json_style *style, int64_t level) {
    if (style->indent.kind != QN_STR) return;
    qn_run_puts(run, "\n");
    qn_run_repeat(run, style->indent.text, style->indent.length, level);
}

static void print_value(qn_run *run, qn_value value, const qn_json_style *style, int64_t level) {
    bool is_dict = value.kind == QN_DICT;
    if (!is_dict && !qn_is_array(value)) {
        print_scalar(run, value, style);
        return;
    }
    qn_descend(run);
    qn_value items = is_dict ? qn_items(QN_DICT_ITEMS, value.items, value.length) : value, item;
    if (is_dict && style->sort_keys)
        items = qn_value_sorted(run, qn_value_list(run, items), qn_value_list(run, value), false);
    qn_run_puts(run, is_dict ? "{" : "[");
    for (qn_cursor cursor = qn_value_iterate(run, items); qn_cursor_next(run, &cursor, &item);) {
        if (cursor.at > 1) qn_print_str(run, style->comma);
        break_line(run, style, level + 1);
        if (is_dict) print_key(run, item.items[0], style);
        print_value(run, is_dict ? item.items[1] : item, style, level + 1);
    }
    if (value.length) break_line(run, style, level);
    qn_run_puts(run, is_dict ? "}" : "]");
    qn_ascend(run);
}

void qn_print_json(qn_run *run, qn_value value, const qn_json_style *style) { print_value(run, value, style, 0); }
