/* The filters for numbers, and `default`. */
#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "data/template/arithmetic.h"
#include "data/template/builtins/builtins.h"
#include "data/template/letters.h"
#include "data/template/print.h"
#include "data/template/strings.h"

enum { MAX_DECIMALS = 15 };

static qn_value with_default(const qn_call *c) {
    bool missing = c->self.kind == QN_UNDEFINED || (qn_value_true(c->arg[1]) && !qn_value_true(c->self));
    return missing ? qn_or_else(c->arg[0], qn_cstr("")) : c->self;
}

/* A C string for strtod or strtoll that is wholly a number just if Python would read `text` as one. */
static const char *numeral(qn_run *run, qn_value text) {
    for (char separator = 0x1C; separator <= 0x1F; separator++) /* white space to Python only at times */
        if (qn_str_find(run, text, qn_str(&separator, 1), 0) != SIZE_MAX)
            qn_run_refuse(run, "a number with U+%04X", (unsigned)separator);
    text = qn_str_strip(run, text, qn_none(), QN_BOTH);
    qn_spend(run, text.length);
    char *copy = qn_run_alloc(run, text.length + 1, 1), *to = copy;
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        int32_t code = qn_str_next(text, &at);
        if (code >= 0x80 && qn_str_in_class(run, qn_substr(text, start, at), QN_DECIMAL))
            qn_run_refuse(run, "a number with the digit U+%04X", (unsigned)code);
        if (code == '_' && start && at < text.length && isdigit((uint8_t)text.text[start - 1]) &&
            isdigit((uint8_t)text.text[at]))
            continue;
        if (code >= 0x80 || code <= ' ' || strchr("xX(", code)) return "";
        *to++ = (char)code;
    }
    *to = '\0';
    return copy;
}

/* Python's float(). */
static bool read_float(qn_run *run, qn_value value, double *number) {
    if (value.kind == QN_UNDEFINED) qn_value_unfit(run, value, "");
    if (qn_is_number(value)) *number = qn_as_double(value);
    if (value.kind != QN_STR) return qn_is_number(value);
    const char *text = numeral(run, value);
    char *end;
    *number = strtod(text, &end);
    return *text && !*end;
}

static qn_value to_float(const qn_call *c) {
    double number;
    return read_float(c->run, c->self, &number) ? qn_float(number) : qn_or_else(c->arg[0], qn_float(0));
}

static qn_value to_int(const qn_call *c) {
    if (qn_is_whole(c->self)) return qn_int(c->self.integer);
    if (c->self.kind == QN_STR) {
        if (c->arg[1].kind && (c->arg[1].kind != QN_INT || c->arg[1].integer != 10))
            qn_run_refuse(c->run, "'int' with a base other than 10");
        const char *text = numeral(c->run, c->self);
        char *end;
        errno = 0;
        int64_t integer = strtoll(text, &end, 10);
        if (*text && !*end && errno) qn_value_overflow(c->run);
        if (*text && !*end) return qn_int(integer);
    }
    double number;
    if (!read_float(c->run, c->self, &number) || isnan(number) || (isinf(number) && c->self.kind == QN_STR))
        return qn_or_else(c->arg[0], qn_int(0));
    return qn_int(qn_value_truncate(c->run, number));
}

static qn_value absolute(const qn_call *c) {
    return qn_value_signed(c->run, c->self, qn_is_number(c->self) && signbit(qn_as_double(c->self)));
}

/* printf rounds the exact value half to even, as Python does. */
static qn_value round_to_nearest(qn_run *run, double number, int decimals) {
    size_t start = run->out->length;
    qn_print_formatted(run, "%.*f", decimals, number);
    read_float(run, qn_value_capture(run, start), &number);
    return qn_float(number);
}

static qn_value round_number(const qn_call *c) {
    qn_run *run = c->run;
    qn_value number = qn_value_signed(run, c->self, false), method = qn_or_else(c->arg[1], qn_cstr("common"));
    qn_value decimals = qn_or_else(c->arg[0], qn_int(0));
    if (!qn_is_whole(decimals) || decimals.integer < 0 || decimals.integer > MAX_DECIMALS)
        qn_run_refuse(run, "'round' to other than 0 to %d decimals", MAX_DECIMALS);
    if (qn_is_text(method, "common"))
        return number.kind == QN_INT ? number : round_to_nearest(run, number.number, (int)decimals.integer);
    if (!qn_is_text(method, "ceil") && !qn_is_text(method, "floor"))
        qn_run_fail(run, "the chat template gives 'round' the wrong arguments");
    qn_value scale = qn_value_compute(run, qn_int(10), QN_POWER, decimals);
    double scaled = qn_as_double(qn_value_compute(run, number, QN_TIMES, scale));
    int64_t whole = qn_value_truncate(run, qn_is_text(method, "ceil") ? ceil(scaled) : floor(scaled));
    return qn_value_compute(run, qn_int(whole), QN_DIVIDE, scale);
}

const qn_builtin qn_value_filters[] = {
    {"default", with_default, "default_value? boolean?", 0},
    {"d", with_default, "default_value? boolean?", 0},
    {"int", to_int, "default? base?", 0},
    {"float", to_float, "default?", 0},
    {"abs", absolute, "", 0},
    {"round", round_number, "precision? method?", 0},
    {0},
};
