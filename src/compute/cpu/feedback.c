/* With A = U' D U, the cost of a row's errors e is the sum over j of D[j] (e[j] + sum over i > j of U[j, i] e[i])^2. So
 * going from the last column to the first, each is rounded towards its weight plus what the later errors pass on. That
 * is GPTQ, without the inverse of the Hessian. */
#include "compute/cpu/feedback.h"

#include <string.h>

#include "compute/cpu/blas.h"

enum { TILE = 16 };

static size_t padded(size_t rows) { return qn_ceil_div(rows, QN_MAX_LANES) * QN_MAX_LANES; }

size_t qn_feedback_scratch(const qn_coding *coding, size_t rows, size_t cols) {
    return qn_add(qn_mul(padded(rows), 2 * (cols + qn_coding_units(coding, cols)) + 1),
                  (size_t)QN_RUN_SCRATCH * QN_LONGEST_RUN + qn_descent_scratch(padded(rows)));
}

void qn_turned_round_unit(const qn_turned_band *t, const qn_run *run, qn_grids chosen) {
    static const size_t ONE_UNIT[QN_LONGEST_RUN];
    const qn_feedback_band *band = t->band;
    band->kernels->fit_run(chosen, run, band->coding, band->feedback->stretches, t->trial_errors);
    band->kernels->round_run(run, chosen, ONE_UNIT, band->coding);
}

static void round_run(const qn_turned_band *w, size_t first, size_t end) {
    size_t width = w->curvature->width;
    qn_run run = {end - first,
                  w->rows,
                  w->curvature->factor + first * width + first,
                  width,
                  w->aims + first * w->rows,
                  w->errors + first * w->rows,
                  w->costs};
    if (w->band->feedback->stretches) {
        qn_turned_round_unit(w, &run, qn_turned_grids(w, first));
        return;
    }
    size_t units[QN_FIXED_RUN];
    for (size_t p = first; p < end; p++) units[p - first] = w->curvature->order[p] / w->band->coding->unit;
    w->band->kernels->round_run(&run, w->grids, units, w->band->coding);
}

/* Halving leaves nearly all of the work to large products. */
static void round_columns(const qn_turned_band *w, size_t first, size_t end) {
    size_t width = w->curvature->width, middle = first + qn_ceil_div(end - first, w->run_length) / 2 * w->run_length;
    if (middle == first) {
        round_run(w, first, end);
        return;
    }
    round_columns(w, middle, end);
    qn_blas_times(w->aims + first * w->rows, w->rows,
                  (qn_strided){w->curvature->factor + first * width + middle, width},
                  (qn_strided){w->errors + middle * w->rows, w->rows}, middle - first, w->rows, end - middle, true);
    round_columns(w, first, middle);
}

/* to[cols, padded rows] = from[rows, cols]', with its columns in `order` unless that is NULL. */
static void turn_in(float *to, const float *from, const size_t *order, size_t rows, size_t cols, float padding) {
    for (size_t first = 0; first < padded(rows); first += TILE)
        for (size_t p = 0; p < cols; p++)
            for (size_t r = first; r < first + TILE; r++)
                to[p * padded(rows) + r] = r < rows ? from[r * cols + (order ? order[p] : p)] : padding;
}

static void turn_out(float *to, const float *from, const size_t *order, size_t rows, size_t cols) {
    for (size_t first = 0; first < rows; first += TILE)
        for (size_t p = 0; p < cols; p++)
            for (size_t r = first; r < qn_min(first + TILE, rows); r++)
                to[r * cols + (order ? order[p] : p)] = from[p * padded(rows) + r];
}

double qn_feedback_round(const qn_feedback_band *band, float *values, const float *weights) {
    const qn_curvature *curvature = band->feedback->curvature;
    bool searches = band->feedback->stretches != NULL;
    size_t cols = curvature->width, units = qn_coding_units(band->coding, cols), rows = padded(band->rows);
    qn_turned_band w = {band, curvature, rows, searches ? band->coding->unit : QN_FIXED_RUN, .aims = band->scratch};
    w.errors = w.aims + cols * rows;
    w.grids = (qn_grids){w.errors + cols * rows, w.errors + (cols + units) * rows};
    w.costs = w.grids.zeros + units * rows;
    w.trial_errors = w.costs + rows;

    turn_in(w.aims, weights, curvature->order, band->rows, cols, 0);
    memcpy(w.errors, w.aims, cols * rows * sizeof *w.errors);
    memset(w.costs, 0, rows * sizeof *w.costs);
    if (!searches) turn_in(w.grids.scales, band->grids.scales, NULL, band->rows, units, 1);
    if (!searches) turn_in(w.grids.zeros, band->grids.zeros, NULL, band->rows, units, 0);
    round_columns(&w, 0, cols);
    for (size_t sweep = 0; searches && sweep < band->feedback->sweeps; sweep++)
        qn_descend(&w, w.trial_errors + (size_t)QN_RUN_SCRATCH * QN_LONGEST_RUN);
    if (searches) turn_out(band->grids.scales, w.grids.scales, NULL, band->rows, units);
    if (searches) turn_out(band->grids.zeros, w.grids.zeros, NULL, band->rows, units);
    turn_out(values, w.aims, curvature->order, band->rows, cols);
    double cost = 0;
    for (size_t r = 0; r < band->rows; r++) cost += w.costs[r];
    return cost;
}
