/* The two packings of integers: runs mixed with bit-packed groups (RLE), and deltas (DELTA_BINARY_PACKED). */
#ifndef QN_DATA_PARQUET_INTEGERS_H
#define QN_DATA_PARQUET_INTEGERS_H

#include "data/parquet/bytes.h"

/* Bits, lowest first. Start from {.in = ...}. */
typedef struct {
    qn_pq_bytes *in;
    unsigned byte, count; /* what is left of the last byte */
} qn_pq_bits;

uint64_t qn_pq_bits_read(qn_pq_bits *bits, unsigned width);

typedef struct {
    qn_pq_bits bits;
    unsigned width;
    uint32_t value;
    size_t repeats, packed; /* how often `value` is still to come, and how many packed values follow it */
} qn_pq_runs;

void qn_pq_runs_start(qn_pq_runs *runs, qn_pq_bytes *in, unsigned width);
/* The next value, which stays. Afterwards `repeats` is at least one. */
uint32_t qn_pq_runs_peek(qn_pq_runs *runs);
uint32_t qn_pq_runs_next(qn_pq_runs *runs);

enum { QN_PQ_MAX_MINIBLOCKS = 256 };

typedef struct {
    qn_pq_bits bits;
    size_t left; /* values */
    bool started;
    uint64_t value, least_delta;
    size_t miniblocks, miniblock_size, next_miniblock, left_in_miniblock;
    unsigned width;
    uint8_t widths[QN_PQ_MAX_MINIBLOCKS];
} qn_pq_deltas;

void qn_pq_deltas_start(qn_pq_deltas *deltas, qn_pq_bytes *in);
uint64_t qn_pq_deltas_next(qn_pq_deltas *deltas); /* sums wrap, so the low half serves for 32 bits */
void qn_pq_deltas_finish(qn_pq_deltas *deltas);   /* steps over the padding after the last value */

#endif
