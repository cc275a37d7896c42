/* Sums over activations, weights and logits. Parts are summed on their own and then added in order. */
#include "compute/cuda/backend.h"

static size_t parts_of(size_t rows) { return qn_ceil_div(rows, QN_PART_ROWS); }

qn_status qn_cuda_add_rows(qn_cuda *cuda, double *sums, const double *from, size_t rows, size_t cols, size_t height,
                           qn_error *err) {
    size_t count = qn_ceil_div(rows, height) * cols,
           team = qn_team_for(qn_min(rows, height), 4 * (size_t)QN_PER_THREAD);
    if (height > 1) {
        double *merged = qn_cuda_scratch(cuda, count, sizeof *merged);
        QN_LAUNCH(cuda, sum_rows, count * team, merged, from, rows, cols, height, team);
        from = merged;
    }
    double *found = qn_cuda_fetched(cuda, from, count, sizeof *found, err);
    if (!found) return err->status;
    for (size_t i = 0; i < count; i++) sums[i] += found[i];
    free(found);
    return QUERN_OK;
}

static void add_moments(qn_device *device, double *sums, const float *x, size_t tokens, size_t width) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t part_bytes = qn_mul(qn_max(width, 1), QN_MOMENTS * sizeof(float));
    size_t parts = qn_max(1, qn_min(parts_of(tokens), cuda->scratch_bytes / 2 / part_bytes));
    float *by_part = qn_cuda_scratch(cuda, parts, part_bytes);
    for (size_t first = 0; first < tokens; first += parts * QN_PART_ROWS) {
        qn_moments_job job = {sums, by_part, x + first * width, qn_min(parts * QN_PART_ROWS, tokens - first), width};
        QN_LAUNCH_JOB(cuda, part_moments, parts * width, job);
        QN_LAUNCH_JOB(cuda, merge_moments, QN_MOMENTS * width, job);
    }
}

static qn_status add_magnitudes(qn_device *device, double *sums, const float *w, size_t rows, size_t cols, size_t unit,
                                qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_ranges sizes = qn_cuda_find_ranges(cuda, w, rows, cols, &(qn_coding){.unit_rows = 1, .unit = unit}, true);
    double *by_part = qn_cuda_scratch(cuda, parts_of(rows) * cols, sizeof *by_part);
    QN_LAUNCH(cuda, magnitudes, parts_of(rows) * cols, by_part, w, sizes.high, rows, cols, unit);
    return qn_cuda_add_rows(cuda, sums, by_part, parts_of(rows), cols, QN_ALL_ROWS, err);
}

static qn_status add_rounding_errors(qn_device *device, double *errors, const float *w, size_t rows, size_t cols,
                                     const qn_coding *coding, const qn_candidates *candidates, qn_error *err) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t count = candidates->count, pieces = parts_of(rows) * (cols / coding->unit);
    size_t team = qn_team_for(coding->unit, 2 * (size_t)QN_PER_THREAD);
    qn_candidates sent = {.count = count};
    sent.factors = qn_cuda_sent(cuda, candidates->factors, count * cols, sizeof(float));
    sent.importance = qn_cuda_sent(cuda, candidates->importance, count * cols, sizeof(float));
    double *by_piece = qn_cuda_scratch(cuda, pieces * count, sizeof *by_piece);
    QN_LAUNCH(cuda, rounding_errors, pieces * count * team, by_piece, w, *coding, sent, rows, cols, team);
    return qn_cuda_add_rows(cuda, errors, by_piece, pieces, count, QN_ALL_ROWS, err);
}

static void add_logits(qn_device *device, qn_softmax_sums *sums, const qn_logit_slice *slice) {
    qn_cuda *cuda = qn_cuda_begin(device);
    qn_add_logits_job job = {sums, *slice, qn_team_for(slice->width, QN_PER_THREAD)};
    job.slice.targets = qn_cuda_sent(cuda, slice->targets, slice->tokens, sizeof *slice->targets);
    QN_LAUNCH_JOB(cuda, add_logits, slice->tokens * job.team, job);
}

void qn_cuda_fill_statistics(qn_device *device) {
    device->add_moments = add_moments;
    device->add_magnitudes = add_magnitudes;
    device->add_rounding_errors = add_rounding_errors;
    device->add_logits = add_logits;
}
