/* Kernels in which each thread takes single elements. */
#ifndef QN_COMPUTE_CUDA_KERNELS_ELEMENTS_H
#define QN_COMPUTE_CUDA_KERNELS_ELEMENTS_H

#include "compute/cuda/kernels/threads.h"

QN_KERNEL(convert) {
    FOR_EACH (i, job.count)
        qn_dtype_put(job.to, i, job.to_dtype, qn_dtype_get(job.from, i * job.from_stride, job.from_dtype));
}

QN_KERNEL(rescale) {
    FOR_EACH (i, job.rows * job.cols) {
        size_t row = i / job.cols, col = i % job.cols;
        float value = job.x[i];
        if (job.by_row) value *= job.by_row[row];
        if (job.by_col) value *= job.by_col[col];
        job.x[i] = job.bias ? value + job.bias[col] : value;
    }
}

QN_KERNEL(gate) {
    FOR_EACH (i, job.rows * job.cols) {
        size_t row = i / job.cols, col = i % job.cols;
        float gate = job.gate.data[row * job.gate.stride + (job.gate.per_row ? 0 : col)];
        float value = job.values.data ? job.values.data[row * job.values.stride + col] : 1;
        job.y[i] = qn_activate(gate, job.activation) * value;
    }
}

QN_KERNEL(blend) {
    FOR_EACH (i, job.count) job.y[i] = job.x ? job.keep * job.y[i] + job.gain * job.x[i] : job.keep * job.y[i];
}

QN_KERNEL(soft_cap) {
    FOR_EACH (i, job.count) job.x[i] = job.cap * tanhf(job.x[i] / job.cap);
}

QN_KERNEL(clamp) {
    FOR_EACH (i, job.count) {
        float raised = job.x[i] < job.low ? job.low : job.x[i];
        job.y[i] = raised > job.high ? job.high : raised;
    }
}

QN_KERNEL(move_rows) {
    FOR_EACH (i, job.count * job.width) {
        size_t row = i / job.width, far = job.rows[row] * job.width + i % job.width;
        if (job.weights)
            job.y[far] += job.weights[row] * job.x[i];
        else
            job.y[i] = job.x[far];
    }
}

#endif
