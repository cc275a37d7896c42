#include "method/smoothquant.h"

#include <math.h>

#include "method/harm.h"

/* What `auto` tries, after no smoothing at all. */
static const float STRENGTHS[] = {0.2f, 0.3f, 0.4f, 0.5f, 0.6f, 0.7f, 0.8f, 0.9f, 1};
enum { MOST_CANDIDATES = 1 + QN_COUNT(STRENGTHS) };

typedef struct {
    const qn_site *site;
    qn_smoothquant how;
    float *range, *weight; /* [channels]: of the activations, and twice the largest size among the weights */
    float *candidates;     /* [MOST_CANDIDATES, channels] */
} search;

/* Over all tokens of all the distinct inputs. The candidates' room serves for the lowest values. */
static void measure_activations(const search *s) {
    const qn_site *site = s->site;
    float *low = s->candidates;
    for (const qn_module *c = site->producer->consumers; c; c = c->next_consumer) {
        const qn_input_statistics *input = qn_statistics_of(site->statistics, c);
        for (size_t j = 0; c->leader == c && j < site->columns; j++) {
            size_t i = qn_site_channel(site, j);
            low[i] = fminf(low[i], input->ranges.low[j]);
            s->range[i] = fmaxf(s->range[i], input->ranges.high[j]);
        }
    }
    for (size_t i = 0; i < site->channels; i++) s->range[i] -= low[i];
}

static qn_status measure_weights(const search *s, qn_error *err) {
    const qn_site *site = s->site;
    double *sums = qn_calloc(QN_MOMENTS * site->columns, sizeof *sums);
    if (!sums) return qn_fail_memory(err);
    const double *low = sums + QN_LOWEST * site->columns, *high = sums + QN_HIGHEST * site->columns;
    qn_status rc = QUERN_OK;
    for (const qn_module *c = site->producer->consumers; !rc && c; c = c->next_consumer) {
        if (!(rc = qn_layer_fetch(site->weights, c, err)))
            rc = qn_column_moments(sums, site->weights->device, site->weights->slots[c->slot].weight, c->rows, c->cols,
                                   err);
        for (size_t j = 0; j < site->columns; j++) {
            float *weight = &s->weight[qn_site_channel(site, j)];
            *weight = fmaxf(*weight, 2 * (float)fmax(-low[j], high[j]));
        }
    }
    free(sums);
    return rc;
}

/* A channel that the data never woke may wake later, and a tiny factor would then make it the worst outlier of all.
 * So it counts as the quietest of the others. Returns whether there are any. */
static bool floor_dead_channels(float *sizes, size_t channels) {
    float least = INFINITY;
    for (size_t i = 0; i < channels; i++)
        if (sizes[i] > 0) least = fminf(least, sizes[i]);
    if (isinf(least)) return false;
    for (size_t i = 0; i < channels; i++) sizes[i] = fmaxf(sizes[i], least);
    return true;
}

static float factor_of(const search *s, size_t channel, float strength) {
    float range = s->range[channel], weight = s->weight[channel];
    if (s->how.logarithmic) return range / log2f(2 + range);
    return weight > 0 ? powf(range, strength) / powf(weight, 1 - strength) : range;
}

/* A factor common to all channels changes no error, and without one the weights stay near their own sizes. */
static float typical_factor(const search *s, float strength) {
    double logs = 0;
    size_t live = 0;
    for (size_t i = 0; i < s->site->channels; i++) {
        float factor = factor_of(s, i, strength);
        if (!isnormal(factor)) continue;
        logs += logf(factor);
        live++;
    }
    return live ? (float)exp(logs / (double)live) : 1;
}

/* The widest limits are about llm-compressor's floor of 1e-5 and its inverse. */
static void make_candidate(const search *s, size_t index, float strength) {
    float *factors = s->candidates + index * s->site->channels, limit = s->site->largest_factor;
    float typical = s->how.automatic ? typical_factor(s, strength) : 1;
    for (size_t i = 0; i < s->site->channels; i++)
        factors[i] = fminf(fmaxf(factor_of(s, i, strength) / typical, 1 / limit), limit);
}

static qn_status smooth_with_the_best(const search *s, const qn_scheme *const *schemes, qn_error *err) {
    size_t count = s->how.logarithmic ? 2 : MOST_CANDIDATES, best = 0;
    double harms[MOST_CANDIDATES] = {0};
    for (size_t i = 0; i < s->site->channels; i++) s->candidates[i] = 1;
    for (size_t i = 1; i < count; i++) make_candidate(s, i, STRENGTHS[i - 1]);
    qn_status rc = qn_site_add_harms(harms, s->site, schemes, s->candidates, count, err);
    for (size_t i = 1; i < count; i++)
        if (harms[i] < harms[best]) best = i;
    return rc || !best ? rc : qn_site_smooth(s->site, s->candidates + best * s->site->channels, err);
}

static qn_status run(const search *s, const qn_scheme *const *schemes, qn_error *err) {
    measure_activations(s);
    if (!s->how.strict && !floor_dead_channels(s->range, s->site->channels)) return QUERN_OK;
    qn_status rc = s->how.logarithmic ? QUERN_OK : measure_weights(s, err);
    if (rc) return rc;
    if (s->how.automatic) return smooth_with_the_best(s, schemes, err);
    make_candidate(s, 0, s->how.strength);
    return qn_site_smooth(s->site, s->candidates, err);
}

qn_status qn_smoothquant_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_smoothquant how,
                                qn_error *err) {
    float *room = qn_calloc((2 + MOST_CANDIDATES) * site->channels, sizeof *room);
    if (!room) return qn_fail_memory(err);
    search s = {site, how, room, room + site->channels, room + 2 * site->channels};
    qn_status rc = run(&s, schemes, err);
    free(room);
    return rc;
}
