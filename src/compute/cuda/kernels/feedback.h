/* Rounding with error feedback within one run, and the descent after it. compute/cpu has the mathematics. */
#ifndef QN_COMPUTE_CUDA_KERNELS_FEEDBACK_H
#define QN_COMPUTE_CUDA_KERNELS_FEEDBACK_H

#include "compute/cuda/kernels/hessians.h"
#include "compute/cuda/kernels/ranges.h"

QN_KERNEL(turn_in) {
    const qn_gridded m = job.matrix;
    FOR_EACH (i, m.cols * m.rows)
        job.aims[i] = job.errors[i] = m.x[i % m.rows * m.cols + job.curvature.order[i / m.rows]];
}

QN_KERNEL(turn_out) {
    const qn_gridded m = job.matrix;
    FOR_EACH (i, m.cols * m.rows) job.values[i % m.rows * m.cols + job.curvature.order[i / m.rows]] = job.aims[i];
}

enum { COLUMNS_AT_ONCE = 8 }; /* which share each reading of an earlier error */

typedef enum { LEAVE_UNROUNDED, TRY_GRID, ROUND_ON_GRID, ROUND_ON_OWN_GRIDS } walk_kind;

typedef struct {
    float low, high, cost;
} walk_result;

/* Gives the column's error. */
DEVICE float settle(walk_result *result, const qn_run_job *run, size_t row, size_t j, float aim, walk_kind kind,
                    qn_grid grid) {
    const qn_gridded *m = &run->matrix;
    size_t at = j * m->rows + row;
    if (kind == LEAVE_UNROUNDED) {
        result->low = fminf(result->low, aim);
        result->high = fmaxf(result->high, aim);
        return run->errors[at] - aim;
    }
    if (kind == ROUND_ON_OWN_GRIDS) grid = grid_at(m->grids, unit_at(&m->coding, m->cols, row, run->order[j]));
    float step = grid.scale / m->coding.global_scale, position = kind == TRY_GRID ? aim * (1 / step) : aim / step;
    float value = qn_nearest_steps(&m->coding.number, position, grid.zero) * step;
    result->cost += (aim - value) * (aim - value) * run->factor[j * run->factor_stride + j];
    if (kind == TRY_GRID) return run->errors[at] - value;
    run->aims[at] = value;
    return run->errors[at] -= value;
}

/* Takes one row through the run. Each aim gains the errors in the same order as on the CPU. */
DEVICE walk_result walk(const qn_run_job *run, size_t row, walk_kind kind, qn_grid grid) {
    walk_result result = {0, 0, 0};
    float errors[QN_LONGEST_RUN];
    for (size_t end = run->length; end; end -= qn_min(end, COLUMNS_AT_ONCE)) {
        float aims[COLUMNS_AT_ONCE];
        const float *feeds[COLUMNS_AT_ONCE];
        UNROLLED for (size_t k = 0; k < COLUMNS_AT_ONCE; k++) {
            size_t j = k < end ? end - 1 - k : 0;
            aims[k] = run->aims[j * run->matrix.rows + row];
            feeds[k] = run->factor + j * run->factor_stride;
        }
        for (size_t i = run->length; i-- > end;) {
            UNROLLED for (size_t k = 0; k < COLUMNS_AT_ONCE; k++) aims[k] += feeds[k][i] * errors[i];
        }
        /* The aims move down as they are settled, so the next one is always the first. */
        for (size_t j = end; j-- > end - qn_min(end, COLUMNS_AT_ONCE);) {
            float error = errors[j] = settle(&result, run, row, j, aims[0], kind, grid);
            UNROLLED for (size_t k = 0; k + 1 < COLUMNS_AT_ONCE; k++) {
                feeds[k] = feeds[k + 1];
                aims[k] = aims[k + 1] + feeds[k][j] * error;
            }
        }
    }
    return result;
}

DEVICE qn_grid stretched_grid(const qn_run_job *run, size_t row, size_t i) {
    return qn_fit(run->unrounded.low[row] * run->stretches->low[i], run->unrounded.high[row] * run->stretches->high[i],
                  &run->matrix.coding);
}

QN_KERNEL(run_range) {
    const qn_grid none = {1, 0};
    FOR_EACH (row, job.matrix.rows) {
        walk_result result = walk(&job, row, LEAVE_UNROUNDED, none);
        job.unrounded.low[row] = result.low;
        job.unrounded.high[row] = result.high;
    }
}

QN_KERNEL(try_run) {
    size_t rows = job.matrix.rows;
    FOR_EACH (i, job.stretches->count * rows)
        job.trial_costs[i] = walk(&job, i % rows, TRY_GRID, stretched_grid(&job, i % rows, i / rows)).cost;
}

DEVICE void keep_grid(const qn_run_job *run, size_t row, qn_grid grid) {
    const qn_gridded *m = &run->matrix;
    put_grid(m->grids, unit_at(&m->coding, m->cols, row, run->order[0]), grid);
}

QN_KERNEL(round_run) {
    size_t rows = job.matrix.rows;
    FOR_EACH (row, rows) {
        qn_grid grid = {1, 0};
        if (job.stretches) {
            size_t best = 0;
            for (size_t i = 1; i < job.stretches->count; i++)
                if (job.trial_costs[i * rows + row] < job.trial_costs[best * rows + row]) best = i;
            grid = stretched_grid(&job, row, best);
            put_grid(job.chosen, row, grid);
            if (!job.is_tentative) keep_grid(&job, row, grid);
        }
        job.costs[row] += walk(&job, row, job.stretches ? ROUND_ON_GRID : ROUND_ON_OWN_GRIDS, grid).cost;
    }
}

QN_KERNEL(cut_squares) {
    const qn_curvature c = job.curvature;
    FOR_EACH (at, c.width * job.length) {
        size_t p = at / job.length, q = p - p % job.length + at % job.length;
        job.roots[at] = p == q ? c.diagonal[c.order[p]] : c.factor[qn_max(p, q) * c.width + qn_min(p, q)];
    }
}

/* cuSOLVER may have used the other triangle for its work. */
QN_KERNEL(finish_squares) {
    FOR_EACH (at, job.curvature.width * job.length) {
        size_t row = at / job.length % job.length, col = at % job.length;
        if (col < row) job.roots[at] = 0;
        job.factors[at] = in_unit_form(job.roots[at], job.roots[at - col + row], row == col);
    }
}

QN_KERNEL(pose_run) {
    size_t rows = job.run.matrix.rows;
    FOR_EACH (i, job.run.length * rows) {
        job.run.errors[i] = job.values[i] + job.errors[i];
        job.run.aims[i] = job.run.errors[i] + job.pull[i] * (1 / job.root[i / rows * (job.run.length + 1)]);
        if (i < rows) job.run.costs[i] = 0;
    }
}

/* By now the squares of `pull` add up to the cost of the run as it was. */
QN_KERNEL(keep_better) {
    size_t rows = job.run.matrix.rows, end = job.run.length * rows;
    FOR_EACH (row, *job.fault ? 0 : rows) {
        float old_cost = 0;
        for (size_t i = row; i < end; i += rows) old_cost += job.pull[i] * job.pull[i];
        if (!(job.run.costs[row] < old_cost)) continue;
        for (size_t i = row; i < end; i += rows) {
            job.values[i] = job.run.aims[i];
            job.errors[i] = job.run.errors[i];
        }
        keep_grid(&job.run, row, grid_at(job.run.chosen, row));
        job.costs[row] += job.run.costs[row] - old_cost;
    }
}

#endif
