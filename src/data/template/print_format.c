/* The common part of Python's `%` and str.format. */
#include <inttypes.h>
#include <math.h>

#include "data/template/compare.h"
#include "data/template/print.h"
#include "data/template/strings.h"

enum { MAX_DECIMALS = 100, END = -1 };

typedef struct {
    qn_value fill;
    char align, type; /* the first is one of "<>^", or '=' for zeros after the sign */
    bool plus;
    int64_t width, precision; /* the latter is negative if not given */
} field;

typedef struct {
    qn_run *run;
    qn_value format;
    size_t at;
} scanner;

static int peek(const scanner *s) { return s->at < s->format.length ? (uint8_t)s->format.text[s->at] : END; }

static char take_one_of(scanner *s, const char *characters) {
    if (peek(s) <= 0 || !strchr(characters, peek(s))) return 0;
    qn_spend(s->run, 1);
    return s->format.text[s->at++];
}

static qn_value take_until(scanner *s, const char *stops) {
    size_t start = s->at;
    while (peek(s) != END && (!peek(s) || !strchr(stops, peek(s)))) s->at++;
    qn_spend(s->run, s->at - start);
    return qn_substr(s->format, start, s->at);
}

static _Noreturn void refuse(const scanner *s) { qn_run_refuse(s->run, "the format '%.*s'", QN_SHOWN(s->format)); }

static int64_t take_number(scanner *s, int64_t fallback) {
    int64_t number = 0;
    size_t start = s->at;
    for (char digit; (digit = take_one_of(s, "0123456789"));)
        if ((number = number * 10 + (digit - '0')) > INT32_MAX) refuse(s);
    return s->at > start ? number : fallback;
}

static qn_value spell_number(const scanner *s, const field *f, qn_value value) {
    qn_run *run = s->run;
    if (!qn_is_number(value)) qn_value_unfit(run, value, "a number");
    double number = qn_as_double(value);
    bool whole = f->type == 'd' || f->type == 'x';
    if (!isfinite(number) || f->precision > (whole ? -1 : MAX_DECIMALS)) refuse(s);
    size_t start = run->out->length;
    qn_run_puts(run, signbit(number) ? "-" : f->plus ? "+" : "");
    int decimals = f->precision < 0 ? 6 : (int)f->precision;
    if (whole) {
        uint64_t bits = (uint64_t)qn_value_whole(run, value);
        qn_print_formatted(run, f->type == 'x' ? "%" PRIx64 : "%" PRIu64, number < 0 ? -bits : bits);
    } else {
        qn_print_formatted(run, f->type == 'f' ? "%.*f" : f->type == 'e' ? "%.*e" : "%.*g", decimals, fabs(number));
    }
    return qn_value_capture(run, start);
}

static void print_field(const scanner *s, const field *f, qn_value value) {
    qn_run *run = s->run;
    qn_value text = f->type == 's' ? qn_value_str(run, value) : spell_number(s, f, value);
    if (f->type == 's' && f->precision >= 0) text = qn_substr(text, 0, qn_str_offset(run, text, f->precision));
    int64_t spare = f->width - (int64_t)qn_str_count(run, text);
    int64_t left = f->align == '<' ? 0 : f->align == '^' ? spare / 2 : spare;
    size_t sign = f->align == '=' && (text.text[0] == '-' || text.text[0] == '+');
    qn_run_write(run, text.text, sign);
    qn_run_repeat(run, f->fill.text, f->fill.length, left);
    qn_run_write(run, text.text + sign, text.length - sign);
    qn_run_repeat(run, f->fill.text, f->fill.length, spare - left);
}

static qn_value named(qn_run *run, qn_value dict, qn_value name) {
    if (dict.kind != QN_DICT) qn_value_unfit(run, dict, "a dict");
    const qn_value *found = qn_dict_find(run, dict, name);
    if (!found) qn_value_unfit(run, qn_undefined(name, QN_DICT), "");
    return *found;
}

static qn_value numbered(qn_run *run, qn_value arguments, size_t index) {
    if (index >= arguments.length) qn_run_fail(run, "the chat template has too few values for a format");
    return arguments.items[index];
}

static void print_percent_field(scanner *s, qn_value value) {
    field f = {.fill = qn_cstr(" "), .align = '>'};
    bool zeros = false;
    for (char flag; (flag = take_one_of(s, "-+0"));) {
        if (flag == '-') f.align = '<';
        f.plus |= flag == '+';
        zeros |= flag == '0';
    }
    f.width = take_number(s, 0);
    f.precision = take_one_of(s, ".") ? take_number(s, 0) : -1;
    if (!(f.type = take_one_of(s, "srdixfeg"))) refuse(s);
    if (f.type == 'r') value = qn_value_repr(s->run, value);
    if (f.type == 'r' || f.type == 'i') f.type = f.type == 'r' ? 's' : 'd';
    if (f.type == 'd' && value.kind == QN_FLOAT) {
        if (!(fabs(value.number) < 0x1p63)) refuse(s);
        value = qn_int((int64_t)value.number);
    }
    if (zeros && f.type != 's' && f.align == '>') {
        f.align = '=';
        f.fill = qn_cstr("0");
    }
    print_field(s, &f, value);
}

