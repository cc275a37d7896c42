/* What comes before and after the libraries' factoring and solving. */
#ifndef QN_COMPUTE_CUDA_KERNELS_HESSIANS_H
#define QN_COMPUTE_CUDA_KERNELS_HESSIANS_H

#include "compute/cuda/kernels/threads.h"

DEVICE float element_of_a(const qn_factor_job *job, size_t p, size_t q) {
    size_t i = job->curvature.order[p], j = job->curvature.order[q];
    return i == j ? job->curvature.diagonal[i] : qn_damped(job->products, job->curvature.width, &job->damping, i, j);
}

QN_KERNEL(arrange) {
    size_t width = job.curvature.width;
    FOR_EACH (at, width * width)
        job.curvature.factor[at] = at % width < at / width ? 0 : element_of_a(&job, at / width, at % width);
}

/* From the R of R' R to D and U. */
DEVICE float in_unit_form(float value, float pivot, bool on_diagonal) {
    return on_diagonal ? pivot * pivot : value * (1 / pivot);
}

/* A goes below the diagonal only now, so nothing depends on what cuSOLVER does with that part. */
QN_KERNEL(finish_factor) {
    const qn_curvature c = job.curvature;
    FOR_EACH (at, c.width * c.width) {
        size_t p = at / c.width, q = at % c.width;
        if (q < p) {
            c.factor[at] = element_of_a(&job, p, q);
            continue;
        }
        float value = c.factor[at] = in_unit_form(c.factor[at], job.pivots[p], p == q);
        if (!isfinite(value) || (p == q && value <= QN_LEAST_PIVOT * c.diagonal[c.order[p]])) *job.fault = 1;
    }
}

DEVICE size_t unordered(const qn_curvature *c, size_t at) { return at - at % c->width + c->order[at % c->width]; }

QN_KERNEL(order_columns) {
    FOR_EACH (at, job.rows * job.curvature.width) job.x[at] = job.b[unordered(&job.curvature, at)];
}

QN_KERNEL(divide_by_pivots) {
    size_t width = job.curvature.width;
    FOR_EACH (at, job.rows * width) job.x[at] *= job.gain / job.curvature.factor[at % width * (width + 1)];
}

QN_KERNEL(add_ordered) {
    FOR_EACH (at, job.rows * job.curvature.width) job.y[unordered(&job.curvature, at)] += job.x[at];
}

#endif
