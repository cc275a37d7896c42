#include "base/json.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/decimal.h"
#include "base/file.h"
#include "base/literal.h"
#include "base/utf8.h"

static size_t count_lines(const char *text, size_t length) {
    size_t lines = 0;
    for (size_t i = 0; i < length; i++) lines += text[i] == '\n';
    return lines;
}

qn_status qn_json_parse(qn_json **out, const char *text, size_t length, const char *place, size_t first_line,
                        qn_error *err) {
    if (length >= INT_MAX) return qn_fail(err, QUERN_EINPUT, "%s: JSON of 2 GiB or more cannot be read", place);
    size_t valid = qn_utf8_valid_length((qn_span){text, length});
    qn_literal_fault fault = {.cause = "it is not UTF-8", .lines = valid < length ? count_lines(text, valid) : 0};
    qn_status rc = valid < length ? QUERN_EINPUT
                                  : qn_literal_parse_copy(out, length ? text : "", length, QN_SPELLING_JSON, &fault);
    if (rc != QUERN_EINPUT) return rc ? qn_fail_memory(err) : QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s:%zu: not valid JSON (%s); mend it, or fetch the file again", place,
                   first_line + fault.lines, fault.cause);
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
    int64_t number = json_object_get_int64(value); /* a larger one shows as INT64_MAX */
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
    const char *kept = json_object_is_type(scalar, json_type_double) ? json_object_get_userdata(scalar) : NULL;
    return kept ? kept : json_object_get_string(scalar); /* which is too short for json-c's buffer to grow */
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

int qn_json_add(qn_json *object, const char *key, qn_json *value) {
    /* json-c leaks its copy of the key if its table cannot grow, so the table grows first. */
    struct lh_table *table = json_object_get_object(object);
    if (!table || (table->count >= table->size * LH_LOAD_FACTOR && lh_table_resize(table, 2 * table->size))) return -1;
    return json_object_object_add(object, key, value);
}

qn_status qn_json_put_nullable(qn_json *object, const char *key, qn_json *value, qn_error *err) {
    if (!qn_json_add(object, key, value)) return QUERN_OK;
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
