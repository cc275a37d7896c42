#include "data/reader.h"

#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"

enum { CHUNK = 1 << 20, LONGEST_LINE = 64 << 20, LONGEST_TEXT = 1 << 30 };

static qn_span without_bom(const char *data, size_t length) {
    size_t skipped = length >= 3 && !memcmp(data, "\xEF\xBB\xBF", 3) ? 3 : 0;
    return (qn_span){data + skipped, length - skipped};
}

/* Returns the new length. */
static size_t translate_newlines(char *bytes, size_t length, bool *after_cr) {
    if (!*after_cr && !memchr(bytes, '\r', length)) return length;
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        bool repeats = *after_cr && bytes[i] == '\n';
        *after_cr = bytes[i] == '\r';
        if (!repeats) bytes[kept++] = (char)(*after_cr ? '\n' : bytes[i]);
    }
    return kept;
}

/* A pipe's size is known only at its end, so until then the total stays a chunk ahead. */
static qn_status report(const qn_reader *reader, qn_error *err) {
    if (reader->bytes_read < CHUNK) return QUERN_OK;
    size_t done = reader->bytes_read, total = reader->ended ? done : reader->size > done ? reader->size : done + CHUNK;
    return qn_progress(reader->monitor, "reading data", QUERN_UNIT_BYTES, (double)done, (double)total, err);
}

static qn_status read_chunk(qn_reader *reader, qn_error *err) {
    qn_text *buffer = &reader->buffer;
    if (!qn_reserve(&buffer->data, &buffer->capacity, buffer->length + CHUNK + 1, 1)) return qn_fail_memory(err);
    char *chunk = buffer->data + buffer->length;
    size_t got = fread(chunk, 1, CHUNK, reader->file);
    if (ferror(reader->file)) return qn_fail_errno(err, reader->path, "read it");
    reader->bytes_read += got;
    reader->ended = got < CHUNK;
    buffer->length += translate_newlines(chunk, got, &reader->after_cr);
    buffer->data[buffer->length] = '\0';
    return report(reader, err);
}

qn_status qn_reader_open(qn_reader *reader, const char *path, qn_span *head, qn_monitor *monitor, qn_error *err) {
    *reader = (qn_reader){.path = path, .monitor = monitor, .file = fopen(path, "rbe")};
    if (!reader->file) return qn_fail_errno(err, path, "open it");
    struct stat info;
    if (!fstat(fileno(reader->file), &info) && S_ISREG(info.st_mode)) reader->size = (size_t)info.st_size;
    qn_status rc = read_chunk(reader, err);
    if (!rc) *head = without_bom(reader->buffer.data, reader->buffer.length);
    return rc;
}

qn_status qn_reader_line(qn_reader *reader, qn_span *line, qn_error *err) {
    qn_text *buffer = &reader->buffer;
    for (;;) {
        char *start = buffer->data + reader->taken;
        size_t left = buffer->length - reader->taken;
        const char *end = memchr(start, '\n', left);
        size_t length = end ? (size_t)(end - start) : left;
        if (length > LONGEST_LINE)
            return qn_fail(err, QUERN_EINPUT, "%s:%zu: the row is longer than the limit of %d MiB; split it",
                           reader->path, reader->line + 1, LONGEST_LINE >> 20);
        if (end || reader->ended) {
            /* Files that were joined end to end may have a BOM each. */
            *line = left ? without_bom(start, length) : (qn_span){0};
            reader->taken += length + (end != NULL);
            reader->line++;
            return QUERN_OK;
        }
        memmove(buffer->data, start, left);
        buffer->length = left;
        reader->taken = 0;
        qn_status rc = read_chunk(reader, err);
        if (rc) return rc;
    }
}

qn_status qn_reader_whole(qn_reader *reader, qn_span *text, qn_error *err) {
    while (qn_max(reader->size, reader->bytes_read) <= LONGEST_TEXT) {
        *text = without_bom(reader->buffer.data, reader->buffer.length);
        if (reader->ended) return QUERN_OK;
        qn_status rc = read_chunk(reader, err);
        if (rc) return rc;
    }
    return qn_fail(err, QUERN_EINPUT,
                   "%s: plain text is limited to 1 GiB; give a part of it, or JSON Lines, which may be of any size",
                   reader->path);
}

void qn_reader_close(qn_reader *reader) {
    if (reader->file) fclose(reader->file);
    qn_text_free(&reader->buffer);
    *reader = (qn_reader){0};
}
