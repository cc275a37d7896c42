/* The footer: the schema, and where each row group keeps each column. */
#ifndef QN_DATA_PARQUET_FOOTER_H
#define QN_DATA_PARQUET_FOOTER_H

#include "data/parquet/schema.h"

/* The pages of one leaf in one row group. Nothing here is checked until the chunk is read. */
typedef struct {
    size_t offset, size;
    size_t entries; /* values, nulls and empty lists */
    uint8_t codec;
    bool encrypted, external;
} qn_pq_chunk;

typedef struct {
    size_t rows, first_chunk;
} qn_pq_group;

/* Start from {0}. Groups without rows are left out. */
typedef struct {
    qn_pq_schema schema;
    size_t rows;
    qn_pq_group *groups;
    size_t group_count, group_capacity;
    qn_pq_chunk *chunks;
    size_t chunk_count, chunk_capacity;
} qn_pq_footer;

void qn_pq_footer_read(qn_pq_footer *footer, const qn_file *file, qn_error *fault);
void qn_pq_footer_free(qn_pq_footer *footer);

#endif
