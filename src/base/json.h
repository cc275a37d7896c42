/* JSON in json-c's values: parsing with line numbers, look-ups that check the type, and writing. json-c's own parser
 * and printer are not used, as they lose members and characters, or crash, when memory runs out. */
#ifndef QN_BASE_JSON_H
#define QN_BASE_JSON_H

#include <json.h>

#include "base/text.h"

typedef struct json_object qn_json;

/* To json-c a value is about 100 bytes and an object 800, however short its text, so their number has a limit. */
enum { QN_JSON_MAX_VALUES = 1 << 23, QN_JSON_OBJECT_VALUES = 8 };

/* Parses one value that fills `text`, which starts on line `first_line` of `place`. JSON's null is NULL.
 * Release the result with qn_json_free. */
qn_status qn_json_parse(qn_json **out, const char *text, size_t length, const char *place, size_t first_line,
                        qn_error *err);
/* Reads a file of at most `limit` bytes that must hold an object. */
qn_status qn_json_read_object(qn_json **out, const char *path, size_t limit, qn_error *err);
void qn_json_free(qn_json *json);

/* NULL if `object` is no object, or if the key is absent or null. */
qn_json *qn_json_get(const qn_json *object, const char *key);
bool qn_json_has(const qn_json *object, const char *key); /* true for a null too */

/* Each of these takes NULL, and gives NULL, zero or false for a value of another type. */
const char *qn_json_string(const qn_json *value);
size_t qn_json_length(const qn_json *array);
qn_json *qn_json_at(const qn_json *array, size_t index);
bool qn_json_size(const qn_json *value, size_t *out);   /* a whole number from 0 to 2^62 */
bool qn_json_number(const qn_json *value, double *out); /* a finite one */
bool qn_json_bool(const qn_json *value, bool *out);

/* Its `data` is NULL if the value is no string. */
static inline qn_span qn_json_span(const qn_json *value) {
    const char *string = qn_json_string(value);
    return (qn_span){string, string ? (size_t)json_object_get_string_len(value) : 0};
}

/* JSON has no bytes, so they hide in an empty object, where nothing takes them for text. The first copies fewer than
 * 2 GiB, and gives NULL if memory runs out; the second gives no `data` for any other value. */
qn_json *qn_json_new_bytes(qn_span bytes);
qn_span qn_json_bytes(const qn_json *value);

/* The text of a string, number or boolean, which lasts as long as the value; NULL if memory runs out. A number that was
 * parsed keeps its spelling, and any other gets the shortest. */
const char *qn_json_spelling(qn_json *scalar);

/* For json_object_object_add: zero on success, and else `value` stays the caller's. */
int qn_json_add(qn_json *object, const char *key, qn_json *value);
/* These take over `value` in any case, and fail if it or the container is NULL, as after running out of memory. */
qn_status qn_json_put(qn_json *object, const char *key, qn_json *value, qn_error *err);
qn_status qn_json_push(qn_json *list, qn_json *value, qn_error *err);
/* The same, but a NULL `value` is JSON's null. */
qn_status qn_json_put_nullable(qn_json *object, const char *key, qn_json *value, qn_error *err);
qn_status qn_json_push_nullable(qn_json *list, qn_json *value, qn_error *err);

/* Appends `string` as a JSON string, quotes included. */
void qn_json_quote(qn_text *out, const char *string);
/* Appends the value without spaces. A number that was parsed keeps its spelling. */
void qn_json_write(qn_text *out, const qn_json *value);

#endif
