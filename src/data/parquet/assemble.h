/* Builds nested values from the entries of their leaves. */
#ifndef QN_DATA_PARQUET_ASSEMBLE_H
#define QN_DATA_PARQUET_ASSEMBLE_H

#include "data/parquet/column.h"
#include "data/parquet/scalar.h"

/* What a value and a struct count towards the limits, since even a null takes memory and time. */
enum { QN_PQ_VALUE_SIZE = 16, QN_PQ_STRUCT_SIZE = 256 };

typedef struct {
    qn_pq_column **columns; /* one for each leaf of the schema */
    size_t size;            /* of the row so far */
    qn_error *fault;
} qn_pq_assembly;

/* Adds a top-level field to `row`. Its columns must stand at the start of a row. */
void qn_pq_assemble(qn_pq_assembly *assembly, const qn_pq_node *field, qn_json *row);

#endif
