#include "base/json.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/decimal.h"
#include "base/file.h"
#include "base/utf8.h"

enum { MAX_DEPTH = 64 };

static size_t count_lines(const char *text, size_t length) {
    size_t lines = 0;
    for (size_t i = 0; i < length; i++) lines += text[i] == '\n';
    return lines;
}

static bool is_blank(const char *text, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (!text[i] || !strchr(" \t\r\n", text[i])) return false;
    return true;
}

/* The value of a \uXXXX escape whose six bytes are at `at`, or zero. */
static int32_t escaped_unit(const char *at) {
    char digits[5] = {0};
    if (at[0] == '\\' && at[1] == 'u') memcpy(digits, at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : 0;
}

/* json-c 0.16 loses escaped characters such as U+2D800, whose low 16 bits look like a surrogate. If `text` has any,
 * `out` gets a copy in which they are plain UTF-8. */
static void unescape_lookalikes(qn_text *out, const char *text, size_t length) {
    enum { ESCAPE = 6, PAIR = 12 };
    size_t copied = 0;
    for (size_t at = 0; at + PAIR <= length; at++) {
        if (text[at] != '\\') continue;
        int32_t high = escaped_unit(text + at);
        int32_t low = (high & 0xFC3E) == 0xD836 ? escaped_unit(text + at + ESCAPE) : 0;
        if ((low & 0xFC00) == 0xDC00) {
            char bytes[QN_UTF8_LONGEST];
            qn_utf8_put(bytes, 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF)));
            qn_text_append(out, text + copied, at - copied);
            qn_text_append(out, bytes, sizeof bytes);
            copied = at + PAIR;
        }
        at++;
    }
    if (copied) qn_text_append(out, text + copied, length - copied);
}

static qn_status parse(qn_json **out, const char *text, size_t length, const char *place, size_t first_line,
                       qn_error *err) {
    if (length >= INT_MAX) return qn_fail(err, QUERN_EINPUT, "%s: JSON of 2 GiB or more cannot be read", place);
    struct json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener) return qn_fail_memory(err);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_VALIDATE_UTF8);
    qn_json *json = json_tokener_parse_ex(tokener, text, (int)length);
    size_t end = qn_min(json_tokener_get_parse_end(tokener), length);
    /* A number could go on, so the parser waits for a terminator. */
    if (json_tokener_get_error(tokener) == json_tokener_continue) json = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (!fault && !is_blank(text + end, length - end)) fault = json_tokener_error_parse_unexpected;
    if (!fault) {
        *out = json;
        return QUERN_OK;
    }
    qn_json_free(json);
    return qn_fail(err, QUERN_EINPUT, "%s:%zu: not valid JSON (%s); mend it, or fetch the file again", place,
                   first_line + count_lines(text, end), json_tokener_error_desc(fault));
}

qn_status qn_json_parse(qn_json **out, const char *text, size_t length, const char *place, size_t first_line,
                        qn_error *err) {
    qn_text copy = {0};
    unescape_lookalikes(&copy, text, length);
    qn_status rc = copy.failed ? qn_fail_memory(err)
                               : parse(out, copy.data ? copy.data : text, copy.data ? copy.length : length, place,
                                       first_line, err);
    qn_text_free(&copy);
    return rc;
}

qn_status qn_json_read_object(qn_json **out, const char *path, size_t limit, qn_error *err) {
    qn_text text = {0};
    qn_json *json = NULL;
    qn_status rc = qn_read_whole(&text, path, limit, err);
    if (!rc) rc = qn_json_parse(&json, text.data, text.length, path, 1, err);
    qn_text_free(&text);
    if (rc) return rc;
    if (!json_object_is_type(json, json_type_object)) {
        qn_json_free(json);
        return qn_fail(err, QUERN_EINPUT, "%s: expected a JSON object; fetch the file again", path);
    }
    *out = json;
    return QUERN_OK;
}

void qn_json_free(qn_json *json) { json_object_put(json); }

qn_json *qn_json_get(const qn_json *object, const char *key) {
    qn_json *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

bool qn_json_has(const qn_json *object, const char *key) { return json_object_object_get_ex(object, key, NULL); }

const char *qn_json_string(const qn_json *value) {
    return json_object_is_type(value, json_type_string) ? json_object_get_string((qn_json *)value) : NULL;
}

size_t qn_json_length(const qn_json *array) {
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

qn_json *qn_json_at(const qn_json *array, size_t index) {
    return index < qn_json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

bool qn_json_size(const qn_json *value, size_t *out) {
    if (!json_object_is_type(value, json_type_int)) return false;
    int64_t number = json_object_get_int64(value); /* json-c clamps, so a huge value shows as INT64_MAX */
    if (number < 0 || number > INT64_C(1) << 62) return false;
    *out = (size_t)number;
    return true;
}

bool qn_json_number(const qn_json *value, double *out) {
    if (!json_object_is_type(value, json_type_int) && !json_object_is_type(value, json_type_double)) return false;
    double number = json_object_get_double(value);
    if (!isfinite(number)) return false;
    *out = number;
    return true;
}

bool qn_json_bool(const qn_json *value, bool *out) {
    if (!json_object_is_type(value, json_type_boolean)) return false;
    *out = json_object_get_boolean(value);
    return true;
}

const char *qn_json_spelling(qn_json *scalar) {
    double number;
    if (json_object_is_type(scalar, json_type_double) && !json_object_get_userdata(scalar) &&
        qn_json_number(scalar, &number)) {
        char *shortest = qn_strdup(qn_decimal_of(number).text);
        if (!shortest) return NULL;
        json_object_set_serializer(scalar, json_object_userdata_to_json_string, shortest, json_object_free_userdata);
    }
    return json_object_get_string(scalar);
}

static void free_bytes(qn_json *object, void *bytes) {
    (void)object;
    qn_json_free(bytes);
}

qn_json *qn_json_new_bytes(qn_span bytes) {
    qn_json *string = json_object_new_string_len(bytes.data, (int)bytes.length);
    qn_json *object = string ? json_object_new_object() : NULL;
    if (object)
        json_object_set_userdata(object, string, free_bytes);
    else
        qn_json_free(string);
    return object;
}

qn_span qn_json_bytes(const qn_json *value) {
    bool may = json_object_is_type(value, json_type_object);
    return qn_json_span(may ? json_object_get_userdata((qn_json *)value) : NULL);
}

qn_status qn_json_put_nullable(qn_json *object, const char *key, qn_json *value, qn_error *err) {
    if (object && !json_object_object_add(object, key, value)) return QUERN_OK;
    qn_json_free(value);
    return qn_fail_memory(err);
}

qn_status qn_json_push_nullable(qn_json *list, qn_json *value, qn_error *err) {
    if (list && !json_object_array_add(list, value)) return QUERN_OK;
    qn_json_free(value);
    return qn_fail_memory(err);
}

qn_status qn_json_put(qn_json *object, const char *key, qn_json *value, qn_error *err) {
    return value ? qn_json_put_nullable(object, key, value, err) : qn_fail_memory(err);
}

qn_status qn_json_push(qn_json *list, qn_json *value, qn_error *err) {
    return value ? qn_json_push_nullable(list, value, err) : qn_fail_memory(err);
}

void qn_json_quote(qn_text *out, const char *string) {
    qn_json *json = json_object_new_string(string);
    const char *quoted = json ? json_object_to_json_string_ext(json, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (quoted) qn_text_append(out, quoted, strlen(quoted));
    out->failed |= !quoted;
    qn_json_free(json);
}
