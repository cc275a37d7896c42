/* The two searches over rounding error. They round the weights' sizes, which need clipping at one end only, and try
 * several grids in each pass over a tile, which share its loads and signs and hide each other's latency. */
#ifndef QN_COMPUTE_CPU_VECTOR_SEARCHES_H
#define QN_COMPUTE_CPU_VECTOR_SEARCHES_H

#include "compute/cpu/vector/numbers.h"
#include "compute/cpu/vector/tiles.h"

enum { TRIALS = 4 };
#define FOR_TRIALS(t) _Pragma("GCC unroll 4") for (size_t(t) = 0; (t) < TRIALS; (t)++)

/* A constant wherever it is passed, so that each kind has loops of its own. Floats are always symmetric. */
typedef enum { FLOATS, SYMMETRIC_INTEGERS, SHIFTED_INTEGERS } grid_kind;

typedef struct {
    vgrid grid;
    vfloat step, inverse;
    vfloat squared, shift; /* the errors so far, in steps */
} trial;

typedef struct {
    vfloat low, high;
} vrange;

INLINE vrange v_widen(vrange range, vfloat x) { return (vrange){v_min(range.low, x), v_max(range.high, x)}; }

/* Kept out of line, because v_fit is long and a copy for each trial and kind crowds the instruction cache. */
static __attribute__((noinline)) void begin_trials(trial *restrict trials, const vrange *ranges,
                                                   const vfitting *fitting) {
    float global_scale = fitting->coding.global_scale;
#pragma GCC unroll 1
    for (size_t t = 0; t < TRIALS; t++) {
        vgrid grid = v_fit(ranges[t].low, ranges[t].high, fitting);
        vfloat step = global_scale == 1 ? grid.scale : grid.scale / global_scale;
        trials[t] = (trial){grid, step, 1 / step, v_all(0), v_all(0)};
    }
}

/* By how many steps a size exceeds the nearest one on the grid, on the side of zero where `weight` is. */
INLINE vfloat excess_of(vfloat size, vfloat weight, const trial *t, const qn_number *number, grid_kind kind) {
    vfloat position = size * t->inverse;
    if (kind == FLOATS) return position - v_nearest_size(v_min(position, v_all(number->highest)), number);
    vfloat zero = kind == SHIFTED_INTEGERS ? t->grid.zero : v_all(0);
    return v_beyond_integer(position, v_choose(weight < 0, zero - number->lowest, number->highest - zero));
}

/* Sets the errors of the rescalings that begin at `starts` in the candidates' lists. */
INLINE void try_rescalings(float errors[TRIALS], const float *tile, const size_t starts[TRIALS],
                           const qn_candidates *candidates, const vfitting *fitting, grid_kind kind) {
    const float *factors = candidates->factors, *importance = candidates->importance;
    const qn_number number = fitting->coding.number;
    vrange ranges[TRIALS];
    FOR_TRIALS(t) ranges[t] = (vrange){v_all(0), v_all(0)};
    for (size_t j = 0; j < fitting->coding.unit; j++) {
        vfloat column = tile_column(tile, j);
        FOR_TRIALS(t) {
            if (kind == SHIFTED_INTEGERS)
                ranges[t] = v_widen(ranges[t], column * factors[starts[t] + j]);
            else
                ranges[t].high = v_max(ranges[t].high, v_abs(column) * factors[starts[t] + j]);
        }
    }
    trial trials[TRIALS];
    begin_trials(trials, ranges, fitting);
    for (size_t j = 0; j < fitting->coding.unit; j++) {
        vfloat column = tile_column(tile, j);
        FOR_TRIALS(t) {
            vfloat excess = excess_of(v_abs(column) * factors[starts[t] + j], column, trials + t, &number, kind);
            trials[t].squared = v_fma(excess * importance[starts[t] + j], excess, trials[t].squared);
        }
    }
    FOR_TRIALS(t) errors[t] = v_sum(trials[t].squared * (trials[t].step * trials[t].step));
}

/* The unit starts at `column`. A last pass that is short of candidates repeats one. */
static void add_tile_errors(double *errors, const float *tile, size_t column, size_t cols,
                            const qn_candidates *candidates, const vfitting *fitting) {
    for (size_t first = 0; first < candidates->count; first += TRIALS) {
        size_t count = qn_min(TRIALS, candidates->count - first), starts[TRIALS];
        FOR_TRIALS(t) starts[t] = (first + qn_min(t, count - 1)) * cols + column;
        float found[TRIALS];
        if (fitting->coding.number.type != QN_TYPE_INT)
            try_rescalings(found, tile, starts, candidates, fitting, FLOATS);
        else if (fitting->coding.symmetric)
            try_rescalings(found, tile, starts, candidates, fitting, SYMMETRIC_INTEGERS);
        else
            try_rescalings(found, tile, starts, candidates, fitting, SHIFTED_INTEGERS);
        for (size_t t = 0; t < count; t++) errors[first + t] += found[t];
    }
}

