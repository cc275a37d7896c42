/* Sums over activations, weights and logits. */
#include <math.h>
#include <string.h>

#include "compute/cpu/cpu.h"

/* Each thread sums a fixed share of the rows in its scratch, as floats. The shares are then added as doubles. */
typedef struct {
    float *sums;
    size_t first, end;
} share;

static share begin_share(const qn_cpu *cpu, int part, size_t rows, size_t width) {
    size_t parts = (size_t)cpu->threads, index = (size_t)part;
    share s = {qn_cpu_scratch(cpu, part), rows * index / parts, rows * (index + 1) / parts};
    memset(s.sums, 0, width * sizeof *s.sums);
    return s;
}

static void add_shares(const qn_cpu *cpu, double *sums, size_t width) {
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t j = 0; j < width; j++)
        for (int part = 0; part < cpu->threads; part++) sums[j] += qn_cpu_scratch(cpu, part)[j];
}

static void widen_extremes(const qn_cpu *cpu, double *sums, size_t width) {
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t j = 0; j < width; j++) {
        size_t low = QN_LOWEST * width + j, high = QN_HIGHEST * width + j;
        for (int part = 0; part < cpu->threads; part++) {
            sums[low] = fmin(sums[low], qn_cpu_scratch(cpu, part)[low]);
            sums[high] = fmax(sums[high], qn_cpu_scratch(cpu, part)[high]);
        }
    }
}

static void add_moments(qn_device *device, double *sums, const float *x, size_t tokens, size_t width) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, QN_MOMENTS * width)) return;
#pragma omp parallel for num_threads(cpu->threads)
    for (int part = 0; part < cpu->threads; part++) {
        share s = begin_share(cpu, part, tokens, QN_MOMENTS * width);
        for (size_t t = s.first; t < s.end; t++) cpu->kernels->add_moments(s.sums, x + t * width, width);
    }
    add_shares(cpu, sums, QN_LOWEST * width);
    widen_extremes(cpu, sums, width);
}

static qn_status add_magnitudes(qn_device *device, double *sums, const float *w, size_t rows, size_t cols, size_t unit,
                                qn_error *err) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, cols)) return qn_cpu_status(cpu, err);
#pragma omp parallel for num_threads(cpu->threads)
    for (int part = 0; part < cpu->threads; part++) {
        share s = begin_share(cpu, part, rows, cols);
        for (size_t r = s.first; r < s.end; r++) cpu->kernels->add_magnitudes(s.sums, w + r * cols, cols, unit);
    }
    add_shares(cpu, sums, cols);
    return QUERN_OK;
}

static void add_position(const qn_kernels *kernels, qn_softmax_sums *sums, const qn_logit_slice *slice, size_t token,
                         float *terms) {
    size_t width = slice->width, target = (size_t)slice->targets[token];
    const float *logits = slice->logits + token * width;
    float peak = kernels->largest(logits, width);
    if (sums->sum == 0 || peak > sums->peak) {
        double shrink = sums->sum == 0 ? 0 : exp((double)sums->peak - peak);
        size_t best = 0;
        while (best + 1 < width && logits[best] != peak) best++;
        *sums = (qn_softmax_sums){sums->sum * shrink, sums->gap * shrink, peak, sums->target, slice->first_id + best};
    }
    sums->sum += kernels->exp_sum(terms, logits, sums->peak, width);
    if (slice->other) sums->gap += kernels->weighted_gap(terms, logits, slice->other + token * width, width);
    if (target >= slice->first_id && target - slice->first_id < width) sums->target = logits[target - slice->first_id];
}

static void add_logits(qn_device *device, qn_softmax_sums *sums, const qn_logit_slice *slice) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, slice->width)) return;
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t t = 0; t < slice->tokens; t++)
        add_position(cpu->kernels, sums + t, slice, t, qn_cpu_scratch(cpu, omp_get_thread_num()));
}

void qn_cpu_fill_statistics(qn_device *device) {
    device->add_moments = add_moments;
    device->add_magnitudes = add_magnitudes;
    device->add_logits = add_logits;
}
