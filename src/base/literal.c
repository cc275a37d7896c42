#include "base/literal.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/plain_locale.h"
#include "base/utf8.h"

enum { DEEPEST = 64, REPLACEMENT = 0xFFFD };

/* After a failure, the functions return what they have, for the outermost to free. */
typedef struct {
    char *at;
    bool python;
    size_t depth, values;
    qn_status status;
    qn_literal_fault *fault;
} parser;

static qn_json *parse_value(parser *p);

static void *fail(parser *p, const char *cause) {
    if (!p->status) p->fault->cause = cause;
    if (!p->status) p->status = QUERN_EINPUT;
    return NULL;
}

static qn_json *made(parser *p, qn_json *value) {
    if (!value) p->status = QUERN_ENOMEM;
    return value;
}

static char peek(parser *p) {
    for (; *p->at == ' ' || *p->at == '\n' || *p->at == '\t' || *p->at == '\r'; p->at++)
        p->fault->lines += *p->at == '\n';
    return *p->at;
}

static bool accept(parser *p, char sign) {
    if (peek(p) != sign) return false;
    p->at++;
    return true;
}

static bool accept_word(parser *p, const char *word) {
    if (!qn_starts_with(p->at, word)) return false;
    p->at += strlen(word);
    return true;
}

/* Negative unless there are that many digits. */
static int64_t hexadecimal(const char *at, int digits) {
    int64_t value = 0;
    for (; digits--; at++) {
        if (!isxdigit((unsigned char)*at)) return -1;
        value = value << 4 | (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    }
    return value;
}

/* Steps over the escape whose backslash is at p->at. Half a surrogate pair is no character, and is replaced. */
static int32_t parse_escape(parser *p) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char letter = p->at[1];
    const char *known = letter ? strchr(letters, letter) : NULL;
    int digits = letter == 'u' ? 4 : !p->python ? 0 : letter == 'x' ? 2 : letter == 'U' ? 8 : 0;
    int64_t code = known    ? meanings[known - letters]
                   : digits ? hexadecimal(p->at + 2, digits)
                            : (p->python && letter == '\'' ? letter : -1);
    if (code < 0 || code > 0x10FFFF) {
        fail(p, "a backslash starts no known escape");
        return REPLACEMENT;
    }
    p->at += 2 + digits;
    if (code >> 11 != 0xD800 >> 11) return (int32_t)code;
    int64_t low = code < 0xDC00 && qn_starts_with(p->at, "\\u") ? hexadecimal(p->at + 2, 4) : 0;
    if (low < 0xDC00 || low > 0xDFFF) return REPLACEMENT;
    p->at += 6;
    return (int32_t)(0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF)));
}

static bool opens_string(parser *p) { return peek(p) == '"' || (p->python && *p->at == '\''); }

/* Unescapes in place, since no escape is shorter than its character, and ends the result with a NUL. */
static char *parse_string(parser *p, size_t *length) {
    const char stops[] = {*p->at++, '\\', '\n', '\0'};
    char *start = p->at, *to = start;
    while (!p->status) {
        size_t run = strcspn(p->at, stops);
        if (to != p->at) memmove(to, p->at, run);
        to += run;
        p->at += run;
        if (*p->at != '\\') break;
        int32_t code = parse_escape(p);
        if (!p->status) to += qn_utf8_put(to, code);
    }
    if (p->status || *p->at != stops[0]) return fail(p, "a string is not closed on its line");
    p->at++;
    *to = '\0';
    *length = (size_t)(to - start);
    return start;
}

static bool skip_digits(parser *p) {
    const char *start = p->at;
    while (*p->at >= '0' && *p->at <= '9') p->at++;
    return p->at > start;
}

/* The value keeps its spelling, which is what a table would hold. */
static qn_json *make_real(parser *p, const char *start) {
    locale_t host = qn_plain_locale_enter();
    if (!host) return made(p, NULL);
    char after = *p->at;
    *p->at = '\0';
    qn_json *real = json_object_new_double_s(strtod(start, NULL), start);
    *p->at = after;
    qn_plain_locale_leave(host);
    return made(p, real);
}

static qn_json *parse_number(parser *p) {
    const char *start = p->at;
    const char *digits = p->at += *start == '-';
    bool sound = skip_digits(p) && (*digits != '0' || p->at == digits + 1);
    const char *whole_end = p->at;
    if (sound && *p->at == '.') {
        p->at++;
        sound = skip_digits(p);
    }
    if (sound && (*p->at == 'e' || *p->at == 'E')) {
        p->at += 1 + (p->at[1] == '+' || p->at[1] == '-');
        sound = skip_digits(p);
    }
    if (!sound) return fail(p, "a number is malformed");
    if (p->at != whole_end || whole_end - digits > 19) return make_real(p, start);
    uint64_t whole = 0;
    for (; digits < whole_end; digits++) whole = whole * 10 + (uint64_t)(*digits - '0');
    if (whole > INT64_MAX) return make_real(p, start);
    return made(p, json_object_new_int64(*start == '-' ? -(int64_t)whole : (int64_t)whole));
}

