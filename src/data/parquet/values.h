/* The encodings of a page's values. */
#ifndef QN_DATA_PARQUET_VALUES_H
#define QN_DATA_PARQUET_VALUES_H

#include "data/parquet/integers.h"
#include "data/parquet/scalar.h"

enum {
    QN_PQ_PLAIN = 0,
    QN_PQ_PLAIN_DICTIONARY = 2,
    QN_PQ_RLE,
    QN_PQ_BIT_PACKED,
    QN_PQ_DELTA_BINARY_PACKED,
    QN_PQ_DELTA_LENGTH_BYTE_ARRAY,
    QN_PQ_DELTA_BYTE_ARRAY,
    QN_PQ_RLE_DICTIONARY,
    QN_PQ_BYTE_STREAM_SPLIT,
};

static inline bool qn_pq_uses_dictionary(size_t encoding) {
    return encoding == QN_PQ_PLAIN_DICTIONARY || encoding == QN_PQ_RLE_DICTIONARY;
}

typedef struct {
    uint32_t *items;
    size_t count, capacity;
} qn_pq_lengths;

/* Start from {.leaf = ...}. It may be started again and again, and keeps its dictionary. */
typedef struct {
    const qn_pq_node *leaf;
    qn_pq_bytes dictionary;
    size_t dictionary_count;
    qn_pq_lengths dictionary_ends; /* of strings */

    qn_pq_bytes *in;
    size_t encoding, index;
    qn_pq_bits booleans;
    qn_pq_runs runs;
    qn_pq_deltas deltas;
    qn_pq_lengths prefixes, suffixes;
    const uint8_t *streams; /* of a page that is split by bytes */
    size_t stream_length;
    uint64_t number; /* these two hold a value that the page has only in pieces */
    qn_text joined;
} qn_pq_values;

void qn_pq_values_read_dictionary(qn_pq_values *values, qn_pq_bytes *in, size_t count);
/* There are at most `entries` values, which fill the rest of `in`. */
void qn_pq_values_start(qn_pq_values *values, qn_pq_bytes *in, size_t encoding, size_t entries);
qn_pq_value qn_pq_values_next(qn_pq_values *values); /* it lasts until the next call */
void qn_pq_values_skip(qn_pq_values *values, size_t count);
void qn_pq_values_free(qn_pq_values *values);

#endif
