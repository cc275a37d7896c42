#include "method/awq.h"

#include <math.h>

static const float FLOOR = 1e-4f; /* llm-compressor's, which keeps a dead channel's factor finite */

typedef struct {
    const qn_site *site;
    size_t count;
    double *magnitudes;          /* [columns] */
    float *activation, *weight;  /* [channels]: mean sizes */
    float *by_channel;           /* [count, channels] */
    float *factors, *importance; /* [count, columns] */
    double *errors;              /* [count] */
} search;

/* Candidates are compared on a simpler coding: a unit that spans rows is taken row by row, and FP8 scales as exact. */
static qn_coding coding_of(const qn_weights *consumer, const qn_scheme *scheme) {
    size_t cols = consumer->module->cols;
    qn_coding coding = qn_coding_of(&scheme->weights, cols, 0, consumer->module->dtype);
    coding.unit_rows = 1;
    if (cols % coding.unit) coding.unit = cols;
    if (coding.scale_type == QN_SCALE_E4M3) coding.scale_type = QN_SCALE_REAL;
    return coding;
}

static qn_status measure_channels(search *s, const qn_scheme *const *schemes, qn_error *err) {
    const qn_site *site = s->site;
    size_t rows = 0;
    for (size_t i = 0; i < site->consumer_count; i++) {
        const qn_weights *consumer = site->consumers[i];
        if (!schemes[i]) continue;
        rows += consumer->module->rows;
        qn_status rc =
            site->device->add_magnitudes(site->device, s->magnitudes, consumer->weight, consumer->module->rows,
                                         site->columns, coding_of(consumer, schemes[i]).unit, err);
        if (rc) return rc;
    }
    float share = 1 / (float)site->repeats;
    for (size_t j = 0; j < site->columns; j++) {
        s->activation[qn_site_channel(site, j)] += site->input->mean_size[j] * share;
        s->weight[qn_site_channel(site, j)] += (float)(s->magnitudes[j] / (double)rows) * share;
    }
    return QUERN_OK;
}

static void make_candidate(const search *s, size_t index, float ratio, bool duo) {
    const qn_site *site = s->site;
    float *by_channel = s->by_channel + index * site->channels, low = INFINITY, high = 0;
    for (size_t i = 0; i < site->channels; i++) {
        float factor = powf(s->activation[i], ratio);
        if (duo) factor /= powf(s->weight[i], 1 - ratio) + FLOOR;
        by_channel[i] = fmaxf(factor, FLOOR);
        low = fminf(low, by_channel[i]);
        high = fmaxf(high, by_channel[i]);
    }
    float middle = sqrtf(low * high), limit = site->largest_factor;
    for (size_t i = 0; i < site->channels; i++) by_channel[i] = fminf(fmaxf(by_channel[i] / middle, 1 / limit), limit);
    for (size_t j = 0; j < site->columns; j++) {
        float factor = by_channel[qn_site_channel(site, j)];
        s->factors[index * site->columns + j] = factor;
        s->importance[index * site->columns + j] = site->input->mean_square[j] / (factor * factor);
    }
}

static float ratio_at(size_t index, size_t points) { return index ? (float)index / (float)(points - 1) : 0; }

static qn_status score_candidates(const search *s, const qn_scheme *const *schemes, qn_error *err) {
    const qn_site *site = s->site;
    qn_candidates candidates = {s->count, s->factors, s->importance};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < site->consumer_count; i++) {
        if (!schemes[i]) continue;
        const qn_weights *consumer = site->consumers[i];
        qn_coding coding = coding_of(consumer, schemes[i]);
        rc = site->device->add_rounding_errors(site->device, s->errors, consumer->weight, consumer->module->rows,
                                               site->columns, &coding, &candidates, err);
    }
    return rc;
}

static qn_status run(search *s, const qn_scheme *const *schemes, qn_awq_grid grid, qn_error *err) {
    qn_status rc = measure_channels(s, schemes, err);
    if (rc) return rc;
    for (size_t i = 0; i < grid.plain; i++) make_candidate(s, i, ratio_at(i, grid.plain), false);
    for (size_t i = 0; i < grid.duo; i++) make_candidate(s, grid.plain + i, ratio_at(i, grid.duo), true);
    if ((rc = score_candidates(s, schemes, err))) return rc;
    size_t best = 0;
    for (size_t i = 1; i < s->count; i++)
        if (s->errors[i] < s->errors[best]) best = i;
    return qn_site_smooth(s->site, s->by_channel + best * s->site->channels, err);
}

qn_status qn_awq_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_awq_grid grid, qn_error *err) {
    size_t count = grid.plain + grid.duo;
    search s = {.site = site,
                .count = count,
                .magnitudes = qn_calloc(site->columns, sizeof(double)),
                .activation = qn_calloc(site->channels, sizeof(float)),
                .weight = qn_calloc(site->channels, sizeof(float)),
                .by_channel = qn_calloc(count * site->channels, sizeof(float)),
                .factors = qn_calloc(count * site->columns, sizeof(float)),
                .importance = qn_calloc(count * site->columns, sizeof(float)),
                .errors = qn_calloc(count, sizeof(double))};
    void *buffers[] = {s.magnitudes, s.activation, s.weight, s.by_channel, s.factors, s.importance, s.errors};
    bool allocated = true;
    for (size_t i = 0; i < QN_COUNT(buffers); i++) allocated &= buffers[i] != NULL;
    qn_status rc = allocated ? run(&s, schemes, grid, err) : qn_fail_memory(err);
    for (size_t i = 0; i < QN_COUNT(buffers); i++) free(buffers[i]);
    return rc;
}
