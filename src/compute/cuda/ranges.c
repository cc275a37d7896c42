/* The ranges of units, and what rounding within them does: for observers, and to simulate quantized activations. */
#include "compute/cuda/backend.h"

static size_t unit_count(const qn_coding *coding, size_t rows, size_t cols) {
    return qn_ceil_div(rows, coding->unit_rows) * qn_coding_units(coding, cols);
}

qn_grids qn_cuda_new_grids(qn_cuda *cuda, size_t count) {
    float *scales = qn_cuda_scratch(cuda, count, sizeof(float));
    return (qn_grids){scales, qn_cuda_scratch(cuda, count, sizeof(float))};
}

static qn_ranges new_ranges(qn_cuda *cuda, size_t count) {
    qn_grids room = qn_cuda_new_grids(cuda, count);
    return (qn_ranges){room.scales, room.zeros};
}

qn_ranges qn_cuda_find_ranges(qn_cuda *cuda, const float *x, size_t rows, size_t cols, const qn_coding *coding,
                              bool sizes_only) {
    size_t units = qn_coding_units(coding, cols), team = qn_team_for(qn_min(coding->unit, cols), QN_PER_THREAD);
    qn_ranges by_row = new_ranges(cuda, rows * units);
    QN_LAUNCH(cuda, row_ranges, rows * units * team, by_row, x, rows, cols, coding->unit, team, sizes_only);
    if (coding->unit_rows == 1) return by_row;
    size_t count = unit_count(coding, rows, cols);
    qn_ranges merged = new_ranges(cuda, count);
    team = qn_team_for(qn_min(coding->unit_rows, rows), QN_PER_THREAD);
    QN_LAUNCH(cuda, merge_ranges, count * team, merged, by_row, rows, units, coding->unit_rows, team);
    return merged;
}

/* The grids take the place of the ranges. */
void qn_cuda_fit(qn_cuda *cuda, qn_gridded *m, qn_ranges given) {
    size_t count = unit_count(&m->coding, m->rows, m->cols);
    qn_ranges ranges;
    if (given.low) {
        ranges.low = qn_cuda_sent(cuda, given.low, count, sizeof(float));
        ranges.high = qn_cuda_sent(cuda, given.high, count, sizeof(float));
    } else {
        ranges = qn_cuda_find_ranges(cuda, m->x, m->rows, m->cols, &m->coding, m->coding.symmetric);
    }
    m->grids = (qn_grids){ranges.low, ranges.high};
    QN_LAUNCH(cuda, fit_grids, count, m->grids, ranges, m->coding, count);
}

static qn_status widen_ranges(qn_device *device, qn_ranges ranges, const float *x, size_t rows, size_t cols,
                              const qn_coding *coding, bool sizes_only, qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t count = unit_count(coding, rows, cols);
    qn_ranges found = qn_cuda_find_ranges(cuda, x, rows, cols, coding, sizes_only);
    float *low = qn_cuda_fetched(cuda, found.low, count, sizeof(float), err);
    float *high = qn_cuda_fetched(cuda, found.high, count, sizeof(float), err);
    for (size_t u = 0; low && high && u < count; u++) {
        ranges.low[u] = low[u] < ranges.low[u] ? low[u] : ranges.low[u];
        ranges.high[u] = high[u] > ranges.high[u] ? high[u] : ranges.high[u];
    }
    free(low);
    free(high);
    return cuda->failure.status;
}

/* The host's table, since the GPU's powers differ in their last place. */
static const QN_DEV float *sent_powers(qn_cuda *cuda, qn_dtype dtype, const qn_error_measure *measure) {
    if (dtype == QN_F32) return NULL;
    const float *powers = qn_powers_for(&cuda->powers, dtype, measure);
    if (!powers) qn_cuda_fail_host_memory(cuda);
    return qn_cuda_sent(cuda, powers, QN_HALF_SIZES, sizeof *powers);
}

static qn_status add_range_errors(qn_device *device, double *errors, const float *x, size_t rows, size_t cols,
                                  const qn_coding *coding, qn_ranges ranges, const qn_error_measure *measure,
                                  qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t units = qn_coding_units(coding, cols);
    qn_range_errors_job job = {.matrix = {x, {0}, *coding, rows, cols},
                               .measure = *measure,
                               .team = qn_team_for(qn_min(coding->unit, cols), QN_PER_THREAD)};
    qn_cuda_fit(cuda, &job.matrix, ranges);
    job.measure.importance = qn_cuda_sent(cuda, measure->importance, cols, sizeof(float));
    job.measure.largest = qn_cuda_sent(cuda, measure->largest, unit_count(coding, rows, cols), sizeof(float));
    job.powers = sent_powers(cuda, coding->dtype, measure);
    job.errors = qn_cuda_scratch(cuda, rows * units, sizeof *job.errors);
    QN_LAUNCH_JOB(cuda, range_errors, rows * units * job.team, job);
    return qn_cuda_add_rows(cuda, errors, job.errors, rows, units, coding->unit_rows, err);
}

static void simulate_rows(qn_device *device, float *y, qn_gridded m, const qn_grids *fixed) {
    qn_cuda *cuda = qn_cuda_begin(device);
    if (fixed) {
        size_t units = qn_coding_units(&m.coding, m.cols);
        m.coding.unit_rows = QN_ALL_ROWS;
        m.grids.scales = qn_cuda_sent(cuda, fixed->scales, units, sizeof(float));
        m.grids.zeros = qn_cuda_sent(cuda, fixed->zeros, units, sizeof(float));
    } else {
        qn_cuda_fit(cuda, &m, (qn_ranges){0});
    }
    QN_LAUNCH(cuda, simulate, m.rows * m.cols, y, m);
}

static void simulate(qn_device *device, float *y, const float *x, qn_batch batch, size_t cols, const qn_coding *coding,
                     const qn_grids *fixed) {
    const size_t as_one[] = {0, qn_batch_tokens(batch)};
    if (fixed || coding->unit_rows == 1) batch = (qn_batch){as_one, 1};
    for (size_t s = 0; s < batch.count; s++) {
        size_t at = (batch.starts[s] - batch.starts[0]) * cols, rows = batch.starts[s + 1] - batch.starts[s];
        simulate_rows(device, y + at, (qn_gridded){x + at, {0}, *coding, rows, cols}, fixed);
    }
}

void qn_cuda_fill_ranges(qn_device *device) {
    device->widen_ranges = widen_ranges;
    device->add_range_errors = add_range_errors;
    device->simulate = simulate;
}
