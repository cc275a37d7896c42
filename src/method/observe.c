#include "method/observe.h"

#include <float.h>
#include <math.h>

bool qn_observation_alloc(qn_observation *observation, size_t count) {
    float *bounds = qn_calloc(qn_mul(count, 2), sizeof *bounds);
    if (bounds) *observation = (qn_observation){{bounds, bounds + count}, count};
    return bounds != NULL;
}

void qn_observation_free(qn_observation *observation) {
    free(observation->ranges.low);
    *observation = (qn_observation){0};
}

float qn_observation_largest(const qn_observation *observation) {
    float largest = 0;
    for (size_t u = 0; u < observation->count; u++)
        largest = fmaxf(largest, fmaxf(-observation->ranges.low[u], observation->ranges.high[u]));
    return largest;
}

static void scale_unit(qn_observation *to, const qn_observation *from, size_t u, float factor, qn_dtype dtype) {
    to->ranges.low[u] = qn_dtype_round(from->ranges.low[u] * factor, dtype);
    to->ranges.high[u] = qn_dtype_round(from->ranges.high[u] * factor, dtype);
}

typedef struct {
    qn_matrix *matrix;
    qn_coding coding;
    qn_error_measure measure;
    qn_observation start, trial, *best;
    double *errors;
    float *least, *largest, *importance;
} shrinking;

static qn_status measure_trial(shrinking *s, qn_error *err) {
    qn_matrix *m = s->matrix;
    qn_status rc = QUERN_OK;
    for (size_t row = 0; !rc && row < m->rows; row += m->band) {
        size_t at = qn_coding_first_unit(&s->coding, m->cols, row);
        const float *band;
        qn_error_measure measure = s->measure;
        if (measure.largest) measure.largest += at;
        if (!(rc = qn_matrix_band(&band, m, row, err)))
            rc = m->device->add_range_errors(m->device, s->errors + at, band, qn_matrix_height(m, row), m->cols,
                                             &s->coding, qn_ranges_from(s->trial.ranges, at), &measure, err);
    }
    return rc;
}

static qn_status try_factor(shrinking *s, double factor, qn_dtype sum_dtype, bool *improved, qn_error *err) {
    for (size_t u = 0; u < s->start.count; u++) {
        scale_unit(&s->trial, &s->start, u, (float)factor, s->coding.dtype);
        s->errors[u] = 0;
    }
    qn_status rc = measure_trial(s, err);
    for (size_t u = 0; !rc && u < s->start.count; u++) {
        float error = qn_dtype_round((float)s->errors[u], sum_dtype);
        if (!(error < s->least[u])) continue;
        s->least[u] = error;
        scale_unit(s->best, &s->trial, u, 1, QN_F32);
        *improved = true;
    }
    return rc;
}

/* The next factor of the observer's grid, in falling order, or zero after the last. The exponential grid has the powers
 * of two within reach, and the last factor of the linear one. */
static double next_factor(const qn_observer *observer, size_t step, double previous) {
    size_t steps = (size_t)(observer->maxshrink * observer->grid);
    if (!steps || (!observer->exponential && step == steps)) return 0;
    if (!observer->exponential || !step) return 1 - (double)step / observer->grid;
    double last = 1 - (double)(steps - 1) / observer->grid, power = exp2(ceil(log2(previous)) - 1);
    if (power < 1 - observer->maxshrink || -log2(power) >= (double)steps) power = 0;
    return last < previous ? fmax(last, power) : power;
}

