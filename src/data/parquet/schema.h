/* The schema: a tree of fields, whose leaves are the columns that the file stores. */
#ifndef QN_DATA_PARQUET_SCHEMA_H
#define QN_DATA_PARQUET_SCHEMA_H

#include "data/parquet/thrift.h"

/* The numbers of these two are the format's. */
typedef enum {
    QN_PQ_BOOLEAN,
    QN_PQ_INT32,
    QN_PQ_INT64,
    QN_PQ_INT96,
    QN_PQ_FLOAT,
    QN_PQ_DOUBLE,
    QN_PQ_BYTE_ARRAY,
    QN_PQ_FIXED_ARRAY,
    QN_PQ_GROUP, /* but for this one */
} qn_pq_type;
typedef enum { QN_PQ_REQUIRED, QN_PQ_OPTIONAL, QN_PQ_REPEATED } qn_pq_repetition;

/* What a field's annotation, or its place in a list or map, makes of it. */
typedef enum {
    QN_PQ_BARE, /* of a group: a struct */
    QN_PQ_TEXT,
    QN_PQ_UNSIGNED,
    QN_PQ_HALF,
    QN_PQ_DECIMAL,
    QN_PQ_UUID,
    QN_PQ_OPAQUE, /* a date, say, which is given as it is stored */
    QN_PQ_LIST,   /* a group of these three kinds stands for its only child */
    QN_PQ_MAP,
    QN_PQ_ITEM,
    QN_PQ_PAIR, /* a map's key and value */
} qn_pq_meaning;

/* Nodes lie depth first: the first child of `node` is node + 1, and its next sibling is node + node->span. */
typedef struct {
    char *name;
    qn_pq_type type;
    qn_pq_repetition repetition;
    qn_pq_meaning meaning;
    size_t width;  /* bytes in a value, or zero if that varies */
    int64_t scale; /* of a decimal */
    size_t children, span, first_leaf, leaves;
    uint32_t definition_level, repetition_level;
} qn_pq_node;

/* Start from {0}. The first node is the root. */
typedef struct {
    qn_pq_node *nodes;
    size_t count;
} qn_pq_schema;

void qn_pq_schema_read(qn_pq_schema *schema, qn_pq_field *list);
void qn_pq_schema_free(qn_pq_schema *schema);

#endif
