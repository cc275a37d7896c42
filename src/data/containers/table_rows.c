#include <string.h>

#include "base/alloc.h"
#include "data/containers/records.h"
#include "data/containers/sink.h"

typedef struct {
    qn_reader *reader;
    const qn_sink *sink;
    qn_table_layout layout;
    qn_record record;
    qn_strings names;
    size_t width;   /* without nameless columns at the end */
    qn_text header; /* as written, to know it again where files were joined */
    size_t repeats;
    bool told_merge;
} table;

static qn_place here(const table *t) { return (qn_place){t->reader->input->name, t->reader->line, 0}; }

/* Undoubles the quotes in place. */
static qn_span unquote(char *record, qn_cell cell) {
    char *start = record + cell.start, *to = start;
    const char *from = start, *end = record + cell.end;
    if (!cell.quoted) return (qn_span){start, cell.end - cell.start};
    while (from < end) {
        const char *quote = memchr(from, '"', (size_t)(end - from));
        size_t run = (size_t)((quote ? quote + 1 : end) - from);
        if (to != from) memmove(to, from, run);
        to += run;
        from = quote ? quote + 2 : end;
    }
    return (qn_span){start, (size_t)(to - start)};
}

static qn_status check_record(const table *t, qn_error *err) {
    const qn_record *record = &t->record;
    if (record->end > QN_LONGEST_ROW)
        return qn_fail(err, QUERN_EINPUT, "the row is longer than the limit of %d MiB; %s", QN_LONGEST_ROW >> 20,
                       record->fault ? record->fault : "split it");
    return record->fault ? qn_fail(err, QUERN_EINPUT, "%s", record->fault) : QUERN_OK;
}

/* Nameless and repeated columns are called as pandas calls them. A name ends at a NUL, as a row's keys do. */
static qn_status add_name(table *t, qn_span text, qn_error *err) {
    text.length = strnlen(text.data, text.length);
    while (text.length && text.data[0] == ' ') text = qn_slice(text, 1, text.length);
    while (text.length && text.data[text.length - 1] == ' ') text.length--;
    qn_text name = {0};
    qn_text_append(&name, text.data, text.length);
    if (!text.length) qn_text_printf(&name, "Unnamed: %zu", t->names.count);
    qn_status rc = QUERN_OK;
    bool matters = qn_column_named(text)->kind || qn_column_is_chosen(t->sink->columns, text);
    while (!rc && !name.failed && qn_strings_contain(&t->names, name.data)) {
        if (matters) rc = qn_fail(err, QUERN_EINPUT, "two columns are named \"%.100s\"; rename one", name.data);
        qn_text_printf(&name, ".%zu", t->names.count);
    }
    if (!rc && (name.failed || !qn_strings_add(&t->names, name.data))) rc = qn_fail_memory(err);
    qn_text_free(&name);
    return rc;
}

static qn_span written(const table *t) {
    const qn_record *record = &t->record;
    return qn_cell_text(t->reader, (qn_cell){record->cells[0].start, record->cells[record->count - 1].end, false});
}

static qn_status take_header(table *t, qn_error *err) {
    qn_status rc = check_record(t, err);
    if (rc) return rc;
    qn_span line = written(t);
    qn_text_append(&t->header, line.data, line.length);
    if (t->header.failed) return qn_fail_memory(err);
    if (!t->layout.known && !t->layout.named)
        return qn_fail(
            err, QUERN_EINPUT,
            "this looks like data, not like the names of columns (%.300s); put a header such as `text` above "
            "it, or if it is the header, name a column with --column",
            t->header.data);
    t->width = qn_record_width(&t->record, t->reader);
    char *record = qn_reader_take(t->reader, t->record.end);
    for (size_t i = 0; !rc && i < t->record.count; i++) rc = add_name(t, unquote(record, t->record.cells[i]), err);
    return rc;
}

