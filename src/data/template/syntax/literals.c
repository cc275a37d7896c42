/* Strings and numbers, spelled as in Python. */
#include <errno.h>
#include <math.h>

#include "data/template/arithmetic.h"
#include "data/template/strings.h"
#include "data/template/syntax/lexer.h"

static char at_offset(qn_value source, size_t at) { return (char)(at < source.length ? source.text[at] : 0); }

static int digit_value(char c) {
    int lower = c | 0x20;
    return c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

static int32_t take_code(qn_run *run, qn_value source, size_t *at, int base, int least, int most) {
    int64_t code = 0;
    int count = 0;
    for (int digit; count < most && (digit = digit_value(at_offset(source, *at))) < base; count++, ++*at)
        code = code * base + digit;
    if (count < least || code > 0x10FFFF) qn_run_fail(run, "a string has a broken escape");
    if (code >= 0xD800 && code <= 0xDFFF) qn_run_refuse(run, "the escape of a surrogate");
    return (int32_t)code;
}

/* `*at` is after the backslash. */
static void write_escaped(qn_run *run, qn_value source, size_t *at) {
    static const char names[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = at_offset(source, *at);
    const char *named = c ? strchr(names, c) : NULL;
    int digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (c == 'N' || c & 0x80) qn_run_refuse(run, "a backslash before %s", c == 'N' ? "N" : "a character beyond ASCII");
    *at += named || digits || c == '\n';
    if (named)
        qn_run_write(run, meanings + (named - names), 1);
    else if (digits)
        qn_str_write_code(run, take_code(run, source, at, 16, digits, digits));
    else if (digit_value(c) < 8)
        qn_str_write_code(run, take_code(run, source, at, 8, 1, 3));
    else if (c != '\n')
        qn_run_puts(run, "\\");
}

qn_value qn_lex_string(qn_run *run, qn_value source, size_t *at) {
    size_t start = run->out->length;
    for (char quote = source.text[(*at)++]; *at < source.length;) {
        char c = source.text[(*at)++];
        if (c == quote) return qn_value_capture(run, start);
        if (c == '\\')
            write_escaped(run, source, at);
        else
            qn_run_write(run, &c, 1);
    }
    qn_run_fail(run, "a string has no end");
}

/* The end of the digits from `at` on, before each of which an underscore may stand. */
static size_t skip_digits(qn_value source, size_t at, int base) {
    for (size_t next; digit_value(at_offset(source, next = at + (at_offset(source, at) == '_'))) < base;) at = next + 1;
    return at;
}

static bool is_digit_at(qn_value source, size_t at) { return digit_value(at_offset(source, at)) < 10; }

/* Where a fraction or an exponent that starts at `at` ends. */
static size_t skip_float_tail(qn_value source, size_t at) {
    if (at_offset(source, at) == '.' && is_digit_at(source, at + 1)) at = skip_digits(source, at + 1, 10);
    size_t digits = at + 1 + (at_offset(source, at + 1) == '+' || at_offset(source, at + 1) == '-');
    return (at_offset(source, at) | 0x20) == 'e' && is_digit_at(source, digits) ? skip_digits(source, digits, 10) : at;
}

static const char *without_underscores(qn_run *run, qn_value source, size_t start, size_t end) {
    qn_value digits = qn_str_replace(run, qn_substr(source, start, end), qn_cstr("_"), qn_cstr(""), -1);
    return qn_value_extend(run, digits, qn_str("", 1)).text;
}

qn_value qn_lex_number(qn_run *run, qn_value source, size_t *at) {
    size_t start = *at, end = skip_digits(source, start, 10);
    qn_spend(run, end - start);
    /* In a.0.1 there is no float. */
    if (source.text[start - 1] != '.' && (*at = skip_float_tail(source, end)) > end) {
        double number = strtod(without_underscores(run, source, start, *at), NULL);
        if (isinf(number)) qn_run_refuse(run, "an infinite number");
        return qn_float(number);
    }
    int base = 10;
    if (source.text[start] == '0') {
        int letter = at_offset(source, start + 1) | 0x20, named = letter == 'x'   ? 16
                                                                  : letter == 'o' ? 8
                                                                  : letter == 'b' ? 2
                                                                                  : 0;
        if (named && skip_digits(source, start + 2, named) > start + 2) {
            base = named;
            start += 2;
        }
        end = skip_digits(source, start, base == 10 ? 1 : base);
    }
    *at = end;
    const char *digits = without_underscores(run, source, start, end);
    errno = 0;
    int64_t integer = strtoll(digits, NULL, base);
    if (errno) qn_value_overflow(run);
    return qn_int(integer);
}
