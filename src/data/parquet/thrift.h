/* Thrift's compact protocol, in which the footer and the page headers are written. */
#ifndef QN_DATA_PARQUET_THRIFT_H
#define QN_DATA_PARQUET_THRIFT_H

#include "data/parquet/bytes.h"

/* Walks the fields of one struct. Every walk must go on until qn_pq_next_field is false. */
typedef struct {
    qn_pq_bytes *in;
    int id, type;
    bool unread; /* a field that nobody reads is skipped */
} qn_pq_field;

static inline qn_pq_field qn_pq_fields(qn_pq_bytes *in) { return (qn_pq_field){.in = in}; }
bool qn_pq_next_field(qn_pq_field *field);

/* Each reads the field at hand, and checks its type. */
bool qn_pq_field_flag(qn_pq_field *field);
int64_t qn_pq_field_integer(qn_pq_field *field);
size_t qn_pq_field_count(qn_pq_field *field); /* an integer that is not negative */
char *qn_pq_field_name(qn_pq_field *field);   /* the caller frees it; NULL after a fault */
qn_pq_field qn_pq_field_struct(qn_pq_field *field);
size_t qn_pq_field_structs(qn_pq_field *field); /* how many follow; walk each with qn_pq_fields */

#endif
