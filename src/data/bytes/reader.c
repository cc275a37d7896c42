#include "data/bytes/reader.h"

#include <string.h>

#include "base/alloc.h"

static size_t count_lines(const char *at, size_t length) {
    size_t lines = 0;
    for (const char *end = at + length; (at = memchr(at, '\n', (size_t)(end - at))); at++) lines++;
    return lines;
}

/* Returns the new length. */
static size_t translate_newlines(char *bytes, size_t length, bool *after_cr) {
    char *to = bytes;
    for (const char *from = bytes, *end = bytes + length; from < end;) {
        from += *after_cr && *from == '\n';
        const char *cr = memchr(from, '\r', (size_t)(end - from));
        size_t run = (size_t)((cr ? cr : end) - from);
        if (to != from) memmove(to, from, run);
        to += run;
        *after_cr = cr != NULL;
        if (cr) *to++ = '\n';
        from += run + *after_cr;
    }
    return (size_t)(to - bytes);
}

static qn_status decode_chunk(qn_reader *r, size_t *used) {
    qn_text *buffer = &r->buffer;
    size_t start = buffer->length;
    qn_span bytes = {r->input->data, r->input->length};
    qn_status rc = qn_charset_decode(&r->charset, bytes, r->input->ended, buffer, used, r->err);
    buffer->length = start + translate_newlines(buffer->data + start, buffer->length - start, &r->after_cr);
    buffer->data[buffer->length] = '\0';
    if (rc)
        qn_error_set(r->err, rc, "%s:%zu: %s", r->input->name, r->line + count_lines(buffer->data, buffer->length),
                     r->err->message);
    return rc;
}

static qn_status read_chunk(qn_reader *r) {
    if (r->taken) memmove(r->buffer.data, qn_reader_data(r), r->buffer.length -= r->taken);
    r->taken = 0;
    bool was_windows = r->charset.kind == QN_CHARSET_WINDOWS;
    size_t used = 0;
    qn_status rc = decode_chunk(r, &used);
    if (!rc && !was_windows && r->charset.kind == QN_CHARSET_WINDOWS)
        rc = qn_warn(r->input->monitor, r->err, "%s: not UTF-8, so it is read as Windows-1252", r->input->name);
    r->ended = r->input->ended;
    return rc ? rc : qn_input_advance(r->input, used, r->err);
}

bool qn_reader_reach(qn_reader *r, size_t at) {
    if (at >= r->horizon) return false;
    while (at >= qn_reader_length(r) && !r->ended && !r->status) r->status = read_chunk(r);
    return at < qn_reader_length(r);
}

size_t qn_reader_find(qn_reader *r, size_t at, const char *set) {
    while (qn_reader_reach(r, at)) {
        const char *data = qn_reader_data(r);
        at += strcspn(data + at, set);
        if (data[at]) break;
        at += at < qn_reader_length(r); /* a NUL of the text's own */
    }
    return qn_min(at, r->horizon);
}

size_t qn_reader_skip(qn_reader *r, size_t at, const char *set) {
    while (qn_reader_reach(r, at) && (at += strspn(qn_reader_data(r) + at, set)) == qn_reader_length(r)) continue;
    return qn_min(at, r->horizon);
}

size_t qn_reader_skip_bom(qn_reader *r, size_t at) {
    bool bom = qn_reader_byte(r, at) == 0xEF && qn_reader_byte(r, at + 1) == 0xBB && qn_reader_byte(r, at + 2) == 0xBF;
    return bom ? at + 3 : at;
}

char *qn_reader_take(qn_reader *r, size_t length) {
    char *start = qn_reader_data(r);
    r->line += count_lines(start, length);
    r->taken += length;
    return start;
}

qn_status qn_reader_open(qn_reader *r, qn_input *input, qn_error *err) {
    *r = (qn_reader){.input = input, .line = 1, .horizon = QN_LONGEST_ROW + 1, .err = err};
    qn_text_append(&r->buffer, "", 0);
    if (r->buffer.failed) return qn_fail_memory(err);
    qn_status rc = qn_charset_open(&r->charset, (qn_span){input->data, input->length}, err);
    if (rc) return qn_fail(err, rc, "%s: %s", input->name, err->message);
    qn_reader_take(r, qn_reader_skip_bom(r, 0));
    return r->status;
}

void qn_reader_close(qn_reader *r) {
    qn_charset_close(&r->charset);
    qn_text_free(&r->buffer);
    *r = (qn_reader){0};
}