qn_value qn_str_percent(qn_run *run, qn_value format, qn_value arguments) {
    if (format.markup) qn_run_refuse(run, "a format that is marked as safe");
    scanner s = {run, format, 0};
    qn_value values = arguments.kind == QN_TUPLE ? arguments : qn_items(QN_TUPLE, &arguments, 1);
    size_t start = run->out->length, used = 0;
    for (qn_print_str(run, take_until(&s, "%")); take_one_of(&s, "%"); qn_print_str(run, take_until(&s, "%"))) {
        if (take_one_of(&s, "%")) {
            qn_run_puts(run, "%");
        } else if (take_one_of(&s, "(")) {
            qn_value name = take_until(&s, "()");
            if (!take_one_of(&s, ")")) refuse(&s);
            print_percent_field(&s, named(run, arguments, name));
            used = values.length;
        } else {
            print_percent_field(&s, numbered(run, values, used++));
        }
    }
    /* Python takes whatever can be indexed for a table of names, which need not all be used. */
    bool is_table = arguments.kind == QN_DICT || arguments.kind == QN_LIST || arguments.kind == QN_RANGE ||
                    arguments.kind == QN_UNDEFINED;
    if (used < values.length && !is_table) qn_run_fail(run, "the chat template has too many values for a format");
    return qn_value_capture(run, start);
}

static void take_alignment(scanner *s, field *f) {
    scanner after_fill = *s;
    if (peek(s) != END && peek(s) != '{' && peek(s) != '}') qn_str_next(s->format, &after_fill.at);
    size_t end = after_fill.at;
    if (end > s->at && (f->align = take_one_of(&after_fill, "<>^"))) {
        f->fill = qn_substr(s->format, s->at, end);
        *s = after_fill;
    } else {
        f->align = take_one_of(s, "<>^");
    }
}

static void print_specified(scanner *s, qn_value value) {
    if (value.kind != QN_STR && !qn_is_number(value)) qn_value_unfit(s->run, value, "a string or a number");
    field f = {.fill = qn_cstr(" ")};
    take_alignment(s, &f);
    f.plus = take_one_of(s, "+");
    if (take_one_of(s, "0")) {
        if (f.align) refuse(s);
        f.align = '=';
        f.fill = qn_cstr("0");
    }
    f.width = take_number(s, 0);
    f.precision = -1;
    if (take_one_of(s, ".") && (f.precision = take_number(s, -1)) < 0) refuse(s);
    if (!(f.type = take_one_of(s, "sdxfeg"))) f.type = qn_is_whole(value) ? 'd' : 's';
    if (value.markup || (f.type == 's' && (value.kind != QN_STR || f.plus || f.align == '='))) refuse(s);
    if (!f.align) f.align = f.type == 's' ? '<' : '>';
    print_field(s, &f, value);
}

/* `unnumbered` counts the fields without a number, and is negative once there has been one with. */
static qn_value take_argument(scanner *s, qn_value positional, qn_value keywords, int64_t *unnumbered) {
    int64_t index = take_number(s, -1);
    qn_value name = take_until(s, "!:}{.[");
    if (name.length && index < 0) return named(s->run, keywords, name);
    if (name.length || (index < 0 ? *unnumbered < 0 : *unnumbered > 0)) refuse(s);
    *unnumbered = index < 0 ? *unnumbered + 1 : -1;
    return numbered(s->run, positional, (size_t)(index < 0 ? *unnumbered - 1 : index));
}

qn_value qn_str_format(qn_run *run, qn_value format, qn_value positional, qn_value keywords) {
    scanner s = {run, format, 0};
    size_t start = run->out->length;
    int64_t unnumbered = 0;
    for (qn_print_str(run, take_until(&s, "{}")); peek(&s) != END; qn_print_str(run, take_until(&s, "{}"))) {
        char brace[] = {take_one_of(&s, "{}"), 0};
        if (take_one_of(&s, brace)) {
            qn_run_puts(run, brace);
            continue;
        }
        if (*brace == '}') refuse(&s);
        qn_value value = take_argument(&s, positional, keywords, &unnumbered);
        if (take_one_of(&s, "!")) {
            char conversion = take_one_of(&s, "rs");
            if (!conversion) refuse(&s);
            value = conversion == 'r' ? qn_value_repr(run, value) : qn_value_str(run, value);
        }
        if (take_one_of(&s, ":") && peek(&s) != '}')
            print_specified(&s, value);
        else
            qn_print_str(run, value);
        if (!take_one_of(&s, "}")) refuse(&s);
    }
    return qn_value_capture(run, start);
}
