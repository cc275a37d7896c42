#include "job/scoring.h"

#include <math.h>

enum { SLICE_TOKENS = 1024, MAX_STREAMS = 2, NO_TARGET = -1 };

static const char TASK[] = "scoring";

typedef struct {
    QN_DEV float *head, *logits;
    QN_DEV qn_softmax_sums *running;
    qn_softmax_sums *sums;
} side;

typedef struct {
    qn_device *device;
    const qn_stream *streams;
    size_t count, tokens, slice_ids, slice_tokens;
    int32_t *targets;
    side sides[MAX_STREAMS];
} scoring;

static bool allocate(scoring *s) {
    const qn_samples *samples = s->streams->samples;
    qn_device *device = s->device;
    if (!(s->targets = qn_calloc(s->tokens, sizeof *s->targets))) return false;
    for (size_t t = 1; t < s->tokens; t++) s->targets[t - 1] = samples->ids[t];
    for (size_t i = 1; i <= samples->count; i++) s->targets[samples->starts[i] - 1] = NO_TARGET;
    /* A quantized head can be cut only at some rows, and both must be cut at the same. */
    for (size_t before = 0; before != s->slice_ids;) {
        before = s->slice_ids;
        for (size_t i = 0; i < s->count; i++) s->slice_ids = qn_module_cut(s->streams[i].model->head, s->slice_ids);
    }
    s->slice_ids = qn_min(s->slice_ids, s->streams->model->dims.vocab);
    for (size_t i = 0; i < s->count; i++) {
        side *own = &s->sides[i];
        own->head = device->alloc(device, s->slice_ids * s->streams[i].model->dims.hidden, sizeof(float));
        own->logits = device->alloc(device, s->slice_ids * s->slice_tokens, sizeof(float));
        own->running = device->alloc(device, s->tokens, sizeof *own->running);
        own->sums = qn_calloc(s->tokens, sizeof *own->sums);
        if (!own->head || !own->logits || !own->running || !own->sums) return false;
    }
    return true;
}

static qn_status add_slice(const scoring *s, size_t first_id, size_t ids, qn_error *err) {
    qn_device *device = s->device;
    for (size_t i = 0; i < s->count; i++) {
        qn_status rc = qn_module_load_rows(s->sides[i].head, device, s->streams[i].model->head, first_id, ids, err);
        if (rc) return rc;
    }
    for (size_t first = 0; first < s->tokens; first += s->slice_tokens) {
        size_t tokens = qn_min(s->slice_tokens, s->tokens - first);
        for (size_t i = 0; i < s->count; i++) {
            const qn_dims *dims = &s->streams[i].model->dims;
            const float *hidden = qn_table_read(s->streams[i].states.tables[QN_STATE_HIDDEN], first, tokens);
            device->linear(device, s->sides[i].logits, hidden, s->sides[i].head, NULL, tokens, ids, dims->hidden,
                           false);
            if (dims->logit_cap > 0) device->soft_cap(device, s->sides[i].logits, dims->logit_cap, tokens * ids);
        }
        for (size_t i = 0; i < s->count; i++) {
            qn_logit_slice slice = {
                s->sides[i].logits, i ? NULL : s->sides[1].logits, s->targets + first, tokens, ids, first_id};
            device->add_logits(device, s->sides[i].running + first, &slice);
        }
    }
    return QUERN_OK;
}

static double log_normalizer(const qn_softmax_sums *sums) { return sums->peak + log(sums->sum); }

typedef enum { SOURCE_LOSS, LOSS, ADDED_LOSS, KL, AGREEMENT } figure;

static double figure_at(const scoring *s, figure which, size_t t) {
    const qn_softmax_sums *source = &s->sides[0].sums[t], *last = &s->sides[s->count - 1].sums[t];
    switch (which) {
    case SOURCE_LOSS: return log_normalizer(source) - source->target;
    case LOSS: return log_normalizer(last) - last->target;
    case ADDED_LOSS: return figure_at(s, LOSS, t) - figure_at(s, SOURCE_LOSS, t);
    case KL: return source->gap / source->sum - log_normalizer(source) + log_normalizer(last);
    default: return source->best == last->best;
    }
}

static double sum_over(size_t *counted, const scoring *s, figure which, size_t first, size_t end) {
    double sum = 0;
    *counted = 0;
    for (size_t t = first; t < end; t++) {
        if (s->targets[t] == NO_TARGET) continue;
        sum += figure_at(s, which, t);
        ++*counted;
    }
    return sum;
}

typedef struct {
    double mean, error;
    size_t tokens, samples;
} estimate;