static void add_rounding_errors(double *errors, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                                const qn_candidates *candidates, float *tile) {
    vfitting fitting = fitting_of(coding);
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t column = 0; column < cols; column += coding->unit) {
            transpose(tile, w + row * cols + column, qn_min(LANES, rows - row), cols, coding->unit);
            add_tile_errors(errors, tile, column, cols, candidates, &fitting);
        }
    }
}

/* The sums decide which scales are stored, so they fuse nothing and are the same at every level. */
INLINE void try_grids(trial trials[TRIALS], const float *tile, const float *importance, const float *mean,
                      const qn_coding *coding, grid_kind kind) {
    const qn_number number = coding->number;
    for (size_t j = 0; j < coding->unit; j++) {
        vfloat column = tile_column(tile, j);
        vfloat signed_mean = (vfloat)((vbits)v_all(mean[j]) ^ ((vbits)column & SIGN_BIT));
        FOR_TRIALS(t) {
            vfloat excess = excess_of(v_abs(column), column, trials + t, &number, kind);
            trials[t].squared += excess * excess * importance[j];
            trials[t].shift -= excess * signed_mean;
        }
    }
}

typedef struct {
    vgrid grid;
    vfloat cost, shift;
} choice;

INLINE choice cheaper_of(choice best, choice next, bool is_first) {
    vint better = is_first ? ~(vint){0} : next.cost < best.cost;
    return (choice){
        {v_choose(better, next.grid.scale, best.grid.scale), v_choose(better, next.grid.zero, best.grid.zero)},
        v_choose(better, next.cost, best.cost),
        v_choose(better, next.shift, best.shift)};
}

/* `before` is the shift of the row's earlier units. */
INLINE choice better_of(choice best, const trial *t, vfloat before, float shift_weight, bool is_first) {
    vfloat shift = before + t->shift * t->step, cost = t->squared * (t->step * t->step) + shift * shift * shift_weight;
    return cheaper_of(best, (choice){t->grid, cost, shift}, is_first);
}

/* The unit starts at `column`. A last pass that is short of stretches repeats one, which cannot win again. */
INLINE choice best_grid(const float *tile, size_t column, vfloat before, const qn_scale_search *search,
                        const vfitting *fitting) {
    const qn_coding *coding = &fitting->coding;
    const float *importance = search->importance + column, *mean = search->mean + column;
    vrange range = {v_all(0), v_all(0)};
    for (size_t j = 0; j < coding->unit; j++) range = v_widen(range, tile_column(tile, j));
    choice best = {0};
    for (size_t first = 0; first < search->steps; first += TRIALS) {
        vrange ranges[TRIALS];
        FOR_TRIALS(t) {
            float stretch = search->stretches[qn_min(first + t, search->steps - 1)];
            ranges[t] = (vrange){range.low * stretch, range.high * stretch};
        }
        trial trials[TRIALS];
        begin_trials(trials, ranges, fitting);
        if (coding->number.type != QN_TYPE_INT)
            try_grids(trials, tile, importance, mean, coding, FLOATS);
        else if (coding->symmetric)
            try_grids(trials, tile, importance, mean, coding, SYMMETRIC_INTEGERS);
        else
            try_grids(trials, tile, importance, mean, coding, SHIFTED_INTEGERS);
        FOR_TRIALS(t) best = better_of(best, trials + t, before, search->shift_weight, first + t == 0);
    }
    return best;
}

static void fit_searched(qn_grids out, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                         const qn_scale_search *search, float *tile) {
    vfitting fitting = fitting_of(coding);
    size_t unit = coding->unit, units = cols / unit;
    for (size_t row = 0; row < rows; row += LANES) {
        size_t lanes = qn_min(LANES, rows - row);
        choice best = {0};
        for (size_t u = 0; u < units; u++) {
            transpose(tile, w + row * cols + u * unit, lanes, cols, unit);
            best = best_grid(tile, u * unit, best.shift, search, &fitting);
            for (size_t r = 0; r < lanes; r++) {
                out.scales[(row + r) * units + u] = best.grid.scale[r];
                out.zeros[(row + r) * units + u] = best.grid.zero[r];
            }
        }
    }
}

#endif
