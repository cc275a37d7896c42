#include "data/parquet/integers.h"

enum { GROUP = 8, MAX_BLOCK = 1 << 16 };

uint64_t qn_pq_bits_read(qn_pq_bits *bits, unsigned width) {
    uint64_t value = 0;
    for (unsigned got = 0; got < width;) {
        if (!bits->count) {
            bits->byte = qn_pq_byte(bits->in);
            bits->count = 8;
        }
        unsigned step = bits->count < width - got ? bits->count : width - got;
        value |= (uint64_t)(bits->byte & ((1U << step) - 1)) << got;
        bits->byte >>= step;
        bits->count -= step;
        got += step;
    }
    return value;
}

void qn_pq_runs_start(qn_pq_runs *runs, qn_pq_bytes *in, unsigned width) {
    bool fits = width <= 32 || qn_pq_damaged(in->fault, "a bit width is out of range");
    *runs = (qn_pq_runs){.bits = {.in = in}, .width = fits ? width : 0};
}

/* After a fault there are zeros for ever, which ends the loops of callers at once. */
static void read_run(qn_pq_runs *runs) {
    qn_pq_bytes *in = runs->bits.in;
    uint64_t header = qn_pq_varint(in);
    if (header > UINT32_MAX) qn_pq_damaged(in->fault, "a run is too long");
    runs->value = 0;
    if (in->fault->status) {
        runs->repeats = SIZE_MAX;
    } else if (header & 1) {
        *(runs->width ? &runs->packed : &runs->repeats) = (header >> 1) * GROUP;
    } else {
        runs->repeats = header >> 1;
        runs->value = qn_pq_little_endian(in, qn_ceil_div(runs->width, 8));
    }
}

uint32_t qn_pq_runs_peek(qn_pq_runs *runs) {
    while (!runs->repeats && !runs->packed) read_run(runs);
    if (!runs->repeats) {
        runs->value = (uint32_t)qn_pq_bits_read(&runs->bits, runs->width);
        runs->repeats = 1;
        runs->packed--;
    }
    return runs->value;
}

uint32_t qn_pq_runs_next(qn_pq_runs *runs) {
    uint32_t value = qn_pq_runs_peek(runs);
    runs->repeats--;
    return value;
}

static bool bad_deltas(qn_pq_deltas *deltas) {
    deltas->left = 0;
    return qn_pq_damaged(deltas->bits.in->fault, "its deltas are malformed");
}

void qn_pq_deltas_start(qn_pq_deltas *deltas, qn_pq_bytes *in) {
    *deltas = (qn_pq_deltas){.bits = {.in = in}};
    size_t block = qn_pq_varint(in), miniblocks = qn_pq_varint(in);
    deltas->left = qn_pq_varint(in);
    deltas->value = (uint64_t)qn_pq_zigzag(in);
    if (!block || block > MAX_BLOCK || !miniblocks || miniblocks > QN_PQ_MAX_MINIBLOCKS ||
        block % (miniblocks * GROUP)) {
        bad_deltas(deltas);
        return;
    }
    deltas->miniblocks = deltas->next_miniblock = miniblocks;
    deltas->miniblock_size = block / miniblocks;
}

static bool start_miniblock(qn_pq_deltas *deltas) {
    if (deltas->next_miniblock == deltas->miniblocks) {
        deltas->least_delta = (uint64_t)qn_pq_zigzag(deltas->bits.in);
        for (size_t i = 0; i < deltas->miniblocks; i++) deltas->widths[i] = qn_pq_byte(deltas->bits.in);
        deltas->next_miniblock = 0;
    }
    deltas->width = deltas->widths[deltas->next_miniblock++];
    deltas->left_in_miniblock = deltas->miniblock_size;
    return deltas->width <= 64;
}

uint64_t qn_pq_deltas_next(qn_pq_deltas *deltas) {
    if (!deltas->left || (deltas->started && !deltas->left_in_miniblock && !start_miniblock(deltas))) {
        bad_deltas(deltas);
        return 0;
    }
    if (deltas->started) { /* the first value is in the header */
        deltas->value += deltas->least_delta + qn_pq_bits_read(&deltas->bits, deltas->width);
        deltas->left_in_miniblock--;
    }
    deltas->started = true;
    deltas->left--;
    return deltas->value;
}

/* A miniblock ends with a byte, so the bits at hand make up the odd part. */
void qn_pq_deltas_finish(qn_pq_deltas *deltas) {
    qn_pq_skip(deltas->bits.in, deltas->left_in_miniblock * deltas->width / 8);
}