static qn_status search_grid(shrinking *s, const qn_observer *observer, qn_error *err) {
    enum { SHORT_UNIT = 512 }; /* beyond this, imatrix errors stay in float32 */
    bool imatrix = observer->kind == QN_OBSERVE_IMATRIX;
    size_t unit_size = qn_min(s->coding.unit_rows, s->matrix->rows) * s->coding.unit, stale = 0;
    s->measure.dtype = imatrix && unit_size > SHORT_UNIT ? QN_F32 : s->coding.dtype;
    s->measure.norm = qn_dtype_round((float)observer->norm, s->measure.dtype);
    double factor = 1;
    for (size_t step = 0; (factor = next_factor(observer, step, factor)) > 0; step++) {
        bool improved = false;
        qn_status rc = try_factor(s, factor, s->measure.dtype, &improved, err);
        stale = improved ? 0 : stale + 1;
        if (rc || (stale && stale >= observer->patience && (!imatrix || observer->patience))) return rc;
    }
    return QUERN_OK;
}

static void weigh_columns(shrinking *s, const float *mean_square) {
    size_t cols = s->matrix->cols;
    double sum = 0;
    for (size_t j = 0; j < cols; j++) sum += mean_square[j];
    if (sum == 0) return;
    for (size_t j = 0; j < cols; j++) s->importance[j] = mean_square[j] / ((float)(sum / (double)cols) + FLT_MIN);
    s->measure.importance = s->importance;
}

static qn_status shrink(qn_observation *best, qn_matrix *matrix, const qn_coding *coding, const qn_observer *observer,
                        const float *mean_square, qn_error *err) {
    size_t count = best->count;
    shrinking s = {.matrix = matrix,
                   .coding = *coding,
                   .best = best,
                   .errors = qn_calloc(count, sizeof(double)),
                   .least = qn_calloc(2 * count + matrix->cols, sizeof(float))};
    bool allocated =
        s.errors && s.least && qn_observation_alloc(&s.start, count) && qn_observation_alloc(&s.trial, count);
    qn_status rc = allocated ? QUERN_OK : qn_fail_memory(err);
    if (!rc) {
        s.largest = s.least + count;
        s.importance = s.largest + count;
        for (size_t u = 0; u < count; u++) {
            s.least[u] = INFINITY;
            s.largest[u] = fmaxf(-best->ranges.low[u], best->ranges.high[u]);
            scale_unit(&s.start, best, u, (float)observer->expand, coding->dtype);
            scale_unit(best, &s.start, u, 1, QN_F32);
        }
        if (coding->scale_type == QN_SCALE_E4M3) s.coding.scale_type = QN_SCALE_REAL; /* the global scale comes later */
        s.coding.global_scale = 1;
        if (observer->magnitude_normalization) s.measure.largest = s.largest;
        if (observer->kind == QN_OBSERVE_IMATRIX && mean_square && coding->unit_rows == 1)
            weigh_columns(&s, mean_square);
        rc = search_grid(&s, observer, err);
    }
    qn_observation_free(&s.start);
    qn_observation_free(&s.trial);
    free(s.errors);
    free(s.least);
    return rc;
}

qn_status qn_observe(qn_observation *out, qn_matrix *matrix, const qn_coding *coding, const qn_observer *observer,
                     const float *mean_square, qn_error *err) {
    qn_device *device = matrix->device;
    size_t count = qn_ceil_div(matrix->rows, coding->unit_rows) * qn_coding_units(coding, matrix->cols);
    /* Only an average over samples needs the two ends of a symmetric range apart. */
    bool sizes_only = coding->symmetric && (matrix->module || observer->memory != QN_KEEP_AVERAGE);
    qn_status rc = qn_observation_alloc(out, count) ? QUERN_OK : qn_fail_memory(err);
    for (size_t row = 0; !rc && row < matrix->rows; row += matrix->band) {
        const float *band;
        if (!(rc = qn_matrix_band(&band, matrix, row, err)))
            rc = device->widen_ranges(device,
                                      qn_ranges_from(out->ranges, qn_coding_first_unit(coding, matrix->cols, row)),
                                      band, qn_matrix_height(matrix, row), matrix->cols, coding, sizes_only, err);
    }
    for (size_t u = 0; !rc && u < count; u++) scale_unit(out, out, u, 1, coding->dtype);
    return rc || observer->kind == QN_OBSERVE_MINMAX ? rc : shrink(out, matrix, coding, observer, mean_square, err);
}
