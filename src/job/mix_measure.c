/* What each set's rounding adds to the KL at the output, in one pass over the layers and without gradients.
 *
 * A lane starts where one set is rounded, and carries that error beside the clean stream to the logits. Lanes are few,
 * so as new ones start, older ones merge: their errors are added, and each set's share is noted. By then an error has
 * passed the layers that treat it in its own way, and what follows amplifies its neighbours' alike. A set's lane
 * carries its narrowest scheme. The others are scaled from that, by their errors at the layer's output. */
#include <math.h>

#include "job/mix_samples.h"
#include "job/probes.h"
#include "job/scoring.h"
#include "job/stream_memory.h"
#include "method/awq.h"
#include "method/knapsack.h"
#include "model/decoder.h"

/* More than a layer has sets. On SmolLM2 the choice is then within 2% of that with a lane for each set. */
enum { LANES = 16 };

/* A lane with the errors of some sets, which follow each other. */
typedef struct {
    qn_lane lane;
    qn_mix_set *first, *end;
} track;

/* Until the end, a set's `kl` holds the factor by which its track's KL becomes each scheme's. */
typedef struct {
    qn_mix *mix;
    qn_stream stream;
    qn_statistics statistics;
    qn_probing probing;
    const qn_scheme **narrowest; /* for each module */
    qn_lane before;              /* the stream as it entered the layer; free between layers */
    qn_lane scratch;
    track tracks[LANES]; /* the oldest first */
    size_t live;
} measuring;

static void scale_costs(const track *t, double factor) {
    for (qn_mix_set *set = t->first; set < t->end; set++)
        for (size_t k = 0; k < QN_MAX_MIXED; k++) set->kl[k] *= factor;
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

static qn_status distance(double *out, measuring *m, const track *t, qn_error *err) {
    return qn_lane_distance(out, &t->lane, &m->stream, &m->scratch, err);
}

/* The pair whose sets are fewest for the age of the younger, so that tracks grow with their age. */
static size_t pair_to_merge(const measuring *m) {
    const qn_mix_set *now = m->tracks[m->live - 1].end;
    size_t best = 0;
    double most = -1;
    for (size_t i = 0; i + 1 < m->live; i++) {
        const track *older = &m->tracks[i], *younger = older + 1;
        double age = (double)(now - younger->end) / (double)(younger->end - older->first);
        if (age > most) most = age, best = i;
    }
    return best;
}

/* The sum is scaled down to the larger part, so that the layers stay as linear for it as for a single error. */
static qn_status merge(measuring *m, size_t at, qn_error *err) {
    track *older = &m->tracks[at], younger = older[1];
    double a, b, sum;
    qn_status rc = distance(&a, m, older, err);
    if (rc || (rc = distance(&b, m, &younger, err))) return rc;
    float gain = (float)sqrt(ratio(fmax(a, b), a + b));
    qn_lane_blend(&older->lane, gain, &younger.lane.states, gain, &m->stream);
    qn_lane_blend(&older->lane, 1, &m->stream.states, 1 - 2 * gain, &m->stream);
    if ((rc = distance(&sum, m, older, err))) return rc;
    scale_costs(older, ratio(a, sum));
    scale_costs(&younger, ratio(b, sum));
    older->end = younger.end;
    for (m->live--, at++; at < m->live; at++) m->tracks[at] = m->tracks[at + 1];
    m->tracks[m->live] = younger; /* its buffers serve again */
    return QUERN_OK;
}

static qn_status smooth(measuring *m, const qn_layer *layer, qn_error *err) {
    const qn_awq_grid grid = {.plain = 1, .duo = QN_DEFAULT_GRID - 1};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < layer->place_count; i++) {
        const qn_module *producer = layer->places[i], *consumer = producer ? producer->consumers : NULL;
        while (consumer && !m->narrowest[consumer->index]) consumer = consumer->next_consumer;
        if (!consumer || !producer->smoothable) continue;
        qn_site site = qn_site_of(producer, &m->stream.weights, &m->statistics, m->mix->model);
        rc = qn_awq_smooth(&site, m->narrowest, grid, err);
    }
    return rc;
}

