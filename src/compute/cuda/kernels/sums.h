/* Sums over activations, weights and logits. */
#ifndef QN_COMPUTE_CUDA_KERNELS_SUMS_H
#define QN_COMPUTE_CUDA_KERNELS_SUMS_H

#include "compute/cuda/kernels/threads.h"

DEVICE size_t part_end(size_t part, size_t rows) { return qn_min((part + 1) * QN_PART_ROWS, rows); }

QN_KERNEL(part_moments) {
    FOR_EACH (i, qn_ceil_div(job.tokens, QN_PART_ROWS) * job.width) {
        size_t part = i / job.width, col = i % job.width;
        float moments[QN_MOMENTS] = {0};
        for (size_t t = part * QN_PART_ROWS; t < part_end(part, job.tokens); t++) {
            float x = job.x[t * job.width + col];
            moments[QN_SUM] += x;
            moments[QN_SUM_OF_SIZES] += fabsf(x);
            moments[QN_SUM_OF_SQUARES] += x * x;
            moments[QN_LOWEST] = fminf(moments[QN_LOWEST], x);
            moments[QN_HIGHEST] = fmaxf(moments[QN_HIGHEST], x);
        }
        UNROLLED for (size_t m = 0; m < QN_MOMENTS; m++) {
            job.by_part[(part * QN_MOMENTS + m) * job.width + col] = moments[m];
        }
    }
}

QN_KERNEL(merge_moments) {
    FOR_EACH (i, QN_MOMENTS * job.width) {
        size_t moment = i / job.width;
        double all = job.sums[i];
        for (size_t part = 0; part * QN_PART_ROWS < job.tokens; part++) {
            double own = job.by_part[part * QN_MOMENTS * job.width + i];
            all = moment == QN_LOWEST ? fmin(all, own) : moment == QN_HIGHEST ? fmax(all, own) : all + own;
        }
        job.sums[i] = all;
    }
}

QN_KERNEL(magnitudes) {
    size_t units = qn_ceil_div(job.cols, job.unit);
    FOR_EACH (i, qn_ceil_div(job.rows, QN_PART_ROWS) * job.cols) {
        size_t part = i / job.cols, col = i % job.cols, unit = col / job.unit;
        float sum = 0;
        for (size_t r = part * QN_PART_ROWS; r < part_end(part, job.rows); r++)
            sum += fabsf(job.w[r * job.cols + col]) / (job.largest[r * units + unit] + 1e-6f);
        job.by_part[i] = sum;
    }
}

QN_KERNEL(sum_rows) {
    FOR_TEAMS (i, qn_ceil_div(job.rows, job.height) * job.cols, job.team) {
        size_t first = i / job.cols * job.height, col = i % job.cols;
        double sum = 0;
        FOR_LANES (r, first, qn_min(first + job.height, job.rows), job.team) sum += job.from[r * job.cols + col];
        sum = team_total(sum, job.team);
        if (!lane_in(job.team)) job.to[i] = sum;
    }
}

/* Only a team's first thread touches the position's sums. */
QN_KERNEL(add_logits) {
    const qn_logit_slice slice = job.slice;
    FOR_TEAMS (t, slice.tokens, job.team) {
        const float *logits = slice.logits + t * slice.width;
        unsigned long long top = 0;
        FOR_LANES (j, 0, slice.width, job.team) {
            unsigned long long rank = rank_of(fmaxf(logits[j], -INFINITY), j);
            if (rank > top) top = rank;
        }
        size_t best = index_of(team_top(top, job.team)), target = (size_t)slice.targets[t];
        float peak = logits[best];
        double sum = 0, gap = 0;
        FOR_LANES (j, 0, slice.width, job.team) {
            float term = expf(logits[j] - peak);
            sum += term;
            if (slice.other) gap += term * (logits[j] - slice.other[t * slice.width + j]);
        }
        sum = team_total(sum, job.team);
        gap = team_total(gap, job.team);
        if (lane_in(job.team)) continue;
        qn_softmax_sums *sums = job.sums + t;
        double kept = sums->sum == 0 ? 0 : 1, added = 1;
        if (sums->sum == 0 || peak > sums->peak) {
            if (sums->sum != 0) kept = exp((double)sums->peak - peak);
            sums->peak = peak;
            sums->best = slice.first_id + best;
        } else {
            added = exp((double)peak - sums->peak);
        }
        sums->sum = sums->sum * kept + sum * added;
        sums->gap = sums->gap * kept + gap * added;
        if (target - slice.first_id < slice.width) sums->target = logits[target - slice.first_id];
    }
}

#endif