/* The tokens of a sample are correlated, so the standard error comes from the samples' summed deviations. */
static estimate estimate_of(const scoring *s, figure which) {
    const qn_samples *samples = s->streams->samples;
    size_t counted;
    double sum = sum_over(&counted, s, which, 0, s->tokens), squares = 0;
    estimate e = {.mean = sum / (double)counted, .tokens = counted};
    for (size_t i = 0; i < samples->count; i++) {
        sum = sum_over(&counted, s, which, samples->starts[i], samples->starts[i + 1]);
        double deviation = sum - e.mean * (double)counted;
        squares += deviation * deviation;
        e.samples += counted > 0;
    }
    e.error = e.samples > 1 ? sqrt(squares * (double)e.samples / (double)(e.samples - 1)) / (double)e.tokens : NAN;
    return e;
}

static estimate exponential(estimate e) { return (estimate){exp(e.mean), exp(e.mean) * e.error, e.tokens, e.samples}; }

static quern_scores average(const scoring *s) {
    estimate perplexity = exponential(estimate_of(s, LOSS));
    quern_scores scores = {.tokens = perplexity.tokens,
                           .samples = perplexity.samples,
                           .perplexity = perplexity.mean,
                           .perplexity_stderr = perplexity.error,
                           .compared = s->count > 1};
    if (!scores.compared) return scores;
    estimate source = exponential(estimate_of(s, SOURCE_LOSS)), ratio = exponential(estimate_of(s, ADDED_LOSS));
    estimate kl = estimate_of(s, KL), top1 = estimate_of(s, AGREEMENT);
    scores.source_perplexity = source.mean;
    scores.source_perplexity_stderr = source.error;
    scores.perplexity_ratio = ratio.mean;
    scores.perplexity_ratio_stderr = ratio.error;
    scores.kl = kl.mean;
    scores.kl_stderr = kl.error;
    scores.top1 = top1.mean;
    scores.top1_stderr = top1.error;
    return scores;
}

static qn_status gather(const scoring *s, qn_monitor *monitor, qn_error *err) {
    size_t vocab = s->streams->model->dims.vocab;
    double tokens = (double)s->tokens;
    qn_status rc = QUERN_OK;
    for (size_t first = 0; !rc && first < vocab; first += s->slice_ids)
        if (!(rc = qn_progress(monitor, TASK, QUERN_UNIT_TOKENS, tokens * (double)first / (double)vocab, tokens, err)))
            rc = add_slice(s, first, qn_min(s->slice_ids, vocab - first), err);
    for (size_t i = 0; !rc && i < s->count; i++)
        rc = s->device->download_bytes(s->device, s->sides[i].sums, s->sides[i].running,
                                       s->tokens * sizeof(qn_softmax_sums), err);
    return rc ? rc : qn_progress(monitor, TASK, QUERN_UNIT_TOKENS, tokens, tokens, err);
}

qn_status qn_score(quern_scores *scores, const qn_stream *streams, bool compared, qn_monitor *monitor, qn_error *err) {
    size_t count = compared ? 2 : 1;
    scoring s = {.device = streams->device,
                 .streams = streams,
                 .count = count,
                 .slice_ids = QN_SCORED_IDS,
                 .slice_tokens = qn_min(SLICE_TOKENS, streams->batch_tokens),
                 .tokens = qn_samples_tokens(streams->samples)};
    qn_status rc = allocate(&s) ? gather(&s, monitor, err) : qn_fail_memory(err);
    if (!(rc = qn_room_status(streams->room, rc, err))) *scores = average(&s);
    for (size_t i = 0; i < count; i++) {
        s.device->release(s.device, s.sides[i].head);
        s.device->release(s.device, s.sides[i].logits);
        s.device->release(s.device, s.sides[i].running);
        free(s.sides[i].sums);
    }
    free(s.targets);
    return rc;
}

qn_needs qn_score_needs(const qn_model *model, qn_rows tokens, const qn_room *room, size_t streams) {
    size_t slice_ids = qn_min(QN_SCORED_IDS, model->dims.vocab);
    size_t floats = qn_mul(slice_ids, model->dims.hidden + qn_min(SLICE_TOKENS, qn_largest_batch(tokens, room)));
    size_t sums = qn_mul(tokens.total, sizeof(qn_softmax_sums) * MAX_STREAMS);
    qn_needs needs = qn_needs_sum(qn_needs_memory(qn_add(qn_mul(floats, MAX_STREAMS * sizeof(float)), sums)),
                                  qn_needs_held(qn_add(sums, qn_mul(tokens.total, sizeof(int32_t)))));
    for (; streams; streams--)
        needs = qn_needs_sum(needs, qn_stream_states_needs(model, tokens, room, QN_FINAL_STATES));
    return needs;
}