/* Starts the tracks from `fresh` on anew, with scheme `k` where it is offered. The narrowest takes the rest along. */
static qn_status try_scheme(measuring *m, size_t k, size_t fresh, qn_error *err) {
    qn_probe probes[LANES];
    size_t count = 0;
    for (size_t i = 0; i < m->live; i++) {
        track *t = &m->tracks[i];
        if (i < fresh && !k) probes[count++] = (qn_probe){.lane = &t->lane};
        if (i < fresh || !t->first->offered[k]) continue;
        qn_lane_copy(&t->lane, &m->before.states, &m->stream);
        probes[count++] = (qn_probe){&t->lane, t->first, &m->mix->schemes[k].written};
    }
    qn_status rc = qn_probes_run(&m->probing, probes, count, err);
    for (track *t = m->tracks + fresh; !rc && t < m->tracks + m->live; t++)
        if (t->first->offered[k]) rc = distance(&t->first->kl[k], m, t, err);
    return rc;
}

/* `first` to `end` are the sets of the layer, which is loaded. */
static qn_status measure_layer(measuring *m, const qn_layer *layer, qn_mix_set *first, const qn_mix_set *end,
                               qn_error *err) {
    qn_status rc = QUERN_OK;
    while (!rc && m->live > 1 && m->live + (size_t)(end - first) > LANES) rc = merge(m, pair_to_merge(m), err);
    if (rc) return rc;
    size_t fresh = m->live;
    for (qn_mix_set *set = first; set < end; set++, m->live++) {
        m->tracks[m->live].first = set;
        m->tracks[m->live].end = set + 1;
    }
    qn_lane_copy(&m->before, &m->stream.states, &m->stream);
    rc = qn_statistics_begin(&m->statistics, m->stream.device, layer, err);
    if (!rc) rc = qn_stream_pass(&m->stream, qn_statistics_tap(&m->statistics), QN_ADVANCE, err);
    if (!rc) rc = qn_statistics_finish(&m->statistics, err);
    if (!rc) rc = smooth(m, layer, err);
    for (size_t k = m->mix->scheme_count; !rc && k--;) rc = try_scheme(m, k, fresh, err);
    for (const track *t = m->tracks + fresh; !rc && t < m->tracks + m->live; t++)
        scale_costs(t, ratio(1, t->first->kl[qn_mix_narrowest(t->first)]));
    qn_statistics_free(&m->statistics);
    return rc;
}

/* Makes one task of the scoring of all tracks. */
typedef struct {
    qn_monitor *outer;
    size_t done, total;
} relay;

static bool pass_on(void *context, const quern_progress *progress) {
    const relay *r = context;
    qn_error ignored;
    return !qn_progress(r->outer, "scoring the errors", progress->unit,
                        (double)r->done * progress->total + progress->done, (double)r->total * progress->total,
                        &ignored);
}

static qn_status score(measuring *m, qn_error *err) {
    qn_stream *stream = &m->stream;
    for (size_t i = 0; i < m->live; i++) qn_lane_finish(&m->tracks[i].lane, stream);
    qn_status rc = qn_stream_finish(stream, err);
    relay r = {stream->monitor, 0, m->live};
    qn_monitor monitor = {.on_progress = pass_on, .context = &r};
    for (; !rc && r.done < m->live; r.done++) {
        qn_stream pair[] = {*stream, *stream};
        quern_scores scores;
        pair[1].states.hidden = m->tracks[r.done].lane.states.hidden;
        if (!(rc = qn_score(&scores, pair, true, &monitor, err)))
            scale_costs(&m->tracks[r.done], scores.kl < 0 ? 0 : scores.kl);
    }
    qn_monitor_free(&monitor);
    return rc;
}

static size_t widest_input(const qn_mix *mix) {
    size_t widest = 0;
    for (size_t i = 0; i < mix->model->module_count; i++)
        if (mix->set_of[i]) widest = qn_max(widest, mix->model->modules[i].cols);
    return widest;
}

static bool allocate(measuring *m) {
    const qn_mix *mix = m->mix;
    qn_device *device = m->stream.device;
    m->probing.rounded = device->alloc(device, m->stream.batch_tokens * widest_input(mix), sizeof(float));
    m->narrowest = qn_calloc(mix->model->module_count, sizeof *m->narrowest);
    bool allocated = m->probing.rounded && m->narrowest && qn_lane_open(&m->before, &m->stream) &&
                     qn_lane_open(&m->scratch, &m->stream);
    for (size_t i = 0; allocated && i < qn_min(LANES, mix->set_count); i++)
        allocated = qn_lane_open(&m->tracks[i].lane, &m->stream);
    for (size_t i = 0; allocated && i < mix->model->module_count; i++)
        if (mix->set_of[i]) m->narrowest[i] = &mix->schemes[qn_mix_narrowest(mix->set_of[i])].written;
    return allocated;
}

