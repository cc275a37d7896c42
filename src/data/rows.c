#include "data/rows.h"

#include "base/alloc.h"
#include "data/tokenizer/fields.h"

static void free_row(qn_row *row) {
    qn_text_free(&row->text);
    qn_ids_free(&row->ids);
}

static int compare_lots(const void *a, const void *b) {
    const qn_row *x = a, *y = b;
    return (x->lot > y->lot) - (x->lot < y->lot);
}

static int compare_lines(const void *a, const void *b) {
    const qn_row *x = a, *y = b;
    return (x->line > y->line) - (x->line < y->line);
}

void qn_rows_keep(qn_rows *rows, size_t count) {
    if (rows->count <= count) return;
    qsort(rows->items, rows->count, sizeof *rows->items, compare_lots);
    while (rows->count > count) free_row(&rows->items[--rows->count]);
    qsort(rows->items, rows->count, sizeof *rows->items, compare_lines);
}

void qn_rows_free(qn_rows *rows) {
    for (size_t i = 0; i < rows->count; i++) free_row(&rows->items[i]);
    free(rows->items);
    *rows = (qn_rows){0};
}

static qn_status fail_row(const qn_reader *reader, const char *message, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT, "%s:%zu: %s", reader->path, reader->line, message);
}

static const char *spell(const qn_json *value) {
    const char *spelling = json_object_to_json_string((qn_json *)value);
    return spelling ? spelling : "a value";
}

/* Padding is no data, so positions that the row's attention_mask hides are left out. */
static qn_status take_ids(qn_row *row, const qn_json *json, const qn_reader *reader, const qn_sample_request *request,
                          qn_error *err) {
    const qn_json *ids = qn_json_get(json, "input_ids"), *mask = qn_json_get(json, "attention_mask");
    if (!json_object_is_type(ids, json_type_array))
        return fail_row(reader, "\"input_ids\" is not a list; write it as [1, 2, 3]", err);
    if (mask && qn_json_length(mask) != qn_json_length(ids))
        return fail_row(reader, "\"attention_mask\" and \"input_ids\" differ in length; mend or remove the mask", err);
    for (size_t i = 0, id; i < qn_json_length(ids); i++) {
        if (mask && !json_object_get_boolean(qn_json_at(mask, i))) continue;
        if (!qn_json_size(qn_json_at(ids, i), &id) || id >= qn_min(request->vocab_size, INT32_MAX))
            return qn_fail(err, QUERN_EINPUT,
                           "%s:%zu: \"input_ids\" holds %.40s, but the model's vocabulary is the whole numbers from 0 "
                           "to %zu; give one flat list, made by this model's tokenizer",
                           reader->path, reader->line, spell(qn_json_at(ids, i)), request->vocab_size - 1);
        if (row->ids.count < request->seq_len) qn_ids_append(&row->ids, &(int32_t){(int32_t)id}, 1);
    }
    return row->ids.failed ? qn_fail_memory(err) : QUERN_OK;
}

static qn_status refuse_fields(qn_json *json, const qn_reader *reader, qn_error *err) {
    if (qn_json_has(json, "messages") || qn_json_has(json, "conversations"))
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s:%zu: rows of chat messages are not supported; render them with the tokenizer's "
                       "apply_chat_template, and give the result as \"input_ids\" or \"text\"",
                       reader->path, reader->line);
    qn_text names = {0};
    struct json_object_iter field;
    json_object_object_foreachC(json, field) qn_text_printf(&names, "%s\"%s\"", names.length ? ", " : "", field.key);
    qn_status rc = qn_fail(err, QUERN_EINPUT,
                           "%s:%zu: the row has neither \"text\" nor \"input_ids\" (its fields: %.300s); rename the "
                           "field that holds the sample",
                           reader->path, reader->line, names.data ? names.data : "none");
    qn_text_free(&names);
    return rc;
}

static qn_status take_fields(qn_row *row, qn_json *json, const qn_reader *reader, const qn_sample_request *request,
                             qn_error *err) {
    if (!json_object_is_type(json, json_type_object))
        return fail_row(reader, "the row is not an object; write it as {\"text\": \"...\"}", err);
    if (qn_json_get(json, "input_ids")) return take_ids(row, json, reader, request, err);
    if (!qn_json_has(json, "text") && !qn_json_has(json, "input_ids")) return refuse_fields(json, reader, err);
    qn_span text = qn_json_span(qn_json_get(json, "text"));
    if (!text.data && qn_json_get(json, "text"))
        return fail_row(reader, "\"text\" is not a string; give each sample as one string, on a row of its own", err);
    qn_text_append(&row->text, text.data, text.length);
    return row->text.failed ? qn_fail_memory(err) : QUERN_OK;
}

static qn_status parse_row(qn_row *row, qn_span line, const qn_reader *reader, const qn_sample_request *request,
                           qn_error *err) {
    qn_json *json = NULL;
    qn_status rc = qn_utf8_check(line, reader->path, reader->line, err);
    if (rc) return rc;
    if ((rc = qn_json_parse(&json, line.data, line.length, reader->path, reader->line, err)) == QUERN_EINPUT)
        return fail_row(
            reader,
            "not valid JSON; the file is read as JSON Lines, so make each line one whole object, as `jq -c` does", err);
    if (!rc) rc = take_fields(row, json, reader, request, err);
    qn_json_free(json);
    return rc;
}

/* Takes over the row. Letting twice the wanted number gather keeps the cost of sorting small. */
static qn_status offer(qn_rows *rows, qn_row *row, size_t wanted, qn_error *err) {
    if (rows->count >= qn_mul(wanted, 2)) qn_rows_keep(rows, wanted);
    if (!qn_reserve(&rows->items, &rows->capacity, rows->count + 1, sizeof *row)) return qn_fail_memory(err);
    rows->items[rows->count++] = *row;
    *row = (qn_row){0};
    return QUERN_OK;
}

static bool is_blank(qn_span line) { return strspn(line.data, " \t") >= line.length; }

qn_status qn_rows_read(qn_rows *rows, qn_reader *reader, const qn_sample_request *request, qn_error *err) {
    /* Lots go by a row's rank among those with content, so blank lines and empty rows do not move the choice. */
    uint64_t draw = qn_scramble(request->seed);
    qn_span line;
    qn_status rc;
    while (!(rc = qn_reader_line(reader, &line, err)) && line.data) {
        if (is_blank(line)) continue;
        qn_row row = {.line = reader->line};
        rc = parse_row(&row, line, reader, request, err);
        bool empty = !row.text.length && !row.ids.count;
        rows->empty += empty;
        if (!rc && !empty) {
            row.lot = qn_scramble(draw += 0x9E3779B97F4A7C15);
            rc = offer(rows, &row, request->samples, err);
        }
        free_row(&row);
        if (rc) return rc;
    }
    qn_rows_keep(rows, request->samples);
    return rc;
}
