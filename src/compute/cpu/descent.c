/* GPTQ rounds each run knowing only the errors of those before it. Descent rounds it again knowing all the others', and
 * each row keeps the better result. With the rest pulling on the run by g, and its square of A being R' R, errors e
 * cost |R e + R'^-1 g|^2 and a constant. That is GPTQ's problem for one run. */
#include <string.h>

#include "compute/cpu/blas.h"
#include "compute/cpu/feedback.h"

typedef struct {
    const qn_turned_band *t;
    size_t first;
    qn_run run;
    float *square; /* the run's factor */
    float *pull;   /* [length, rows] */
    float *old_costs;
    qn_grids grids;
} attempt;

size_t qn_descent_scratch(size_t rows) { return QN_LONGEST_RUN * (QN_LONGEST_RUN + 3 * rows) + 4 * rows; }

static attempt attempt_at(const qn_turned_band *t, size_t first, float *scratch) {
    size_t length = t->run_length, size = length * t->rows;
    float *arrays = scratch + 4 * t->rows, *square = arrays + 3 * size;
    return (attempt){.t = t,
                     .first = first,
                     .run = {length, t->rows, square, length, arrays, arrays + size, scratch},
                     .square = square,
                     .pull = arrays + 2 * size,
                     .old_costs = scratch + t->rows,
                     .grids = {scratch + 2 * t->rows, scratch + 3 * t->rows}};
}

static bool factor_square(const attempt *a) {
    const qn_curvature *c = a->t->curvature;
    size_t n = a->run.length;
    const float *corner = c->factor + a->first * c->width + a->first;
    memset(a->square, 0, n * n * sizeof *a->square);
    for (size_t j = 0; j < n; j++) {
        a->square[j * n + j] = c->diagonal[c->order[a->first + j]];
        for (size_t i = j + 1; i < n; i++) a->square[j * n + i] = corner[i * c->width + j];
    }
    return qn_lapack_factor(a->square, n, n);
}

/* Leaves R'^-1 g. */
static void find_pull(const attempt *a) {
    const qn_turned_band *t = a->t;
    size_t width = t->curvature->width, n = a->run.length, end = a->first + n;
    const float *below = t->curvature->factor;
    memset(a->pull, 0, n * t->rows * sizeof *a->pull);
    if (a->first)
        qn_blas_times(a->pull, t->rows, (qn_strided){below + a->first * width, width}, (qn_strided){t->errors, t->rows},
                      n, t->rows, a->first, true);
    if (end < width)
        qn_blas_add_transposed_times(a->pull, t->rows, (qn_strided){below + end * width + a->first, width},
                                     (qn_strided){t->errors + end * t->rows, t->rows}, n, t->rows, width - end, 1);
    qn_blas_solve_left(a->pull, t->rows, (qn_strided){a->square, n}, n, t->rows);
}

static void pose_run(const attempt *a) {
    const qn_kernels *kernels = a->t->band->kernels;
    size_t n = a->run.length, rows = a->run.rows;
    const float *values = a->t->aims + a->first * rows, *errors = a->t->errors + a->first * rows;
    for (size_t j = 0; j < n; j++) {
        float inverse = 1 / a->square[j * n + j];
#pragma omp simd
        for (size_t i = j * rows; i < (j + 1) * rows; i++) {
            a->run.errors[i] = values[i] + errors[i];
            a->run.aims[i] = a->run.errors[i] + a->pull[i] * inverse;
        }
    }
    qn_blas_times(a->pull, rows, (qn_strided){a->square, n}, (qn_strided){errors, rows}, n, rows, n, true);
    for (size_t r = 0; r < rows; r++) a->run.costs[r] = a->old_costs[r] = 0;
    for (size_t j = 0; j < n; j++) {
        float *row = a->square + j * n, pivot = row[j];
        kernels->scale(row, row, 1 / pivot, n);
        row[j] = pivot * pivot;
#pragma omp simd
        for (size_t r = 0; r < rows; r++) a->old_costs[r] += a->pull[j * rows + r] * a->pull[j * rows + r];
    }
}

static void keep_where_better(const attempt *a, float *kept, const float *tried, size_t count) {
    size_t rows = a->run.rows;
    for (size_t j = 0; j < count; j++, kept += rows, tried += rows)
#pragma omp simd
        for (size_t r = 0; r < rows; r++) kept[r] = a->run.costs[r] < a->old_costs[r] ? tried[r] : kept[r];
}

void qn_descend(const qn_turned_band *t, float *scratch) {
    for (size_t runs = t->curvature->width / t->run_length; runs--;) {
        attempt a = attempt_at(t, runs * t->run_length, scratch);
        if (!factor_square(&a)) continue;
        find_pull(&a);
        pose_run(&a);
        qn_turned_round_unit(t, &a.run, a.grids);
        keep_where_better(&a, t->aims + a.first * t->rows, a.run.aims, a.run.length);
        keep_where_better(&a, t->errors + a.first * t->rows, a.run.errors, a.run.length);
        keep_where_better(&a, qn_turned_grids(t, a.first).scales, a.grids.scales, 1);
        keep_where_better(&a, qn_turned_grids(t, a.first).zeros, a.grids.zeros, 1);
        for (size_t r = 0; r < t->rows; r++)
            if (a.run.costs[r] < a.old_costs[r]) t->costs[r] += a.run.costs[r] - a.old_costs[r];
    }
}
