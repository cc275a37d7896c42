/* The moments of one matrix, brought to the host. */
#ifndef QN_COMPUTE_MOMENTS_H
#define QN_COMPUTE_MOMENTS_H

#include "compute/device.h"

/* Sets sums[QN_MOMENTS, cols] to those of its columns. */
qn_status qn_column_moments(double *sums, qn_device *device, const QN_DEV float *x, size_t rows, size_t cols,
                            qn_error *err);

#endif
