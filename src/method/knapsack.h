/* The multiple-choice knapsack: one option for each item, at the least cost within a capacity. */
#ifndef QN_METHOD_KNAPSACK_H
#define QN_METHOD_KNAPSACK_H

#include "base/alloc.h"
#include "base/error.h"

enum { QN_KNAPSACK_CELLS = 1 << 14 };

typedef struct {
    size_t size;
    double cost; /* infinite if the item does not have this option */
} qn_option;

/* Fills picks[items] from options[items, count]. The smallest options must fit together, and `count` is at most 256.
 * The picks always fit. They are the best if the room beyond the smallest options is fewer than QN_KNAPSACK_CELLS times
 * the sizes' common divisor, and else as good as the best for a capacity that is one such cell smaller for each item.
 */
qn_status qn_knapsack(size_t *picks, const qn_option *options, size_t items, size_t count, size_t capacity,
                      qn_error *err);
static inline size_t qn_knapsack_bytes(size_t items) { return qn_mul(items + 8, 4 * (size_t)QN_KNAPSACK_CELLS); }

#endif
