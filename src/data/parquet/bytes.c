#include "data/parquet/bytes.h"

#include <string.h>

void qn_pq_bytes_start(qn_pq_bytes *bytes, const qn_file *file, size_t offset, size_t length, qn_error *fault) {
    *bytes = (qn_pq_bytes){.fault = fault,
                           .window = bytes->window,
                           .capacity = bytes->capacity,
                           .unseen = length,
                           .file = file,
                           .offset = offset};
}

void qn_pq_bytes_free(qn_pq_bytes *bytes) {
    free(bytes->window);
    *bytes = (qn_pq_bytes){0};
}

static bool has(const qn_pq_bytes *bytes, size_t length) {
    if (bytes->fault->status) return false;
    return length <= qn_pq_left(bytes) || qn_pq_damaged(bytes->fault, "a part of it ends too soon");
}

static bool can_hold(const qn_pq_bytes *bytes, size_t length) {
    if (!has(bytes, length)) return false;
    return length <= QN_PQ_MAX_HELD ||
           qn_pq_refuse(bytes->fault,
                        "a page needs more than the limit of %d GiB at once; write the file with smaller row groups",
                        QN_PQ_MAX_HELD >> 30);
}

uint8_t *qn_pq_room(qn_pq_bytes *bytes, size_t length) {
    if (bytes->at) memmove(bytes->window, bytes->window + bytes->at, bytes->end - bytes->at);
    bytes->end -= bytes->at;
    bytes->at = 0;
    if (qn_reserve(&bytes->window, &bytes->capacity, qn_add(bytes->end, length), 1)) return bytes->window + bytes->end;
    qn_pq_no_memory(bytes->fault);
    return NULL;
}

/* Windows grow by what has arrived, never by what the file promises, so a wrong length allocates nothing. */
static void advance(qn_pq_bytes *bytes) {
    if (bytes->produce) {
        bytes->produce(bytes->source, bytes);
        return;
    }
    size_t length = qn_min(bytes->unseen, QN_PQ_STEP);
    uint8_t *room = qn_pq_room(bytes, length);
    if (!room || qn_file_read(bytes->file, bytes->offset, room, length, bytes->fault)) return;
    bytes->offset += length;
    qn_pq_produced(bytes, length);
}

const uint8_t *qn_pq_peek(qn_pq_bytes *bytes, size_t length) {
    if (!can_hold(bytes, length)) return NULL;
    if (!length) return (const uint8_t *)"";
    while (bytes->end - bytes->at < length && !bytes->fault->status) advance(bytes);
    return bytes->fault->status ? NULL : bytes->window + bytes->at;
}

const uint8_t *qn_pq_take(qn_pq_bytes *bytes, size_t length) {
    const uint8_t *taken = qn_pq_peek(bytes, length);
    if (taken) bytes->at += length;
    return taken;
}

void qn_pq_skip(qn_pq_bytes *bytes, size_t length) {
    while (has(bytes, length)) {
        size_t seen = qn_min(length, bytes->end - bytes->at);
        bytes->at += seen;
        length -= seen;
        if (!length || !bytes->produce) {
            bytes->offset += length;
            bytes->unseen -= length;
            return;
        }
        advance(bytes);
    }
}

void qn_pq_bytes_copy(qn_pq_bytes *bytes, qn_pq_bytes *from, size_t length) {
    qn_pq_bytes_start(bytes, NULL, 0, 0, from->fault);
    while (length && can_hold(from, length)) {
        size_t step = qn_min(length, QN_PQ_STEP);
        const uint8_t *piece = qn_pq_take(from, step);
        uint8_t *room = piece ? qn_pq_room(bytes, step) : NULL;
        if (!room) return;
        memcpy(room, piece, step);
        bytes->end += step;
        length -= step;
    }
}

uint32_t qn_pq_little_endian(qn_pq_bytes *bytes, size_t length) {
    uint32_t value = 0;
    for (size_t i = 0; i < length; i++) value |= (uint32_t)qn_pq_byte(bytes) << 8 * i;
    return value;
}

uint64_t qn_pq_varint(qn_pq_bytes *bytes) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = qn_pq_byte(bytes);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return value;
    }
    qn_pq_damaged(bytes->fault, "a number is too long");
    return 0;
}

int64_t qn_pq_zigzag(qn_pq_bytes *bytes) {
    uint64_t value = qn_pq_varint(bytes);
    return (int64_t)(value >> 1 ^ (0 - (value & 1)));
}

qn_pq_value qn_pq_take_value(qn_pq_bytes *bytes, size_t length) {
    if (has(bytes, length) && length > QN_PQ_MAX_ROW) qn_pq_long_row(bytes->fault);
    return (qn_pq_value){qn_pq_take(bytes, length), length};
}
