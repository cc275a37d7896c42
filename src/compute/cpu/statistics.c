/* Sums over activations, weights and logits. */
#include <math.h>
#include <string.h>

#include "compute/cpu/cpu.h"

/* Each thread sums a fixed share of the rows in its scratch, as floats. The shares are then added as doubles. */
typedef struct {
    float *sums;
    size_t first, end;
} share;

/* An expert may get a few rows only, and adding up a share costs as much as summing several. */
static int count_shares(const qn_cpu *cpu, size_t rows) {
    enum { FEWEST_ROWS = 16 };
    return (int)qn_min((size_t)cpu->device.threads, qn_max(1, rows / FEWEST_ROWS));
}

static share begin_share(const qn_cpu *cpu, int part, size_t rows, size_t width) {
    size_t parts = (size_t)count_shares(cpu, rows), index = (size_t)part;
    share s = {qn_cpu_scratch(cpu, part), rows * index / parts, rows * (index + 1) / parts};
    memset(s.sums, 0, width * sizeof *s.sums);
    return s;
}

/* The compiler vectorizes these loops, which it would not with fmin and fmax. */
static void merge(double *sums, const float *part, size_t moment, size_t n) {
    if (moment == QN_LOWEST)
        for (size_t j = 0; j < n; j++) sums[j] = part[j] < sums[j] ? part[j] : sums[j];
    else if (moment == QN_HIGHEST)
        for (size_t j = 0; j < n; j++) sums[j] = part[j] > sums[j] ? part[j] : sums[j];
    else
        for (size_t j = 0; j < n; j++) sums[j] += part[j];
}

/* Into sums[moments, width]. */
static void merge_shares(const qn_cpu *cpu, int parts, double *sums, size_t moments, size_t width) {
    enum { PIECE = 256 };
#pragma omp parallel for num_threads(qn_cpu_team(cpu, (size_t)parts *moments *width))
    for (size_t column = 0; column < width; column += PIECE)
        for (size_t m = 0, at = column; m < moments; m++, at += width)
            for (int part = 0; part < parts; part++)
                merge(sums + at, qn_cpu_scratch(cpu, part) + at, m, qn_min(PIECE, width - column));
}

static void add_moments(qn_device *device, double *sums, const float *x, size_t tokens, size_t width) {
    QN_TALLY(device->tallies, QN_TALLY_STATISTICS, tokens * width * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, QN_MOMENTS * width)) return;
    int parts = count_shares(cpu, tokens);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 2 * tokens * width))
    for (int part = 0; part < parts; part++) {
        share s = begin_share(cpu, part, tokens, QN_MOMENTS * width);
        cpu->kernels->add_moments(s.sums, x + s.first * width, s.end - s.first, width);
    }
    merge_shares(cpu, parts, sums, QN_MOMENTS, width);
}

static qn_status add_magnitudes(qn_device *device, double *sums, const float *w, size_t rows, size_t cols, size_t unit,
                                qn_error *err) {
    QN_TALLY(device->tallies, QN_TALLY_STATISTICS, rows * cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, cols)) return qn_cpu_status(cpu, err);
    int parts = count_shares(cpu, rows);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 2 * rows * cols))
    for (int part = 0; part < parts; part++) {
        share s = begin_share(cpu, part, rows, cols);
        for (size_t r = s.first; r < s.end; r++) cpu->kernels->add_magnitudes(s.sums, w + r * cols, cols, unit);
    }
    merge_shares(cpu, parts, sums, 1, cols);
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
    QN_TALLY(device->tallies, QN_TALLY_STATISTICS,
             (slice->other ? 2 : 1) * slice->tokens * slice->width * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, slice->width)) return;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 2 * slice->tokens * slice->width))
    for (size_t t = 0; t < slice->tokens; t++)
        add_position(cpu->kernels, sums + t, slice, t, qn_cpu_scratch(cpu, omp_get_thread_num()));
}

void qn_cpu_fill_statistics(qn_device *device) {
    device->add_moments = add_moments;
    device->add_magnitudes = add_magnitudes;
    device->add_logits = add_logits;
}