static qn_status check_costs(const qn_mix *mix, qn_error *err) {
    for (const qn_mix_set *set = mix->sets; set < mix->sets + mix->set_count; set++)
        for (size_t k = 0; k < mix->scheme_count; k++)
            if (!isfinite(set->kl[k]))
                return qn_fail(err, QUERN_EINPUT,
                               "%s: the model overflows once this is rounded; check that its weights are sound",
                               set->name);
    return QUERN_OK;
}

/* Takes any pictures through the tower, and loads the decoder's first layer, which starts the stream of the text. */
static qn_status reach_decoder(qn_stream *stream, qn_error *err) {
    const qn_layer *layer = stream->first;
    qn_status rc = QUERN_OK;
    for (; !rc && qn_layer_in_tower(layer); layer = layer->next)
        if (!(rc = qn_stream_load(stream, layer, err))) rc = qn_stream_pass(stream, (qn_tap){0}, QN_ADVANCE, err);
    if (!rc) rc = qn_stream_load(stream, layer, err);
    return rc ? rc : qn_layer_fetch(&stream->ends, stream->model->ends.places[QN_FINAL_NORM], err);
}

static qn_status measure(measuring *m, qn_error *err) {
    qn_mix_set *first = m->mix->sets, *last = first + m->mix->set_count;
    qn_status rc = reach_decoder(&m->stream, err);
    if (!rc && !allocate(m)) rc = qn_fail_memory(err);
    while (first < last && !first->first->layer) first++;
    for (const qn_layer *layer = m->mix->model->layers; !rc && layer; layer = layer->next) {
        qn_mix_set *end = first;
        while (end < last && end->first->layer == layer) end++;
        if (layer != m->stream.weights.layer) rc = qn_stream_load(&m->stream, layer, err);
        if (!rc) rc = measure_layer(m, layer, first, end, err);
        first = end;
    }
    if (!rc) rc = score(m, err);
    return rc ? rc : check_costs(m->mix, err);
}

qn_status qn_mix_measure(qn_mix *mix, qn_device *device, const qn_samples *samples, qn_job *job, qn_error *err) {
    qn_samples picked = {0};
    measuring m = {.mix = mix, .probing = {&m.stream, &m.statistics, .searched = !job->options.strict}};
    qn_status rc = qn_mix_samples_pick(&picked, samples, err);
    if (!rc && qn_samples_tokens(&picked) == picked.count)
        rc = qn_fail(err, QUERN_EINPUT, "--bits: the samples have one token each; use longer data, or --seq-len");
    if (!rc) rc = qn_stream_open(&m.stream, device, mix->model, &picked, &job->monitor, "measuring", err);
    if (!rc) rc = measure(&m, err);
    if (!rc) mix->measured_tokens = qn_samples_tokens(&picked);
    for (size_t i = 0; i < LANES; i++) qn_lane_close(&m.tracks[i].lane, &m.stream);
    qn_lane_close(&m.before, &m.stream);
    qn_lane_close(&m.scratch, &m.stream);
    device->release(device, m.probing.rounded);
    free(m.narrowest);
    qn_stream_close(&m.stream);
    qn_mix_samples_free(&picked);
    return rc;
}

/* The most weights that are rounded at once: a set's, or one expert's. */
static size_t largest_copy(const qn_mix *mix) {
    size_t most = 0;
    for (const qn_mix_set *set = mix->sets; set < mix->sets + mix->set_count; set++) {
        const qn_module *first = set->first;
        if (first->layer)
            most =
                qn_max(most, set->weights / (first->duty == QN_DUTY_EXPERT ? first->layer->dims.routing.experts : 1));
    }
    return most;
}

size_t qn_mix_bytes(const qn_mix *mix, size_t samples, size_t seq_len, size_t picture_tokens) {
    const qn_model *model = mix->model;
    qn_sample_shape shape = qn_mix_samples_shape(samples, seq_len, picture_tokens);
    size_t tokens = shape.samples * (shape.seq_len + picture_tokens), statistics = 0;
    for (size_t i = 0; i < model->dims.layers; i++)
        statistics = qn_max(statistics, qn_statistics_bytes(&model->layers[i]));
    size_t lanes = (qn_min(LANES, mix->set_count) + 2) * tokens * qn_lane_floats(model);
    size_t floats = qn_add(lanes + qn_min(tokens, QN_BATCH_TOKENS) * widest_input(mix), largest_copy(mix));
    size_t stream = qn_add(statistics, qn_stream_bytes(model, shape.samples, shape.seq_len, picture_tokens, false));
    return qn_max(qn_add(qn_mul(floats, sizeof(float)), qn_max(stream, qn_score_bytes(model, tokens))),
                  qn_knapsack_bytes(mix->set_count));
}
