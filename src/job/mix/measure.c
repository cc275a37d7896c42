/* What each set's rounding adds to the KL at the output, in one pass over the layers and without gradients.
 *
 * A lane starts where one set is rounded, and carries that error beside the clean stream to the logits. Lanes are few,
 * so as new ones start, older ones merge: their errors are added, and each set's share is noted. By then an error has
 * passed the layers that treat it in its own way, and what follows amplifies its neighbours' alike. A set's lane
 * carries its narrowest scheme. The others are scaled from that, by their errors at the layer's output. */
#include <math.h>

#include "job/mix/samples.h"
#include "job/probes.h"
#include "job/resume/resume.h"
#include "job/scoring.h"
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
    qn_resume *resume;
    track tracks[LANES]; /* the oldest first */
    size_t live;
} measuring;

static void scale_costs(const track *t, double factor) {
    for (qn_mix_set *set = t->first; set < t->end; set++)
        for (size_t k = 0; k < QN_MAX_MIXED; k++) set->kl[k] *= factor;
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

static qn_status distance(double *out, measuring *m, const track *t, qn_error *err) {
    return qn_lane_distance(out, &t->lane, &m->stream, m->probing.rounded, err);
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
    qn_lane_blend(&older->lane, gain, &younger.lane.own, gain);
    qn_lane_blend(&older->lane, 1, &m->stream.states, 1 - 2 * gain);
    if ((rc = distance(&sum, m, older, err))) return rc;
    scale_costs(older, ratio(a, sum));
    scale_costs(&younger, ratio(b, sum));
    older->end[-1].ends_track = false;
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
        qn_lane_copy(&t->lane, &m->before.own);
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
        set->ends_track = true;
    }
    qn_lane_copy(&m->before, &m->stream.states);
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
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < m->live; i++)
        rc = qn_stream_norm_finally(stream, m->tracks[i].lane.own.tables[QN_STATE_HIDDEN], err);
    if (!rc) rc = qn_stream_finish(stream, err);
    relay r = {stream->monitor, 0, m->live};
    qn_monitor monitor = {.on_progress = pass_on, .context = &r};
    for (; !rc && r.done < m->live; r.done++) {
        qn_stream pair[] = {*stream, *stream};
        quern_scores scores;
        pair[1].states = m->tracks[r.done].lane.own;
        if (!(rc = qn_score(&scores, pair, true, &monitor, err)))
            scale_costs(&m->tracks[r.done], scores.kl < 0 ? 0 : scores.kl);
    }
    qn_monitor_free(&monitor);
    return rc;
}

/* Once the stream is in the decoder. */
static qn_status allocate(measuring *m, qn_error *err) {
    const qn_mix *mix = m->mix;
    qn_device *device = m->stream.device;
    if (m->narrowest || qn_layer_in_tower(m->stream.stack)) return QUERN_OK;
    m->probing.rounded =
        device->alloc(device, m->stream.batch_tokens * qn_model_widest_input(mix->model), sizeof(float));
    m->narrowest = qn_calloc(mix->model->module_count, sizeof *m->narrowest);
    qn_status rc = m->probing.rounded && m->narrowest ? qn_lane_open(&m->before, &m->stream, err) : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < qn_min(LANES, mix->set_count); i++)
        rc = qn_lane_open(&m->tracks[i].lane, &m->stream, err);
    for (size_t i = 0; !rc && i < mix->model->module_count; i++)
        if (mix->set_of[i]) m->narrowest[i] = &mix->schemes[qn_mix_narrowest(mix->set_of[i])].written;
    return rc;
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

/* Returns how many there are. */
static size_t list_states(const qn_states *states[1 + LANES], const measuring *m) {
    states[0] = &m->stream.states;
    for (size_t i = 0; i < m->live; i++) states[1 + i] = &m->tracks[i].lane.own;
    return 1 + m->live;
}

static qn_mix_set *first_in_layers(const qn_mix *mix) {
    qn_mix_set *set = mix->sets;
    while (set < mix->sets + mix->set_count && !set->first->layer) set++;
    return set;
}

