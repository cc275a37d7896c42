/* A window on the text of an input: valid UTF-8 without a leading BOM, in which CRLF and CR have become LF.
 *
 * Offsets count from the first byte not yet taken, and looking at one reads as much as it needs. A failure is kept in
 * `status` and makes the text seem to end, so a scanner checks once. */
#ifndef QN_DATA_BYTES_READER_H
#define QN_DATA_BYTES_READER_H

#include "data/bytes/charset.h"
#include "data/bytes/input.h"

enum { QN_LONGEST_ROW = 64 << 20, QN_END = -1 };

/* Start from {0}. */
typedef struct {
    qn_input *input;
    qn_charset charset;
    qn_text buffer;
    size_t taken;
    size_t line;    /* that offset zero is on */
    size_t horizon; /* the text seems to end at this offset too; lower it to look ahead without much reading */
    bool after_cr, ended;
    qn_status status;
    qn_error *err;
} qn_reader;

/* Close the reader even on failure. */
qn_status qn_reader_open(qn_reader *reader, qn_input *input, qn_error *err);
void qn_reader_close(qn_reader *reader);

/* What has been read and not taken. It has a NUL after it, may be overwritten, and lasts until more is read. */
static inline char *qn_reader_data(const qn_reader *reader) { return reader->buffer.data + reader->taken; }
static inline size_t qn_reader_length(const qn_reader *reader) { return reader->buffer.length - reader->taken; }

/* Whether there is a byte at this offset. */
bool qn_reader_reach(qn_reader *reader, size_t at);
static inline int qn_reader_byte(qn_reader *reader, size_t at) {
    bool there = (at < qn_reader_length(reader) && at < reader->horizon) || qn_reader_reach(reader, at);
    return there ? (unsigned char)qn_reader_data(reader)[at] : QN_END;
}
/* These give the first offset from `at` on whose byte is in `set`, or is not; or else that of the end. */
size_t qn_reader_find(qn_reader *reader, size_t at, const char *set);
size_t qn_reader_skip(qn_reader *reader, size_t at, const char *set);
/* Steps over a BOM, which files that were joined end to end may have anywhere. */
size_t qn_reader_skip_bom(qn_reader *reader, size_t at);
/* Moves offset zero on by `length` bytes that have been read, and returns where they lie. */
char *qn_reader_take(qn_reader *reader, size_t length);

#endif
