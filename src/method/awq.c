#include "method/awq.h"

#include <math.h>

static const float FLOOR = 1e-4f; /* llm-compressor's, which keeps a dead channel's factor finite */

typedef struct {
    const qn_site *site;
    const qn_scheme *const *schemes;
    size_t count;
    double tokens;               /* of all the distinct inputs */
    double *magnitudes;          /* [columns] */
    float *activation, *weight;  /* [channels]: mean sizes */
    float *by_channel;           /* [count, channels] */
    float *factors, *importance; /* [count, columns] */
    double *errors;              /* [count] */
} search;

/* Candidates are compared on a simpler coding: a unit that spans rows is taken row by row, and FP8 scales as exact. */
static qn_coding coding_of(const search *s, const qn_module *consumer) {
    size_t cols = consumer->cols;
    qn_coding coding = qn_coding_of(&s->schemes[consumer->index]->weights, cols, 0, consumer->dtype);
    coding.unit_rows = 1;
    if (cols % coding.unit) coding.unit = cols;
    if (coding.scale_type == QN_SCALE_E4M3) coding.scale_type = QN_SCALE_REAL;
    return coding;
}

static size_t stands_for(const search *s, const qn_module *consumer) {
    return s->schemes[consumer->index] ? qn_site_stands_for(s->site, consumer) : 0;
}

/* The first consumer from this one on that is looked at. */
static const qn_module *sampled_from(const search *s, const qn_module *consumer) {
    while (consumer && !stands_for(s, consumer)) consumer = consumer->next_consumer;
    return consumer;
}

/* An expert counts by the tokens that it gets. */
static void measure_activations(search *s) {
    const qn_site *site = s->site;
    size_t tokens = 0;
    for (const qn_module *c = site->producer->consumers; c; c = c->next_consumer)
        if (c->leader == c) tokens += qn_statistics_of(site->statistics, c)->tokens;
    s->tokens = (double)tokens;
    for (const qn_module *c = site->producer->consumers; c; c = c->next_consumer) {
        const qn_input_statistics *input = qn_statistics_of(site->statistics, c);
        float share = (float)((double)input->tokens / s->tokens) / (float)site->repeats;
        for (size_t j = 0; c->leader == c && j < site->columns; j++)
            s->activation[qn_site_channel(site, j)] += input->mean_size[j] * share;
    }
}

static qn_status measure_weights(search *s, qn_error *err) {
    const qn_site *site = s->site;
    qn_device *device = site->weights->device;
    size_t rows = 0;
    for (const qn_module *c = site->producer->consumers; (c = sampled_from(s, c)); c = c->next_consumer) {
        qn_status rc = qn_layer_fetch(site->weights, c, err);
        if (rc || (rc = device->add_magnitudes(device, s->magnitudes, site->weights->slots[c->slot].weight, c->rows,
                                               site->columns, coding_of(s, c).unit, err)))
            return rc;
        rows += c->rows;
    }
    float share = 1 / (float)site->repeats;
    for (size_t j = 0; j < site->columns; j++)
        s->weight[qn_site_channel(site, j)] += (float)(s->magnitudes[j] / (double)rows) * share;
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
    for (size_t j = 0; j < site->columns; j++)
        s->factors[index * site->columns + j] = by_channel[qn_site_channel(site, j)];
}

static float ratio_at(size_t index, size_t points) { return index ? (float)index / (float)(points - 1) : 0; }

static void weigh_columns(const search *s, const qn_module *consumer) {
    const qn_input_statistics *input = qn_statistics_of(s->site->statistics, consumer);
    float share = (float)((double)(input->tokens * stands_for(s, consumer)) / s->tokens);
    for (size_t i = 0; i < s->count; i++) {
        const float *factors = s->factors + i * input->width;
        for (size_t j = 0; j < input->width; j++)
            s->importance[i * input->width + j] = share * input->mean_square[j] / (factors[j] * factors[j]);
    }
}

static qn_status score_candidates(const search *s, qn_error *err) {
    const qn_site *site = s->site;
    qn_device *device = site->weights->device;
    qn_candidates candidates = {s->count, s->factors, s->importance};
    const qn_module *weighed = NULL;
    for (const qn_module *c = site->producer->consumers; (c = sampled_from(s, c)); c = c->next_consumer) {
        if (weighed != c->leader) weigh_columns(s, c);
        weighed = c->leader;
        qn_coding coding = coding_of(s, c);
        qn_status rc = qn_layer_fetch(site->weights, c, err);
        if (rc || (rc = device->add_rounding_errors(device, s->errors, site->weights->slots[c->slot].weight, c->rows,
                                                    site->columns, &coding, &candidates, err)))
            return rc;
    }
    return QUERN_OK;
}

static qn_status run(search *s, qn_awq_grid grid, qn_error *err) {
    measure_activations(s);
    qn_status rc = grid.duo ? measure_weights(s, err) : QUERN_OK;
    if (rc) return rc;
    for (size_t i = 0; i < grid.plain; i++) make_candidate(s, i, ratio_at(i, grid.plain), false);
    for (size_t i = 0; i < grid.duo; i++) make_candidate(s, grid.plain + i, ratio_at(i, grid.duo), true);
    if ((rc = score_candidates(s, err))) return rc;
    size_t best = 0;
    for (size_t i = 1; i < s->count; i++)
        if (s->errors[i] < s->errors[best]) best = i;
    return qn_site_smooth(s->site, s->by_channel + best * s->site->channels, err);
}

qn_status qn_awq_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_awq_grid grid, qn_error *err) {
    size_t count = grid.plain + grid.duo;
    search s = {.site = site,
                .schemes = schemes,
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
    qn_status rc = allocated ? run(&s, grid, err) : qn_fail_memory(err);
    for (size_t i = 0; i < QN_COUNT(buffers); i++) free(buffers[i]);
    return rc;
}
