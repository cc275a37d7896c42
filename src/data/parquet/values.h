/* The encodings of a page's values. */
#ifndef QN_DATA_PARQUET_VALUES_H
#define QN_DATA_PARQUET_VALUES_H

#include "data/parquet/dictionary.h"
#include "data/parquet/integers.h"
#include "data/parquet/schema.h"

typedef struct {
    uint32_t *items;
    size_t count, capacity;
} qn_pq_lengths;

/* Start from the first two fields. It may be started again and again. */
typedef struct {
    const qn_pq_node *leaf;
    qn_pq_dictionary *dictionary;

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

/* There are at most `entries` values, which fill the rest of `in`. */
void qn_pq_values_start(qn_pq_values *values, qn_pq_bytes *in, size_t encoding, size_t entries);
qn_pq_value qn_pq_values_next(qn_pq_values *values); /* it lasts until the next call */
void qn_pq_values_free(qn_pq_values *values);

#endif