static qn_status restore(measuring *m, qn_error *err) {
    qn_status rc = allocate(m, err);
    qn_mix_set *first = first_in_layers(m->mix);
    for (qn_mix_set *set = first; set < m->mix->sets + m->mix->set_count && m->live < LANES; set++) {
        if (!set->ends_track) continue;
        m->tracks[m->live].first = first;
        m->tracks[m->live++].end = first = set + 1;
    }
    const qn_states *states[1 + LANES];
    return rc ? rc : qn_resume_restore(m->resume, states, list_states(states, m), err);
}

/* Pictures only pass through the tower. */
static qn_status take_layer(measuring *m, qn_error *err) {
    const qn_layer *layer = m->stream.next;
    if (qn_layer_in_tower(layer)) return qn_stream_advance(&m->stream, err);
    qn_mix_set *first = m->live ? m->tracks[m->live - 1].end : first_in_layers(m->mix), *end = first;
    while (end < m->mix->sets + m->mix->set_count && end->first->layer == layer) end++;
    qn_status rc = qn_stream_load(&m->stream, err);
    if (!rc) rc = allocate(m, err);
    return rc ? rc : measure_layer(m, layer, first, end, err);
}

static qn_status measure(measuring *m, size_t passed, qn_error *err) {
    qn_status rc = passed ? restore(m, err) : QUERN_OK;
    const qn_states *states[1 + LANES];
    while (!rc && m->stream.next)
        if (!(rc = take_layer(m, err)))
            rc = qn_resume_save(m->resume, (qn_milestone){QN_PHASE_MEASURING, ++passed, 0}, states,
                                list_states(states, m), err);
    if (!rc) rc = score(m, err);
    return rc ? rc : check_costs(m->mix, err);
}

qn_status qn_mix_measure(qn_mix *mix, qn_device *device, const qn_samples *samples, qn_job *job, qn_resume *resume,
                         qn_error *err) {
    if (resume->start.phase > QN_PHASE_MEASURING) return check_costs(mix, err);
    qn_samples picked = {0};
    measuring m = {
        .mix = mix, .probing = {&m.stream, &m.statistics, .searched = !job->options.strict}, .resume = resume};
    qn_stream_setting setting = {device, &job->room, &job->monitor, "measuring"};
    size_t passed = qn_resume_passed(resume, QN_PHASE_MEASURING);
    qn_status rc = qn_mix_samples_pick(&picked, samples, err);
    if (!rc && qn_samples_tokens(&picked) == picked.count)
        rc = qn_fail(err, QUERN_EINPUT, "--bits: the samples have one token each; use longer data, or --seq-len");
    if (!rc) rc = qn_stream_open(&m.stream, setting, mix->model, &picked, passed, err);
    if (!rc) rc = measure(&m, passed, err);
    if (!rc) mix->measured_tokens = qn_samples_tokens(&picked);
    for (size_t i = 0; i < LANES; i++) qn_lane_close(&m.tracks[i].lane);
    qn_lane_close(&m.before);
    device->release(device, m.probing.rounded);
    free(m.narrowest);
    qn_stream_close(&m.stream);
    qn_mix_samples_free(&picked);
    rc = qn_room_status(&job->room, rc, err);
    return rc ? rc : qn_resume_save(resume, (qn_milestone){.phase = QN_PHASE_CALIBRATING}, NULL, 0, err);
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

qn_needs qn_mix_needs(const qn_mix *mix, qn_workload all, const qn_room *room) {
    const qn_model *model = mix->model;
    qn_workload load = qn_mix_samples_workload(all);
    size_t statistics = 0;
    for (size_t i = 0; i < model->dims.layers; i++)
        statistics =
            qn_max(statistics, qn_statistics_bytes(&model->layers[i]) + qn_layer_factor_bytes(&model->layers[i]));
    qn_needs layers = qn_stream_needs(model, load, room, false), lane = qn_lane_needs(model, load.tokens, room);
    layers.memory =
        qn_add(layers.memory, qn_add(statistics, qn_mul(largest_copy(mix), sizeof(float) + 1 /* for its codes */)));
    qn_needs needs = qn_needs_most(layers, qn_score_needs(model, load.tokens, room, 1));
    for (size_t i = 0; i <= qn_min(LANES, mix->set_count); i++) needs = qn_needs_sum(needs, lane);
    needs.memory = qn_add(
        needs.memory, qn_mul(qn_largest_batch(load.tokens, room), qn_model_widest_input(mix->model) * sizeof(float)));
    return qn_needs_most(needs, qn_needs_memory(qn_knapsack_bytes(mix->set_count)));
}
