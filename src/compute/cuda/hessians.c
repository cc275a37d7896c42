/* Sums of products over tokens, their Cholesky factors, and solutions. */
#include "compute/cuda/backend.h"

/* cuBLAS's own routine for a symmetric result takes no TF32, so that is made in strips which start at the diagonal. */
static void add_products(qn_device *device, float *sums, const float *a, const float *b, size_t tokens, size_t rows,
                         size_t cols) {
    enum { STRIPS = 8, STRIP_STEP = 256 };
    qn_cuda *cuda = qn_cuda_of(device);
    size_t height = a == b ? qn_ceil_div(rows, (size_t)STRIPS * STRIP_STEP) * STRIP_STEP : rows;
    for (size_t first = 0; first < rows; first += height)
        qn_cuda_multiply(cuda, &(qn_gemm){sums + first * cols + first,
                                          cols,
                                          {a + first, rows, true, 0},
                                          {b + first, cols, false, 0},
                                          qn_min(height, rows - first),
                                          cols - first,
                                          tokens,
                                          1,
                                          true,
                                          .precision = cuda->precision});
}

static QN_DEV float *diagonal_of(qn_cuda *cuda, const float *square, size_t width) {
    float *diagonal = qn_cuda_scratch(cuda, width, sizeof *diagonal);
    QN_LAUNCH(cuda, convert, width, diagonal, square, QN_F32, QN_F32, width, width + 1);
    return diagonal;
}

static qn_status download_diagonal(qn_device *device, float *to, const float *square, size_t width, qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_cuda_fetch(cuda, to, diagonal_of(cuda, square, width), width * sizeof *to);
    return qn_cuda_finish(cuda, err);
}

qn_curvature qn_cuda_sent_curvature(qn_cuda *cuda, const qn_curvature *curvature) {
    qn_curvature sent = *curvature;
    sent.order = qn_cuda_sent(cuda, curvature->order, curvature->width, sizeof *sent.order);
    sent.diagonal = qn_cuda_sent(cuda, curvature->diagonal, curvature->width, sizeof *sent.diagonal);
    return sent;
}

static qn_status factor(qn_device *device, bool *factored, const qn_curvature *curvature, const float *products,
                        const qn_damping *damping, qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t n = curvature->width;
    qn_factor_job job = {qn_cuda_sent_curvature(cuda, curvature), .products = products};
    job.damping.scales = qn_cuda_sent(cuda, damping->scales, n, sizeof(float));
    job.damping.common = qn_cuda_sent(cuda, damping->common, n, sizeof(float));
    job.damping.sink = qn_cuda_sent(cuda, damping->sink, n, sizeof(float));
    job.fault = qn_cuda_zeros(cuda, 1, sizeof *job.fault);
    QN_LAUNCH_JOB(cuda, arrange, n * n, job);
    qn_cuda_factor(cuda, curvature->factor, n, job.fault);
    job.pivots = diagonal_of(cuda, curvature->factor, n);
    QN_LAUNCH_JOB(cuda, finish_factor, n * n, job);
    int fault = 1;
    qn_cuda_fetch(cuda, &fault, job.fault, sizeof fault);
    qn_status rc = qn_cuda_finish(cuda, err);
    *factored = !rc && !fault;
    return rc;
}

static void add_solution(qn_device *device, float *y, const float *b, float gain, size_t rows,
                         const qn_curvature *curvature) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t n = curvature->width, height = qn_max(1, qn_min(rows, cuda->scratch_bytes / 2 / (n * sizeof(float))));
    qn_curvature sent = qn_cuda_sent_curvature(cuda, curvature);
    float *x = qn_cuda_scratch(cuda, height * n, sizeof *x);
    for (size_t first = 0; first < rows; first += height) {
        qn_solution_job job = {x, y + first * n, b + first * n, sent, gain, qn_min(height, rows - first)};
        QN_LAUNCH_JOB(cuda, order_columns, job.rows * n, job);
        qn_cuda_solve(cuda, x, job.rows, n, (qn_operand){sent.factor, n, false, 0}, QN_ON_RIGHT_WITH_ONES);
        QN_LAUNCH_JOB(cuda, divide_by_pivots, job.rows * n, job);
        qn_cuda_solve(cuda, x, job.rows, n, (qn_operand){sent.factor, n, true, 0}, QN_ON_RIGHT_WITH_ONES);
        QN_LAUNCH_JOB(cuda, add_ordered, job.rows * n, job);
    }
}

void qn_cuda_fill_hessians(qn_device *device) {
    device->add_products = add_products;
    device->download_diagonal = download_diagonal;
    device->factor = factor;
    device->add_solution = add_solution;
}
