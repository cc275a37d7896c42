/* A run of bytes of known length, read from start to end through a small window. Reading past its end is a fault. */
#ifndef QN_DATA_PARQUET_BYTES_H
#define QN_DATA_PARQUET_BYTES_H

#include "base/file.h"
#include "data/parquet/fault.h"

enum { QN_PQ_STEP = 1 << 16 }; /* how much a window gains at a time */

/* Start from {0}. It may be started again and again, and keeps its window. */
typedef struct qn_pq_bytes {
    qn_error *fault;
    uint8_t *window;
    size_t at, end, capacity;
    size_t unseen; /* bytes that have yet to enter the window */
    /* They come from `produce`, which adds at least one or sets the fault, or else from the file. */
    void (*produce)(void *source, struct qn_pq_bytes *out);
    void *source;
    const qn_file *file;
    size_t offset;
} qn_pq_bytes;

void qn_pq_bytes_start(qn_pq_bytes *bytes, const qn_file *file, size_t offset, size_t length, qn_error *fault);
/* Starts `bytes` as a copy of the next `length` bytes of `from`, all in the window. */
void qn_pq_bytes_copy(qn_pq_bytes *bytes, qn_pq_bytes *from, size_t length);
void qn_pq_bytes_free(qn_pq_bytes *bytes);

/* For producers: room after the window's end, or NULL; and the step that makes what was put there readable. */
uint8_t *qn_pq_room(qn_pq_bytes *bytes, size_t length);
static inline void qn_pq_produced(qn_pq_bytes *bytes, size_t length) {
    bytes->end += length;
    bytes->unseen -= length;
}

static inline size_t qn_pq_left(const qn_pq_bytes *bytes) { return bytes->end - bytes->at + bytes->unseen; }

/* What these two give lasts until the next call, and is NULL after a fault. */
const uint8_t *qn_pq_peek(qn_pq_bytes *bytes, size_t length);
const uint8_t *qn_pq_take(qn_pq_bytes *bytes, size_t length);
void qn_pq_skip(qn_pq_bytes *bytes, size_t length);

static inline uint8_t qn_pq_byte(qn_pq_bytes *bytes) {
    return bytes->at < bytes->end || qn_pq_peek(bytes, 1) ? bytes->window[bytes->at++] : 0;
}
uint32_t qn_pq_little_endian(qn_pq_bytes *bytes, size_t length); /* of up to four bytes */
uint64_t qn_pq_varint(qn_pq_bytes *bytes);
int64_t qn_pq_zigzag(qn_pq_bytes *bytes);

/* Borrowed bytes: as many as the leaf's width, if it has one. Numbers are little-endian. */
typedef struct {
    const uint8_t *bytes;
    size_t length;
} qn_pq_value;

enum { QN_PQ_LENGTH_BYTES = 4 };

/* The length of a PLAIN value: its type's width, or else the number that comes before it. */
static inline size_t qn_pq_plain_length(qn_pq_bytes *bytes, size_t width) {
    return width ? width : qn_pq_little_endian(bytes, QN_PQ_LENGTH_BYTES);
}
qn_pq_value qn_pq_take_value(qn_pq_bytes *bytes, size_t length); /* refuses one that is too long for a row */

#endif