/* NumPy puts no commas between items. */
static qn_json *parse_list(parser *p, char closer) {
    qn_json *list = made(p, json_object_new_array());
    for (bool first = true; !p->status && !accept(p, closer); first = false) {
        if (!first && !accept(p, ',') && !p->python) fail(p, "a comma or ] is missing");
        if (p->status || (p->python && accept(p, closer))) break;
        qn_json *item = parse_value(p);
        if (json_object_array_add(list, item)) qn_json_free(item), made(p, NULL);
    }
    return list;
}

static qn_json *parse_object(parser *p) {
    qn_json *object = made(p, json_object_new_object());
    for (bool first = true; !p->status && !accept(p, '}'); first = false) {
        if (!first && !accept(p, ',')) fail(p, "a comma or } is missing");
        size_t length = 0;
        const char *key = !p->status && opens_string(p) ? parse_string(p, &length) : NULL;
        if (!key || !accept(p, ':')) {
            fail(p, key ? "a colon is missing" : "a key in double quotes is missing");
            break;
        }
        qn_json *value = parse_value(p);
        if (qn_json_add(object, key, value)) qn_json_free(value), made(p, NULL);
    }
    return object;
}

/* After "array(" or "np.int64(" comes the value, and perhaps a dtype. */
static qn_json *parse_call(parser *p) {
    qn_json *value = parse_value(p);
    if (!p->status && accept(p, ',')) p->at += strcspn(p->at, ")");
    if (!p->status && !accept(p, ')')) fail(p, "a ) is missing");
    return value;
}

static qn_json *parse_word(parser *p) {
    if (accept_word(p, "null") || (p->python && accept_word(p, "None"))) return NULL;
    if (accept_word(p, "true") || (p->python && accept_word(p, "True"))) return made(p, json_object_new_boolean(1));
    if (accept_word(p, "false") || (p->python && accept_word(p, "False"))) return made(p, json_object_new_boolean(0));
    if (accept_word(p, "NaN") || (p->python && accept_word(p, "nan"))) return made(p, json_object_new_double(NAN));
    if (accept_word(p, "Infinity")) return made(p, json_object_new_double(INFINITY));
    if (accept_word(p, "-Infinity")) return made(p, json_object_new_double(-INFINITY));
    if (p->python && (accept_word(p, "array(") || accept_word(p, "np.int64(") || accept_word(p, "np.int32(")))
        return parse_call(p);
    return fail(p, p->python && qn_starts_with(p->at, "...") ? "NumPy left items out, for ..." : "a value is missing");
}

static qn_json *parse_any(parser *p) {
    if (opens_string(p)) {
        size_t length = 0;
        const char *string = parse_string(p, &length);
        return string ? made(p, json_object_new_string_len(string, (int)length)) : NULL;
    }
    if (isdigit((unsigned char)p->at[*p->at == '-'])) return parse_number(p);
    if (accept(p, '{')) return parse_object(p);
    if (accept(p, '[')) return parse_list(p, ']');
    return p->python && accept(p, '(') ? parse_list(p, ')') : parse_word(p);
}

static qn_json *parse_value(parser *p) {
    if (p->depth > DEEPEST) return fail(p, "it is nested deeper than the limit of 64");
    p->values += peek(p) == '{' ? QN_JSON_OBJECT_VALUES : 1;
    if (p->values > QN_JSON_MAX_VALUES)
        return fail(p, "it has more values than the limit of 8,388,608, with 8 for an object");
    p->depth++;
    qn_json *value = parse_any(p);
    p->depth--;
    return value;
}

qn_status qn_literal_parse(qn_json **out, char *text, size_t length, qn_spelling spelling, qn_literal_fault *fault) {
    *fault = (qn_literal_fault){0};
    parser p = {.at = text, .python = spelling == QN_SPELLING_PYTHON, .fault = fault};
    char borrowed = text[length];
    text[length] = '\0';
    qn_json *value = parse_value(&p);
    if (!p.status && (peek(&p) || p.at < text + length)) fail(&p, "more follows the value");
    text[length] = borrowed;
    fault->at_end = p.at >= text + length;
    if (p.status)
        qn_json_free(value);
    else
        *out = value;
    return p.status;
}

qn_status qn_literal_parse_copy(qn_json **out, const char *text, size_t length, qn_spelling spelling,
                                qn_literal_fault *fault) {
    char *copy = qn_strndup(text, length);
    qn_status rc = copy ? qn_literal_parse(out, copy, length, spelling, fault) : QUERN_ENOMEM;
    free(copy);
    return rc;
}
