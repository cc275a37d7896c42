#include "data/template/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/decimal.h"
#include "data/template/iterate.h"
#include "data/template/letters.h"
#include "data/template/strings.h"

enum { PRINTF_STEPS = 8, FLOAT_STEPS = 50 };

void qn_print_formatted(qn_run *run, const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    qn_spend(run, PRINTF_STEPS + strlen(text));
    qn_run_puts(run, text);
}

/* Each number of digits that has to be tried is dear, and only subnormal numbers need more than three tries. */
static void print_float(qn_run *run, double number) {
    qn_spend(run, (size_t)FLOAT_STEPS * (fpclassify(number) == FP_SUBNORMAL ? DBL_DECIMAL_DIG : 3));
    qn_run_puts(run, qn_decimal_of(number).text);
}

static void print_escape(qn_run *run, int32_t code) {
    if (code == '\n' || code == '\r' || code == '\t')
        qn_run_puts(run, code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    else if (qn_code_is_printable(code))
        qn_run_write(run, (char[]){'\\', (char)code}, 2);
    else
        qn_print_formatted(run, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", (unsigned)code);
}

static void print_quoted(qn_run *run, qn_value string) {
    qn_spend(run, string.length / 4);
    char quote = memchr(string.text, '\'', string.length) && !memchr(string.text, '"', string.length) ? '"' : '\'';
    if (string.markup) qn_run_puts(run, "Markup(");
    qn_run_write(run, &quote, 1);
    size_t copied = 0;
    for (size_t at = 0; at < string.length;) {
        size_t start = at;
        int32_t code = qn_str_next(string, &at);
        if (code != quote && code != '\\' && qn_code_is_printable(code)) continue;
        qn_run_write(run, string.text + copied, start - copied);
        print_escape(run, code);
        copied = at;
    }
    qn_run_write(run, string.text + copied, string.length - copied);
    qn_run_write(run, &quote, 1);
    if (string.markup) qn_run_puts(run, ")");
}

static void print_items(qn_run *run, const char *open, qn_value items, const char *close) {
    qn_run_puts(run, open);
    qn_value item;
    for (qn_cursor cursor = qn_value_iterate(run, items); qn_cursor_next(run, &cursor, &item);) {
        if (cursor.at > 1) qn_run_puts(run, ", ");
        qn_print_repr(run, item);
        if (items.kind != QN_DICT) continue;
        qn_run_puts(run, ": ");
        qn_print_repr(run, items.items[2 * cursor.at - 1]);
    }
    qn_run_puts(run, close);
}

void qn_print_repr(qn_run *run, qn_value value) {
    qn_descend(run);
    switch (value.kind) {
    case QN_UNDEFINED: qn_run_puts(run, "Undefined"); break;
    case QN_NONE: qn_run_puts(run, "None"); break;
    case QN_BOOL: qn_run_puts(run, value.integer ? "True" : "False"); break;
    case QN_INT: qn_print_formatted(run, "%" PRId64, value.integer); break;
    case QN_FLOAT: print_float(run, value.number); break;
    case QN_STR: print_quoted(run, value); break;
    case QN_LIST: print_items(run, "[", value, "]"); break;
    case QN_TUPLE: print_items(run, "(", value, value.length == 1 ? ",)" : ")"); break;
    case QN_DICT: print_items(run, "{", value, "}"); break;
    case QN_DICT_KEYS: print_items(run, "dict_keys([", value, "])"); break;
    case QN_DICT_VALUES: print_items(run, "dict_values([", value, "])"); break;
    case QN_DICT_ITEMS: print_items(run, "dict_items([", value, "])"); break;
    case QN_NAMESPACE: print_items(run, "<Namespace {", *value.attributes, "}>"); break;
    case QN_RANGE:
        print_items(run, "range(", qn_items(QN_LIST, value.items, value.items[QN_RANGE_STEP].integer == 1 ? 2 : 3),
                    ")");
        break;
    default: qn_run_refuse(run, "%s as text", qn_kind_name(value.kind)); /* Python would mostly show an address */
    }
    qn_ascend(run);
}

void qn_print_str(qn_run *run, qn_value value) {
    if (value.kind == QN_STR)
        qn_run_write(run, value.text, value.length);
    else if (value.kind != QN_UNDEFINED)
        qn_print_repr(run, value);
}

qn_value qn_value_repr(qn_run *run, qn_value value) {
    size_t start = run->out->length;
    qn_print_repr(run, value);
    return qn_value_capture(run, start);
}

qn_value qn_value_str(qn_run *run, qn_value value) {
    return value.kind == QN_STR ? value : value.kind == QN_UNDEFINED ? qn_cstr("") : qn_value_repr(run, value);
}
