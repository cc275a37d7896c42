/* A scheme: how one module is quantized, in the terms of compressed-tensors. */
#ifndef QN_SCHEME_SCHEME_H
#define QN_SCHEME_SCHEME_H

#include <stdbool.h>
#include <stddef.h>

enum { QN_MIN_BITS = 2, QN_MAX_BITS = 8 };

/* What shares a scale: a row of the weight, or `group_size` adjacent columns of a row. */
typedef enum { QN_STRATEGY_CHANNEL, QN_STRATEGY_GROUP } qn_strategy;

/* One argument block. Codes are signed integers, also when there is a zero point. */
typedef struct {
    int bits;
    bool symmetric;
    qn_strategy strategy;
    size_t group_size; /* zero unless the strategy is QN_STRATEGY_GROUP */
} qn_quant_args;

typedef struct {
    qn_quant_args weights;
} qn_scheme;

const char *qn_strategy_name(qn_strategy strategy);
bool qn_scheme_equal(const qn_scheme *a, const qn_scheme *b); /* NULL stands for "not quantized" */
/* How many of a row's `columns` share a scale. */
size_t qn_unit_size(const qn_quant_args *args, size_t columns);

#endif
