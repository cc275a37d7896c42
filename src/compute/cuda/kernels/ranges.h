/* The ranges of units, their grids, and the searches among those. */
#ifndef QN_COMPUTE_CUDA_KERNELS_RANGES_H
#define QN_COMPUTE_CUDA_KERNELS_RANGES_H

#include "compute/cuda/kernels/sums.h"

DEVICE size_t unit_at(const qn_coding *coding, size_t cols, size_t row, size_t col) {
    return qn_coding_first_unit(coding, cols, row) + col / coding->unit;
}

DEVICE qn_grid grid_at(qn_grids grids, size_t unit) {
    qn_grid grid = {grids.scales[unit], grids.zeros[unit]};
    return grid;
}

DEVICE void put_grid(qn_grids grids, size_t unit, qn_grid grid) {
    grids.scales[unit] = grid.scale;
    grids.zeros[unit] = grid.zero;
}

DEVICE float rounded_on(qn_grid grid, float value, const qn_coding *coding) {
    return qn_decode(qn_encode(value, grid, coding), grid, coding);
}

QN_KERNEL(row_ranges) {
    size_t units = qn_ceil_div(job.cols, job.unit);
    FOR_TEAMS (i, job.rows * units, job.team) {
        const float *row = job.x + i / units * job.cols;
        size_t first = i % units * job.unit;
        float low = 0, high = 0;
        FOR_LANES (j, first, qn_min(first + job.unit, job.cols), job.team) {
            low = fminf(low, row[j]);
            high = fmaxf(high, job.sizes_only ? fabsf(row[j]) : row[j]);
        }
        low = job.sizes_only ? 0 : team_lowest(low, job.team);
        high = team_highest(high, job.team);
        if (lane_in(job.team)) continue;
        job.out.low[i] = low;
        job.out.high[i] = high;
    }
}

QN_KERNEL(merge_ranges) {
    FOR_TEAMS (i, qn_ceil_div(job.rows, job.height) * job.cols, job.team) {
        size_t first = i / job.cols * job.height, col = i % job.cols;
        float low = 0, high = 0;
        FOR_LANES (r, first, qn_min(first + job.height, job.rows), job.team) {
            low = fminf(low, job.from.low[r * job.cols + col]);
            high = fmaxf(high, job.from.high[r * job.cols + col]);
        }
        low = team_lowest(low, job.team);
        high = team_highest(high, job.team);
        if (lane_in(job.team)) continue;
        job.to.low[i] = low;
        job.to.high[i] = high;
    }
}

QN_KERNEL(fit_grids) {
    FOR_EACH (i, job.count) put_grid(job.out, i, qn_fit(job.ranges.low[i], job.ranges.high[i], &job.coding));
}

QN_KERNEL(simulate) {
    const qn_gridded m = job.matrix;
    FOR_EACH (i, m.rows * m.cols)
        job.y[i] = rounded_on(grid_at(m.grids, unit_at(&m.coding, m.cols, i / m.cols, i % m.cols)), m.x[i], &m.coding);
}

DEVICE float error_term(float value, qn_grid grid, const qn_coding *coding, const float *powers, float norm) {
    float error = qn_dtype_round(rounded_on(grid, value, coding), coding->dtype) - value;
    if (!powers) return powf(fabsf(error), norm);
    return powers[(coding->dtype == QN_BF16 ? qn_to_bf16(error) : qn_to_f16(error)) % QN_HALF_SIZES];
}

QN_KERNEL(range_errors) {
    const qn_gridded m = job.matrix;
    size_t units = qn_coding_units(&m.coding, m.cols);
    FOR_TEAMS (i, m.rows * units, job.team) {
        size_t first = i % units * m.coding.unit, unit = unit_at(&m.coding, m.cols, i / units, first);
        const float *row = m.x + i / units * m.cols, *largest = job.measure.largest;
        qn_grid grid = grid_at(m.grids, unit);
        double sum = 0;
        FOR_LANES (j, first, qn_min(first + m.coding.unit, m.cols), job.team) {
            float term = error_term(row[j], grid, &m.coding, job.powers, job.measure.norm);
            if (job.measure.importance) term *= job.measure.importance[j];
            sum += largest ? term * sqrtf(row[j] * row[j] + largest[unit] * largest[unit]) : term;
        }
        sum = team_total(sum, job.team);
        if (!lane_in(job.team)) job.errors[i] = sum;
    }
}

/* Neighbouring teams try different candidates on the same weights, which are thus read from memory once. */
QN_KERNEL(rounding_errors) {
    size_t width = job.coding.unit, units = job.cols / width, count = job.candidates.count;
    FOR_TEAMS (i, qn_ceil_div(job.rows, QN_PART_ROWS) * units * count, job.team) {
        size_t part = i / count / units, first = i / count % units * width, at = i % count * job.cols + first;
        const float *factors = job.candidates.factors + at, *importance = job.candidates.importance + at;
        float sum = 0;
        for (size_t r = part * QN_PART_ROWS; r < part_end(part, job.rows); r++) {
            const float *w = job.w + r * job.cols + first;
            float low = 0, high = 0, squared = 0;
            FOR_LANES (j, 0, width, job.team) {
                low = fminf(low, w[j] * factors[j]);
                high = fmaxf(high, w[j] * factors[j]);
            }
            low = team_lowest(low, job.team);
            qn_grid grid = qn_fit(low, team_highest(high, job.team), &job.coding);
            float step = grid.scale / job.coding.global_scale, inverse = 1 / step;
            FOR_LANES (j, 0, width, job.team) {
                float position = w[j] * factors[j] * inverse;
                float miss = qn_nearest_steps(&job.coding.number, position, grid.zero) - position;
                squared = fmaf(miss * miss, importance[j], squared);
            }
            sum += squared * (step * step);
        }
        sum = team_sum(sum, job.team);
        if (!lane_in(job.team)) job.errors[i] = sum;
    }
}

/* The sums decide which scales are stored, so they are made in the CPU's order. A NaN wins only if it comes first. */
QN_KERNEL(search_scales) {
    const qn_gridded m = job.matrix;
    size_t lane = lane_in(QN_WARP), width = m.coding.unit;
    FOR_TEAMS (row, m.rows, QN_WARP) {
        const float *w = m.x + row * m.cols;
        float before = 0;
        for (size_t first = 0; first < m.cols; first += width) {
            float low = 0, high = 0, squared = 0, shift = 0;
            qn_grid grid = {1, 0};
            unsigned long long rank = 0;
            if (lane < job.search.steps) {
                for (size_t j = first; j < first + width; j++) {
                    low = fminf(low, w[j]);
                    high = fmaxf(high, w[j]);
                }
                grid = qn_fit(low * job.search.stretches[lane], high * job.search.stretches[lane], &m.coding);
                float step = grid.scale / m.coding.global_scale, inverse = 1 / step;
                for (size_t j = first; j < first + width; j++) {
                    float miss = qn_nearest_steps(&m.coding.number, w[j] * inverse, grid.zero) - w[j] * inverse;
                    squared += miss * miss * job.search.importance[j];
                    shift += miss * job.search.mean[j];
                }
                shift = before + shift * step;
                float cost = squared * (step * step) + shift * shift * job.search.shift_weight;
                rank = isnan(cost) ? rank_of(lane ? -INFINITY : INFINITY, lane) : rank_of(-cost, lane);
            }
            size_t best = index_of(team_top(rank, QN_WARP));
            if (lane == best) put_grid(m.grids, unit_at(&m.coding, m.cols, row, first), grid);
            before = __shfl_sync(~0u, shift, (int)best);
        }
    }
}

#endif
