#include "method/balance.h"

#include <math.h>

static const double FLOOR = 1e-5; /* of both sizes, for a dead channel */
/* Only absurd weights meet this. It keeps the inverse of a factor finite. */
static const double SMALLEST_FACTOR = 0x1p-60;

static qn_status column_moments(double *moments, qn_matrix *weight, qn_error *err) {
    qn_device *device = weight->device;
    size_t count = QN_MOMENTS * weight->cols;
    double *sums = device->alloc(device, count, sizeof *sums);
    qn_status rc = sums ? QUERN_OK : qn_fail_memory(err);
    for (size_t row = 0; !rc && row < weight->rows; row += weight->band) {
        const float *band;
        if (!(rc = qn_matrix_band(&band, weight, row, err)))
            device->add_moments(device, sums, band, qn_matrix_height(weight, row), weight->cols);
    }
    if (!rc) rc = device->download_bytes(device, moments, sums, count * sizeof *sums, err);
    device->release(device, sums);
    return rc;
}

static double size_of(double low, double high) { return fmax(fmax(-low, high), FLOOR); }

qn_status qn_balance(float *factors, float *largest, qn_matrix *weight, const qn_input_statistics *input, double alpha,
                     qn_error *err) {
    size_t cols = weight->cols;
    double *moments = qn_calloc(QN_MOMENTS * cols, sizeof *moments);
    qn_status rc = moments ? column_moments(moments, weight, err) : qn_fail_memory(err);
    *largest = 0;
    for (size_t j = 0; !rc && j < cols; j++) {
        double a = size_of(input->ranges.low[j], input->ranges.high[j]);
        double w = size_of(moments[QN_LOWEST * cols + j], moments[QN_HIGHEST * cols + j]);
        factors[j] = (float)fmax(pow(a, alpha) / pow(w, 1 - alpha), SMALLEST_FACTOR);
        *largest = fmaxf(*largest, (float)(a / factors[j]));
    }
    free(moments);
    return rc;
}
