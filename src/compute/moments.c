#include "compute/moments.h"

qn_status qn_column_moments(double *sums, qn_device *device, const float *x, size_t rows, size_t cols, qn_error *err) {
    double *gathered = device->alloc(device, QN_MOMENTS * cols, sizeof *gathered);
    if (!gathered) return qn_fail_memory(err);
    device->add_moments(device, gathered, x, rows, cols);
    qn_status rc = device->download_bytes(device, sums, gathered, QN_MOMENTS * cols * sizeof *sums, err);
    device->release(device, gathered);
    return rc;
}
