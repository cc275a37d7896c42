#include "data/containers/records.h"

#include <string.h>

#include "base/alloc.h"

enum { MOST_COLUMNS = 4096 };

static bool ends_cell(int byte, qn_dialect d) {
    return byte == '\n' || byte == QN_END || (d.separator && byte == d.separator);
}

/* Returns the offset of the quote that closes the cell whose text starts at `at`, or that of the end. */
static size_t closing_quote(qn_reader *r, size_t at) {
    while (qn_reader_byte(r, at = qn_reader_find(r, at, "\"")) == '"' && qn_reader_byte(r, at + 1) == '"') at += 2;
    return at;
}

/* Returns the offset of what ends the cell. */
static size_t scan_cell(qn_cell *cell, qn_reader *r, size_t at, qn_dialect d, const char **fault) {
    const char stops[] = {'\n', d.separator, '\0'};
    if (qn_reader_byte(r, at) == '"') {
        size_t quote = closing_quote(r, at + 1);
        *cell = (qn_cell){at + 1, quote, true};
        if (qn_reader_byte(r, quote) == QN_END) {
            *fault = "a quote is never closed; close it, and write a quote within a cell as two";
            return quote;
        }
        size_t after = qn_reader_skip(r, quote + 1, " ");
        if (ends_cell(qn_reader_byte(r, after), d)) return after;
        /* Much TSV knows no quoting, and a cell there may start with a quotation. */
        if (d.separator != '\t' || qn_reader_find(r, at, stops) < quote) {
            *fault = "text follows the quote that closes a cell; write a quote within a cell as two";
            return after;
        }
    }
    *cell = (qn_cell){at, qn_reader_find(r, at, stops), false};
    return cell->end;
}

bool qn_record_scan(qn_record *record, qn_reader *r, size_t at, qn_dialect d) {
    record->count = 0;
    record->fault = NULL;
    if (qn_reader_byte(r, at = qn_reader_skip_bom(r, at)) == QN_END) return false;
    for (;;) {
        if (!qn_reserve(&record->cells, &record->capacity, record->count + 1, sizeof *record->cells)) {
            r->status = qn_fail_memory(r->err);
            return false;
        }
        at = scan_cell(&record->cells[record->count++], r, at, d, &record->fault);
        if (record->count > MOST_COLUMNS) record->fault = "the row has more cells than the limit of 4,096; remove some";
        int byte = qn_reader_byte(r, at);
        record->end = at += byte != QN_END;
        if (record->fault || byte == '\n' || byte == QN_END) return !r->status;
        if (!d.spaced) continue;
        if (qn_reader_byte(r, at) == ' ')
            at++;
        else if (qn_reader_byte(r, at) != '"' && !ends_cell(qn_reader_byte(r, at), d))
            record->fault = "a separator lacks the space that follows it in the rows above; quote the cell";
    }
}

qn_span qn_cell_text(const qn_reader *r, qn_cell cell) {
    return (qn_span){qn_reader_data(r) + cell.start, cell.end - cell.start};
}

static bool is_blank(const qn_reader *r, qn_cell cell) {
    const char *data = qn_reader_data(r);
    size_t at = cell.start;
    while (!cell.quoted && at < cell.end && (data[at] == ' ' || data[at] == '\t')) at++;
    return at == cell.end;
}

size_t qn_record_width(const qn_record *record, const qn_reader *r) {
    size_t width = record->count;
    while (width && is_blank(r, record->cells[width - 1])) width--;
    return width;
}
