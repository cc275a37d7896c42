/* probe_parquet: for each line {"path": ..., "columns": [names], "rows": [numbers]} of its input, prints a line
 * {"count": ..., "kinds": {...}, "rows": [...], "error": ...}. It reads every row, and shows those whose rising numbers
 * are given. Without "columns" or "rows" it shows all of them. */
#include <nettle/base64.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "data/parquet/parquet.h"
#include "requests.h"

enum { MOST_ROWS = 1000000 }; /* a damaged file may claim any number */

static bool is_wanted(const qn_json *names, const char *name) {
    for (size_t i = 0; i < qn_json_length(names); i++)
        if (!strcmp(qn_json_string(qn_json_at(names, i)), name)) return true;
    return !names;
}

static void choose(qn_parquet *parquet, const qn_json *names, qn_json *answer) {
    static const char *const kinds[] = {"text", "number", "list", "struct", "binary", "other"};
    qn_json *found = json_object_new_object();
    for (size_t i = 0; i < qn_parquet_columns(parquet); i++) {
        const char *name = qn_parquet_column_name(parquet, i);
        json_object_object_add(found, name, json_object_new_string(kinds[qn_parquet_column_kind(parquet, i)]));
        qn_parquet_choose(parquet, i, is_wanted(names, name));
    }
    json_object_object_add(answer, "kinds", found);
    json_object_object_add(answer, "count", json_object_new_uint64(qn_parquet_rows(parquet)));
}

/* Bytes are shown as {"base64": "..."}. */
static qn_json *spell_bytes(qn_json *value) {
    for (size_t i = 0; i < qn_json_length(value); i++) spell_bytes(qn_json_at(value, i));
    if (!json_object_is_type(value, json_type_object)) return value;
    struct json_object_iter member;
    json_object_object_foreachC(value, member) { spell_bytes(member.val); }
    qn_span bytes = qn_json_bytes(value);
    char *digits = bytes.data ? qn_calloc(BASE64_ENCODE_RAW_LENGTH(bytes.length) + 1, 1) : NULL;
    if (!digits) return value;
    base64_encode_raw(digits, bytes.length, (const uint8_t *)bytes.data);
    json_object_object_add(value, "base64", json_object_new_string(digits));
    free(digits);
    return value;
}

static qn_status read_rows(qn_parquet *parquet, const qn_json *numbers, qn_json *answer, qn_error *err) {
    qn_json *rows = json_object_new_array(), *row;
    qn_status rc = qn_json_put(answer, "rows", rows, err);
    for (size_t i = 0, wanted; !rc && i < MOST_ROWS && !(rc = qn_parquet_next(parquet, &row, err)) && row; i++)
        if (!numbers || (qn_json_size(qn_json_at(numbers, qn_json_length(rows)), &wanted) && wanted == i))
            rc = qn_json_push(rows, spell_bytes(row), err);
        else
            qn_json_free(row);
    return rc;
}

static void serve(const qn_json *request) {
    qn_error err;
    qn_file file = {0};
    qn_parquet *parquet = NULL;
    qn_json *answer = json_object_new_object();
    qn_status rc = qn_file_open(&file, qn_json_string(qn_json_get(request, "path")), &err);
    if (!rc) rc = qn_parquet_open(&parquet, &file, file.size, &err);
    if (!rc) choose(parquet, qn_json_get(request, "columns"), answer);
    if (!rc) rc = read_rows(parquet, qn_json_get(request, "rows"), answer, &err);
    if (rc) json_object_object_add(answer, "error", json_object_new_string(err.message));
    qn_parquet_close(parquet);
    qn_file_close(&file);
    puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
    qn_json_free(answer);
}

int main(void) { return answer_requests(NULL, serve); }
