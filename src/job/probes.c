#include "job/probes.h"

#include "method/rounded_copy.h"
#include "model/decoder.h"

typedef enum { FIRST_HALF, EXPERT, SECOND_HALF } stage;

static stage stage_of(const qn_module *module) {
    return module->duty == QN_DUTY_EXPERT ? EXPERT : module->slot < QN_FEED_NORM ? FIRST_HALF : SECOND_HALF;
}

/* A set's slots follow each other. Of the experts, they are those of the one that is loaded. */
static size_t slots_of(const qn_mix_set *set) {
    if (set->first->duty == QN_DUTY_EXPERT) return QN_EXPERT_SLOTS;
    size_t count = 1;
    for (const qn_module *next = set->first->next_fused; next && next != set->first; next = next->next_fused) count++;
    return count;
}

static qn_status run_stage(const qn_probing *p, qn_probe probe, stage s, size_t expert, qn_error *err) {
    qn_stream *stream = p->stream;
    /* Borrowed, but for the rounded copies. The expert is in its slots already, so nothing is read through this. */
    qn_layer_weights weights = stream->weights;
    qn_slot_id first = probe.set ? probe.set->first->slot : QN_NO_SLOT;
    size_t count = probe.set && stage_of(probe.set->first) == s ? slots_of(probe.set) : 0, made = 0;
    qn_status rc = QUERN_OK;
    for (; !rc && made < count; made++) {
        const qn_weights *original = &stream->weights.slots[first + made];
        rc = qn_rounded_copy_make(&weights.slots[first + made], stream->device, original, probe.scheme,
                                  qn_statistics_of(p->statistics, original->module), p->searched, err);
    }
    qn_pass pass = qn_stream_pass_of(stream);
    pass.weights = &weights;
    qn_states states = qn_lane_states(probe.lane, stream);
    pass.states = &states;
    pass.rounded = p->rounded;
    if (!rc && s == EXPERT)
        rc = qn_expert_run(pass, &stream->dispatch, expert, stream->batch_tokens, err);
    else if (!rc)
        rc = qn_stream_sweep(stream, pass, s == FIRST_HALF ? qn_decoder_first_half : qn_decoder_second_half, err);
    while (made) qn_rounded_copy_free(&weights.slots[first + --made], stream->device);
    return rc;
}

static qn_status run_all(const qn_probing *p, const qn_probe *probes, size_t count, stage s, size_t expert,
                         qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++) rc = run_stage(p, probes[i], s, expert, err);
    return rc;
}

static qn_status run_experts(const qn_probing *p, const qn_probe *probes, size_t count, qn_error *err) {
    qn_stream *stream = p->stream;
    const qn_layer *layer = stream->weights.layer;
    for (size_t i = 0; i < count; i++) {
        qn_table *output = probes[i].lane->own.tables[QN_STATE_EXPERT_OUTPUT];
        if (output) qn_table_blend(output, 0, NULL, 0);
    }
    qn_status rc = QUERN_OK;
    for (size_t e = 0; !rc && e < layer->dims.routing.experts; e++) {
        if (!qn_dispatch_count(&stream->dispatch, e)) continue;
        rc = qn_progress(stream->monitor, stream->task, QUERN_UNIT_LAYERS, 0, 0, err);
        if (!rc) rc = qn_expert_fetch(&stream->weights, e, err);
        if (!rc) rc = run_all(p, probes, count, EXPERT, e, err);
    }
    return rc;
}

qn_status qn_probes_run(const qn_probing *probing, const qn_probe *probes, size_t count, qn_error *err) {
    qn_status rc = run_all(probing, probes, count, FIRST_HALF, 0, err);
    if (!rc && count && qn_dims_have(&probing->stream->weights.layer->dims, QN_EXPERTS))
        rc = run_experts(probing, probes, count, err);
    return rc ? rc : run_all(probing, probes, count, SECOND_HALF, 0, err);
}
