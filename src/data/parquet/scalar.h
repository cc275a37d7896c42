/* Turns one stored value into JSON. */
#ifndef QN_DATA_PARQUET_SCALAR_H
#define QN_DATA_PARQUET_SCALAR_H

#include "base/json.h"
#include "data/parquet/schema.h"

/* Borrowed bytes: as many as the leaf's width, if it has one. Numbers are little-endian. */
typedef struct {
    const uint8_t *bytes;
    size_t length;
} qn_pq_value;

bool qn_pq_is_utf8(const void *bytes, size_t length);
qn_json *qn_pq_scalar(const qn_pq_node *leaf, qn_pq_value value, qn_error *fault); /* NULL only with a fault */

#endif
