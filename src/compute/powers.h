/* Errors in a 16-bit dtype have few values, so their powers are looked up, which is both quick and exact. */
#ifndef QN_COMPUTE_POWERS_H
#define QN_COMPUTE_POWERS_H

#include "compute/device.h"

enum { QN_HALF_SIZES = 1 << 15 };

/* size ^ norm in `result`, for each size that the 16-bit `dtype` has. Start from {0}, and free `values`. */
typedef struct {
    float *values;
    qn_dtype dtype, result;
    float norm;
} qn_power_table;

/* Fills the table unless it is the right one already, and gives its values. NULL if memory runs out. */
const float *qn_powers_for(qn_power_table *table, qn_dtype dtype, const qn_error_measure *measure);

#endif
