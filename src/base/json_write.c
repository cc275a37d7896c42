/* JSON as text. json-c's own printer leaves out what it has no memory for, and reports success. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/decimal.h"
#include "base/json.h"

static void write_string(qn_text *out, qn_span string) {
    static const char meanings[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    qn_text_append(out, "\"", 1);
    size_t copied = 0;
    for (size_t at = 0; at < string.length; at++) {
        unsigned char byte = (unsigned char)string.data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        qn_text_append(out, string.data + copied, at - copied);
        copied = at + 1;
        const char *known = byte ? strchr(meanings, byte) : NULL;
        if (known)
            qn_text_printf(out, "\\%c", letters[known - meanings]);
        else
            qn_text_printf(out, "\\u%04x", byte);
    }
    qn_text_append(out, string.data + copied, string.length - copied);
    qn_text_append(out, "\"", 1);
}

void qn_json_quote(qn_text *out, const char *string) { write_string(out, (qn_span){string, strlen(string)}); }

static void write_real(qn_text *out, const qn_json *value) {
    const char *spelling = json_object_get_userdata((qn_json *)value);
    double number = json_object_get_double(value);
    if (!spelling && !isfinite(number)) spelling = isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
    qn_text_printf(out, "%s", spelling ? spelling : qn_decimal_of(number).text);
}

static void write_whole(qn_text *out, const qn_json *value) {
    if (json_object_get_int64(value) < 0)
        qn_text_printf(out, "%" PRId64, json_object_get_int64(value));
    else
        qn_text_printf(out, "%" PRIu64, json_object_get_uint64(value));
}

static void write_list(qn_text *out, const qn_json *list) {
    qn_text_append(out, "[", 1);
    for (size_t i = 0; i < qn_json_length(list); i++) {
        if (i) qn_text_append(out, ",", 1);
        qn_json_write(out, qn_json_at(list, i));
    }
    qn_text_append(out, "]", 1);
}

static void write_object(qn_text *out, const qn_json *object) {
    qn_text_append(out, "{", 1);
    size_t count = 0;
    json_object_iter member;
    json_object_object_foreachC(object, member) {
        if (count++) qn_text_append(out, ",", 1);
        qn_json_quote(out, member.key);
        qn_text_append(out, ":", 1);
        qn_json_write(out, member.val);
    }
    qn_text_append(out, "}", 1);
}

void qn_json_write(qn_text *out, const qn_json *value) {
    switch (json_object_get_type(value)) {
    case json_type_null: qn_text_printf(out, "null"); break;
    case json_type_boolean: qn_text_printf(out, json_object_get_boolean(value) ? "true" : "false"); break;
    case json_type_int: write_whole(out, value); break;
    case json_type_double: write_real(out, value); break;
    case json_type_string: write_string(out, qn_json_span(value)); break;
    case json_type_array: write_list(out, value); break;
    case json_type_object: write_object(out, value); break;
    }
}