static qn_status build_row(table *t, qn_json *row, qn_error *err) {
    enum { BORROWED_KEY = JSON_C_OBJECT_ADD_KEY_IS_NEW | JSON_C_OBJECT_KEY_IS_CONSTANT };
    size_t count = t->record.count;
    if (count < t->width || qn_record_width(&t->record, t->reader) > t->width)
        return qn_fail(err, QUERN_EINPUT,
                       "the row has %zu cell%s, but the header has %zu (%.300s); put a cell in quotes if it holds a "
                       "separator or a line break",
                       count, qn_plural(count), t->width, t->header.data);
    char *record = qn_reader_take(t->reader, t->record.end);
    for (size_t i = 0; i < t->width; i++) {
        qn_span text = unquote(record, t->record.cells[i]);
        qn_json *cell = json_object_new_string_len(text.data, (int)text.length);
        if (cell && !json_object_object_add_ex(row, t->names.items[i], cell, BORROWED_KEY)) continue;
        qn_json_free(cell);
        return qn_fail_memory(err);
    }
    return QUERN_OK;
}

static bool repeats_header(const table *t) {
    qn_span line = written(t);
    return line.length == t->header.length && !memcmp(line.data, t->header.data, line.length);
}

/* Much TSV knows no quoting, so two stray quotes may enclose lines that are rows of their own. */
static bool may_merge_rows(const table *t) {
    if (t->layout.dialect.separator != '\t' || t->record.count < 2) return false;
    const char *data = qn_reader_data(t->reader);
    size_t length = t->record.cells[t->record.count - 1].end, cells = 1;
    if (!memchr(data, '\n', length)) return false;
    for (size_t i = 0; i < length; i++) {
        if (data[i] == '\n' && cells != t->record.count) return false;
        cells = data[i] == '\n' ? 1 : cells + (data[i] == '\t');
    }
    return cells == t->record.count;
}

static qn_status take_record(table *t, qn_error *err) {
    qn_place place = here(t);
    qn_status rc = check_record(t, err);
    if (rc) return qn_at_place(rc, place, err);
    bool repeats = repeats_header(t);
    t->repeats += repeats;
    if (repeats || !qn_record_width(&t->record, t->reader)) {
        bool has_blanks = !repeats && written(t).length >= t->record.count; /* and not only separators */
        qn_reader_take(t->reader, t->record.end);
        return has_blanks ? t->sink->take(t->sink->context, NULL, place, err) : QUERN_OK;
    }
    if (!t->told_merge && (t->told_merge = may_merge_rows(t)) &&
        (rc = qn_warn(t->reader->input->monitor, err,
                      "%s:%zu: a quote joins lines that look like rows into one; if they are rows, put the cell in "
                      "quotes, and write its own quote as two",
                      place.file, place.line)))
        return rc;
    qn_json *row = json_object_new_object();
    rc = row ? qn_at_place(build_row(t, row, err), place, err) : qn_fail_memory(err);
    if (!rc) rc = t->sink->take(t->sink->context, row, place, err);
    qn_json_free(row);
    return rc;
}

static bool scan(table *t) { return qn_record_scan(&t->record, t->reader, 0, t->layout.dialect); }

static qn_status take_table(table *t, qn_error *err) {
    qn_reader_take(t->reader, t->layout.header);
    if (!scan(t) || !qn_record_width(&t->record, t->reader)) return QUERN_OK;
    qn_place place = here(t);
    qn_monitor *monitor = t->reader->input->monitor;
    qn_status rc = qn_at_place(take_header(t, err), place, err);
    bool doubtful = !rc && t->width == 1 && !t->layout.known &&
                    qn_column_named(qn_name(t->names.items[0]))->kind != QN_COLUMN_PICTURES;
    if (!rc && (t->layout.above || doubtful))
        rc = qn_warn(monitor, err, "%s:%zu: this is taken for the header%s", place.file, place.line,
                     t->layout.above ? ", and what stands above it is skipped"
                                     : "; if it is a sample, put a line `text` above it");
    while (!rc && scan(t)) rc = take_record(t, err);
    if (rc || !t->repeats) return rc;
    return qn_warn(monitor, err, "%s: skipped %zu more cop%s of the header", place.file, t->repeats,
                   t->repeats == 1 ? "y" : "ies");
}

qn_status qn_read_table_rows(qn_reader *reader, const qn_sink *sink, qn_error *err) {
    table t = {.reader = reader, .sink = sink, .layout = qn_table_find_layout(reader, sink->columns)};
    qn_status rc = take_table(&t, err);
    free(t.record.cells);
    qn_strings_free(&t.names);
    qn_text_free(&t.header);
    return rc ? rc : reader->status;
}
