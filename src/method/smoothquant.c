#include "method/smoothquant.h"

#include <math.h>

#include "compute/moments.h"
#include "method/harm.h"

/* What `auto` tries, after no smoothing at all, with each measure of size. */
static const float STRENGTHS[] = {0.3f, 0.4f, 0.5f, 0.6f, 0.7f, 0.8f, 0.9f, 1};

/* The formula's own measure is the extremes, which one token or one row can set. Scales for each token and row feel the
 * usual values more. */
enum { BY_EXTREMES, BY_SQUARES, MEASURES, MOST_CANDIDATES = 1 + MEASURES * QN_COUNT(STRENGTHS) };

/* [channels]: the range and twice the largest size, or the roots of the sums of squares. */
typedef struct {
    float *activation, *weight;
} sizes;

typedef struct {
    const qn_site *site;
    qn_smoothquant how;
    sizes by[MEASURES];
    float *candidates; /* [MOST_CANDIDATES, channels] */
} search;

static void take_roots(float *values, size_t count) {
    for (size_t i = 0; i < count; i++) values[i] = sqrtf(values[i]);
}

/* Over all tokens of all the distinct inputs. The candidates' room serves for the lowest values. */
static void measure_activations(const search *s) {
    const qn_site *site = s->site;
    float *low = s->candidates, *range = s->by[BY_EXTREMES].activation, *squares = s->by[BY_SQUARES].activation;
    for (const qn_module *c = site->producer->consumers; c; c = c->next_consumer) {
        const qn_input_statistics *input = qn_statistics_of(site->statistics, c);
        for (size_t j = 0; c->leader == c && j < site->columns; j++) {
            size_t i = qn_site_channel(site, j);
            low[i] = fminf(low[i], input->ranges.low[j]);
            range[i] = fmaxf(range[i], input->ranges.high[j]);
            squares[i] += input->mean_square[j] * (float)input->tokens;
        }
    }
    for (size_t i = 0; i < site->channels; i++) range[i] -= low[i];
    take_roots(squares, site->channels);
}

static qn_status add_weight(const search *s, const qn_module *consumer, double *sums, qn_error *err) {
    const qn_site *site = s->site;
    size_t cols = site->columns;
    qn_status rc = qn_layer_fetch(site->weights, consumer, err);
    const float *weight = site->weights->slots[consumer->slot].weight;
    if (rc || (rc = qn_column_moments(sums, site->weights->device, weight, consumer->rows, cols, err))) return rc;
    for (size_t j = 0; j < cols; j++) {
        size_t i = qn_site_channel(site, j);
        float largest = (float)fmax(-sums[QN_LOWEST * cols + j], sums[QN_HIGHEST * cols + j]);
        s->by[BY_EXTREMES].weight[i] = fmaxf(s->by[BY_EXTREMES].weight[i], 2 * largest);
        s->by[BY_SQUARES].weight[i] += (float)sums[QN_SUM_OF_SQUARES * cols + j];
    }
    return QUERN_OK;
}

static qn_status measure_weights(const search *s, qn_error *err) {
    double *sums = qn_calloc(QN_MOMENTS * s->site->columns, sizeof *sums);
    qn_status rc = sums ? QUERN_OK : qn_fail_memory(err);
    for (const qn_module *c = s->site->producer->consumers; !rc && c; c = c->next_consumer)
        rc = add_weight(s, c, sums, err);
    take_roots(s->by[BY_SQUARES].weight, s->site->channels);
    free(sums);
    return rc;
}

/* A channel that the data never woke may wake later, and a tiny factor would then make it the worst outlier of all.
 * So it counts as the quietest of the others. Returns whether there are any. */
static bool floor_dead_channels(float *values, size_t channels) {
    float least = INFINITY;
    for (size_t i = 0; i < channels; i++)
        if (values[i] > 0) least = fminf(least, values[i]);
    if (isinf(least)) return false;
    for (size_t i = 0; i < channels; i++) values[i] = fmaxf(values[i], least);
    return true;
}

static float factor_of(float activation, float weight, float strength, bool logarithmic) {
    if (logarithmic) return activation / log2f(2 + activation);
    return weight > 0 ? powf(activation, strength) / powf(weight, 1 - strength) : activation;
}

static float geometric_mean(const float *factors, size_t count) {
    double logs = 0;
    size_t live = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isnormal(factors[i])) continue;
        logs += logf(factors[i]);
        live++;
    }
    return live ? (float)exp(logs / (double)live) : 1;
}

/* A factor common to all channels changes no error, so `auto` leaves the weights near their own sizes. The widest
 * limits are about llm-compressor's floor of 1e-5 and its inverse. */
static void make_candidate(const search *s, size_t index, sizes by, float strength) {
    size_t channels = s->site->channels;
    float *factors = s->candidates + index * channels, limit = s->site->largest_factor;
    for (size_t i = 0; i < channels; i++)
        factors[i] = factor_of(by.activation[i], by.weight[i], strength, s->how.logarithmic);
    float common = s->how.automatic ? geometric_mean(factors, channels) : 1;
    for (size_t i = 0; i < channels; i++) factors[i] = fminf(fmaxf(factors[i] / common, 1 / limit), limit);
}

static qn_status smooth_with_the_best(const search *s, const qn_scheme *const *schemes, qn_error *err) {
    size_t count = s->how.logarithmic ? 2 : MOST_CANDIDATES, best = 0;
    double harms[MOST_CANDIDATES] = {0};
    for (size_t i = 0; i < s->site->channels; i++) s->candidates[i] = 1;
    for (size_t i = 0; i + 1 < count; i++)
        make_candidate(s, i + 1, s->by[i / QN_COUNT(STRENGTHS)], STRENGTHS[i % QN_COUNT(STRENGTHS)]);
    qn_status rc = qn_site_add_harms(harms, s->site, schemes, s->candidates, count, err);
    for (size_t i = 1; i < count; i++)
        if (harms[i] < harms[best]) best = i;
    return rc || !best ? rc : qn_site_smooth(s->site, s->candidates + best * s->site->channels, err);
}

static qn_status run(const search *s, const qn_scheme *const *schemes, qn_error *err) {
    size_t channels = s->site->channels;
    measure_activations(s);
    bool floors = s->how.automatic || !s->how.strict;
    if (floors && !floor_dead_channels(s->by[BY_EXTREMES].activation, channels)) return QUERN_OK;
    qn_status rc = s->how.logarithmic ? QUERN_OK : measure_weights(s, err);
    if (rc) return rc;
    if (!s->how.automatic) {
        make_candidate(s, 0, s->by[BY_EXTREMES], s->how.strength);
        return qn_site_smooth(s->site, s->candidates, err);
    }
    floor_dead_channels(s->by[BY_SQUARES].activation, channels);
    floor_dead_channels(s->by[BY_SQUARES].weight, channels);
    return smooth_with_the_best(s, schemes, err);
}

qn_status qn_smoothquant_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_smoothquant how,
                                qn_error *err) {
    size_t n = site->channels;
    float *room = qn_calloc((2 * MEASURES + MOST_CANDIDATES) * n, sizeof *room);
    if (!room) return qn_fail_memory(err);
    search s = {site, how, {{room, room + n}, {room + 2 * n, room + 3 * n}}, room + 4 * n};
    qn_status rc = run(&s, schemes, err);
    free(room);
    return rc;
}
