/* Rescaling weight matrices, and what that does to their rounding. */
#include "compute/cpu/cpu.h"

enum { BAND = 2 * QN_MAX_LANES };

static void scale_columns(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * rows * cols * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *cols))
    for (size_t r = 0; r < rows; r++) cpu->kernels->multiply(w + r * cols, factors, cols);
}

static void scale_rows(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    QN_TALLY(device->tallies, QN_TALLY_ELEMENTWISE, 2 * rows * cols * sizeof(float));
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *cols))
    for (size_t r = 0; r < rows; r++) cpu->kernels->scale(w + r * cols, w + r * cols, factors[r], cols);
}

static qn_status add_rounding_errors(qn_device *device, double *errors, const float *w, size_t rows, size_t cols,
                                     const qn_coding *coding, const qn_candidates *candidates, qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_SEARCHES, rows * cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, QN_MAX_LANES * coding->unit)) return qn_cpu_status(cpu, err);
    /* Sums are kept by band, so that their order does not depend on the threads. Padding parts their cache lines. */
    size_t bands = qn_ceil_div(rows, BAND), stride = candidates->count + 8;
    double *by_band = qn_calloc(qn_mul(bands, stride), sizeof *by_band);
    if (!by_band) return qn_fail_memory(err);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, rows *cols * candidates->count))
    for (size_t row = 0; row < rows; row += BAND)
        cpu->kernels->add_rounding_errors(by_band + row / BAND * stride, w + row * cols, qn_min(BAND, rows - row), cols,
                                          coding, candidates, qn_cpu_scratch(cpu, omp_get_thread_num()));
    for (size_t band = 0; band < bands; band++)
        for (size_t c = 0; c < candidates->count; c++) errors[c] += by_band[band * stride + c];
    free(by_band);
    return QUERN_OK;
}

void qn_cpu_fill_weights(qn_device *device) {
    device->scale_columns = scale_columns;
    device->scale_rows = scale_rows;
    device->add_rounding_errors = add_rounding_errors;
}
