/* Operations that are one kernel over single elements. */
#include "compute/cuda/backend.h"

static void gate(qn_device *device, float *y, qn_activation activation, qn_view gates, qn_view values, size_t rows,
                 size_t cols) {
    QN_LAUNCH(qn_cuda_of(device), gate, rows * cols, y, activation, gates, values, rows, cols);
}

static void blend(qn_device *device, float *y, float keep, const float *x, float gain, size_t count) {
    if (!x && keep == 0)
        qn_cuda_clear(qn_cuda_of(device), y, count * sizeof *y);
    else
        QN_LAUNCH(qn_cuda_of(device), blend, count, y, x, keep, gain, count);
}

static void soft_cap(qn_device *device, float *x, float cap, size_t count) {
    QN_LAUNCH(qn_cuda_of(device), soft_cap, count, x, cap, count);
}

static void clamp(qn_device *device, float *y, const float *x, float low, float high, size_t count) {
    QN_LAUNCH(qn_cuda_of(device), clamp, count, y, x, low, high, count);
}

static void scale_columns(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    qn_cuda *cuda = qn_cuda_begin(device);
    const float *sent = qn_cuda_sent(cuda, factors, cols, sizeof *factors);
    QN_LAUNCH(cuda, rescale, rows * cols, .x = w, .by_col = sent, .rows = rows, .cols = cols);
}

static void scale_rows(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    qn_cuda *cuda = qn_cuda_begin(device);
    const float *sent = qn_cuda_sent(cuda, factors, rows, sizeof *factors);
    QN_LAUNCH(cuda, rescale, rows * cols, .x = w, .by_row = sent, .rows = rows, .cols = cols);
}

static void scatter(qn_device *device, float *y, const float *x, const size_t *rows, const float *weights, size_t count,
                    size_t width) {
    qn_cuda *cuda = qn_cuda_begin(device);
    const size_t *sent_rows = qn_cuda_sent(cuda, rows, count, sizeof *rows);
    const float *sent_weights = qn_cuda_sent(cuda, weights, count, sizeof *weights);
    QN_LAUNCH(cuda, move_rows, count * width, y, x, sent_weights, sent_rows, count, width);
}

static void gather(qn_device *device, float *y, const float *x, const size_t *rows, size_t count, size_t width) {
    scatter(device, y, x, rows, NULL, count, width);
}

void qn_cuda_fill_elementwise(qn_device *device) {
    device->gate = gate;
    device->blend = blend;
    device->soft_cap = soft_cap;
    device->clamp = clamp;
    device->scale_columns = scale_columns;
    device->scale_rows = scale_rows;
    device->gather = gather;
    device->scatter = scatter;
}
