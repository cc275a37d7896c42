/* Turns one stored value into JSON. */
#ifndef QN_DATA_PARQUET_SCALAR_H
#define QN_DATA_PARQUET_SCALAR_H

#include "base/json.h"
#include "data/parquet/schema.h"

qn_json *qn_pq_scalar(const qn_pq_node *leaf, qn_pq_value value, qn_error *fault); /* NULL only with a fault */

#endif
