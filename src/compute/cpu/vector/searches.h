/* The two searches over rounding error. Each lane takes one row, so a unit's range and error need no work across
 * lanes, and units of any size go at the same speed. */
#ifndef QN_COMPUTE_CPU_VECTOR_SEARCHES_H
#define QN_COMPUTE_CPU_VECTOR_SEARCHES_H

#include "compute/cpu/vector/rounding.h"

/* Copies one unit of up to LANES rows to tile[unit, LANES]. Absent rows are zeros, which have no error. */
INLINE void transpose(float *restrict tile, const float *restrict w, size_t rows, size_t cols, size_t unit) {
    if (rows < LANES) memset(tile, 0, unit * sizeof(vfloat));
    for (size_t r = 0; r < rows; r++)
        for (size_t j = 0; j < unit; j++) tile[j * LANES + r] = w[r * cols + j];
}

/* Column j of a tile, times its factor if there are any. */
INLINE vfloat tile_column(const float *tile, const float *factors, size_t j) {
    vfloat column = v_load(tile + j * LANES, LANES);
    return factors ? column * factors[j] : column;
}

typedef struct {
    vfloat low, high;
} vrange;

INLINE vrange tile_range(const float *tile, const float *factors, size_t unit) {
    vrange range = {v_all(0), v_all(0)};
    for (size_t j = 0; j < unit; j++) {
        vfloat column = tile_column(tile, factors, j);
        range = (vrange){v_min(range.low, column), v_max(range.high, column)};
    }
    return range;
}

typedef struct {
    vfloat squared, shift;
} verror;

/* `mean` may be NULL. */
INLINE verror tile_error(const float *tile, const float *factors, const float *importance, const float *mean,
                         vgrid grid, const qn_coding *coding) {
    const qn_number number = coding->number;
    vfloat lowest = number.lowest - grid.zero, highest = number.highest - grid.zero;
    vfloat step = grid.scale / coding->global_scale, inverse = 1 / step, squared = {0}, shift = {0};
    for (size_t j = 0; j < coding->unit; j++) {
        vfloat position = tile_column(tile, factors, j) * inverse;
        vfloat miss = v_nearest(v_clamp(position, lowest, highest), &number) - position;
        squared += miss * miss * importance[j];
        if (mean) shift += miss * mean[j];
    }
    return (verror){squared * (step * step), shift * step};
}

static void add_rounding_errors(double *errors, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                                const qn_candidates *candidates, float *tile) {
    vfitting fitting = fitting_of(coding);
    for (size_t row = 0; row < rows; row += LANES) {
        for (size_t first = 0; first < cols; first += coding->unit) {
            transpose(tile, w + row * cols + first, qn_min(LANES, rows - row), cols, coding->unit);
            for (size_t c = 0; c < candidates->count; c++) {
                const float *factors = candidates->factors + c * cols + first;
                vrange range = tile_range(tile, factors, coding->unit);
                vgrid grid = v_fit(range.low, range.high, &fitting);
                const float *importance = candidates->importance + c * cols + first;
                errors[c] += v_sum(tile_error(tile, factors, importance, NULL, grid, coding).squared);
            }
        }
    }
}

/* The unit starts at `column`. Its share is added to `shift`. */
INLINE vgrid best_grid(const float *tile, size_t column, vfloat *shift, const qn_scale_search *search,
                       const qn_coding *coding) {
    vfitting fitting = fitting_of(coding);
    vrange range = tile_range(tile, NULL, coding->unit);
    vgrid best = {v_all(0), v_all(0)};
    vfloat least = {0}, before = *shift;
    for (size_t step = 0; step < search->steps; step++) {
        vgrid grid = v_fit(range.low * search->stretches[step], range.high * search->stretches[step], &fitting);
        verror error = tile_error(tile, NULL, search->importance + column, search->mean + column, grid, coding);
        vfloat after = before + error.shift, cost = error.squared + after * after * search->shift_weight;
        vint better = step ? cost < least : ~(vint){0};
        least = v_choose(better, cost, least);
        *shift = v_choose(better, after, *shift);
        best = (vgrid){v_choose(better, grid.scale, best.scale), v_choose(better, grid.zero, best.zero)};
    }
    return best;
}

static void fit_searched(qn_grids out, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                         const qn_scale_search *search, float *tile) {
    size_t unit = coding->unit, units = cols / unit;
    for (size_t row = 0; row < rows; row += LANES) {
        size_t lanes = qn_min(LANES, rows - row);
        vfloat shift = {0};
        for (size_t u = 0; u < units; u++) {
            transpose(tile, w + row * cols + u * unit, lanes, cols, unit);
            vgrid best = best_grid(tile, u * unit, &shift, search, coding);
            for (size_t r = 0; r < lanes; r++) {
                out.scales[(row + r) * units + u] = best.scale[r];
                out.zeros[(row + r) * units + u] = best.zero[r];
            }
        }
    }
}

#endif
