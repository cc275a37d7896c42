/* Rounding with error feedback, each row in a lane. Nothing is fused, so that every level stores the same codes. */
#ifndef QN_COMPUTE_CPU_VECTOR_FEEDBACK_H
#define QN_COMPUTE_CPU_VECTOR_FEEDBACK_H

#include "compute/cpu/vector/searches.h"

/* The nearest value of a grid, in steps. */
INLINE vfloat nearest_steps(vfloat position, vfloat zero, const qn_number *number, qn_type type) {
    if (type == QN_TYPE_INT) return v_rint(v_clamp(position, number->lowest - zero, number->highest - zero));
    vfloat size = v_nearest_size(v_min(v_abs(position), v_all(number->highest)), number);
    return (vfloat)((vbits)size | ((vbits)position & SIGN_BIT));
}

INLINE vfloat run_column(const qn_run *run, const float *array, size_t j, size_t row) {
    return v_load(array + j * run->rows + row, LANES);
}

static void round_run(const qn_run *run, qn_grids grids, const size_t *units, const qn_coding *coding) {
    const qn_number number = coding->number;
    for (size_t j = run->length; j--;) {
        const float *feed = run->factor + j * run->factor_stride;
        for (size_t row = 0; row < run->rows; row += LANES) {
            vfloat aim = run_column(run, run->aims, j, row);
            for (size_t i = run->length - 1; i > j; i--) aim += feed[i] * run_column(run, run->errors, i, row);
            vfloat step = run_column(run, grids.scales, units[j], row) / coding->global_scale;
            vfloat zero = run_column(run, grids.zeros, units[j], row);
            vfloat value = nearest_steps(aim / step, zero, &number, number.type) * step;
            v_store(run->costs + row, v_load(run->costs + row, LANES) + (aim - value) * (aim - value) * feed[j], LANES);
            v_store(run->errors + j * run->rows + row, run_column(run, run->errors, j, row) - value, LANES);
            v_store(run->aims + j * run->rows + row, value, LANES);
        }
    }
}

/* Of the values that the run would take if it were not rounded. */
INLINE vrange unrounded_range(const qn_run *run, size_t row, float *errors) {
    vrange range = {v_all(0), v_all(0)};
    for (size_t j = run->length; j--;) {
        const float *feed = run->factor + j * run->factor_stride;
        vfloat aim = run_column(run, run->aims, j, row);
        for (size_t i = run->length - 1; i > j; i--) aim += feed[i] * tile_column(errors, i);
        v_store(errors + j * LANES, run_column(run, run->errors, j, row) - aim, LANES);
        range = v_widen(range, aim);
    }
    return range;
}

INLINE void try_run(trial trials[TRIALS], const qn_run *run, size_t row, const qn_number *number, qn_type type,
                    float *errors) {
    for (size_t j = run->length; j--;) {
        const float *feed = run->factor + j * run->factor_stride;
        vfloat aims[TRIALS], target = run_column(run, run->errors, j, row);
        FOR_TRIALS(t) aims[t] = run_column(run, run->aims, j, row);
        for (size_t i = run->length - 1; i > j; i--)
            FOR_TRIALS(t) aims[t] += feed[i] * tile_column(errors, i * TRIALS + t);
        FOR_TRIALS(t) {
            vfloat value =
                nearest_steps(aims[t] * trials[t].inverse, trials[t].grid.zero, number, type) * trials[t].step;
            trials[t].squared += (aims[t] - value) * (aims[t] - value) * feed[j];
            v_store(errors + (j * TRIALS + t) * LANES, target - value, LANES);
        }
    }
}

/* A last pass that is short of ranges repeats one, which cannot win again. */
static void fit_run(qn_grids out, const qn_run *run, const qn_coding *coding, const qn_stretches *stretches,
                    float *errors) {
    _Static_assert((int)TRIALS <= (int)QN_RUN_SCRATCH / QN_MAX_LANES, "each trial has errors of its own");
    vfitting fitting = fitting_of(coding);
    const qn_number number = coding->number;
    for (size_t row = 0; row < run->rows; row += LANES) {
        vrange range = unrounded_range(run, row, errors);
        choice best = {0};
        for (size_t first = 0; first < stretches->count; first += TRIALS) {
            vrange ranges[TRIALS];
            FOR_TRIALS(t) {
                size_t i = qn_min(first + t, stretches->count - 1);
                ranges[t] = (vrange){range.low * stretches->low[i], range.high * stretches->high[i]};
            }
            trial trials[TRIALS];
            begin_trials(trials, ranges, &fitting);
            if (number.type == QN_TYPE_INT)
                try_run(trials, run, row, &number, QN_TYPE_INT, errors);
            else
                try_run(trials, run, row, &number, QN_TYPE_FLOAT, errors);
            FOR_TRIALS(t) best = cheaper_of(best, (choice){trials[t].grid, trials[t].squared, {0}}, first + t == 0);
        }
        v_store(out.scales + row, best.grid.scale, LANES);
        v_store(out.zeros + row, best.grid.zero, LANES);
    }
}

#endif
