/* GPTQ's rounding and the descent after it, for one thread and a band of rows. */
#ifndef QN_COMPUTE_CPU_FEEDBACK_H
#define QN_COMPUTE_CPU_FEEDBACK_H

#include "compute/cpu/kernels.h"

typedef struct {
    const qn_kernels *kernels;
    const qn_feedback *feedback;
    const qn_coding *coding;
    size_t rows;
    qn_grids grids; /* [rows, units]: given, unless the feedback has stretches to choose from */
    float *scratch;
} qn_feedback_band;

size_t qn_feedback_scratch(const qn_coding *coding, size_t rows, size_t cols);
/* Fills values[rows, cols] with points of the grids, and returns the sum of the rows' costs. */
double qn_feedback_round(const qn_feedback_band *band, float *values, const float *w);

/* The band transposed, so that vectors run along its rows, which are padded to whole vectors. */
typedef struct {
    const qn_feedback_band *band;
    const qn_curvature *curvature;
    size_t rows, run_length;
    float *aims, *errors; /* [cols, rows], in the curvature's order, as in a qn_run */
    qn_grids grids;       /* [units, rows] */
    float *costs, *trial_errors;
} qn_turned_band;

/* The grids of the unit that the column at this position is in. */
static inline qn_grids qn_turned_grids(const qn_turned_band *t, size_t position) {
    size_t at = t->curvature->order[position] / t->band->coding->unit * t->rows;
    return (qn_grids){t->grids.scales + at, t->grids.zeros + at};
}

/* Rounds a run that is one unit, on the best of the stretches, and leaves its grids in `chosen`. */
void qn_turned_round_unit(const qn_turned_band *t, const qn_run *run, qn_grids chosen);

size_t qn_descent_scratch(size_t rows);
/* One sweep over a band that has been rounded unit by unit. No row's cost rises. */
void qn_descend(const qn_turned_band *t, float *scratch);

#endif
