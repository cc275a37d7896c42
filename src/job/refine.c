#include "job/refine.h"

#include "method/refit.h"
#include "method/token_weights.h"
#include "model/decoder.h"

enum { ORIGINAL, QUANTIZED, SIDES };

typedef struct {
    qn_rounding r; /* of the quantized side's weights */
    qn_device *device;
    const qn_layer *layer;
    qn_stream *streams[SIDES];
    qn_hessians hessians;
    /* For one batch */
    QN_DEV float *inputs[SIDES], *before[SIDES], *owed, *rounded;
    qn_token_weights token_weights;
} refining;

/* The Linears that share an input, and are quantized. */
typedef struct {
    const qn_module *leader, *members[QN_SLOTS];
    size_t count;
    bool writes_stream; /* the one member's output is added to the residual stream as it is */
    qn_refit refit;
} stage;

static bool writes_stream(const qn_module *module) {
    const qn_dims *dims = &module->layer->dims;
    bool beside_experts = module->slot >= QN_FEED_NORM && qn_dims_have(dims, QN_EXPERTS);
    return qn_slots[module->slot].ends_block && !qn_dims_have(dims, QN_POST_NORMS) && !beside_experts;
}

/* Its drift is cheaper to take at its output than at its input. */
static bool is_narrow(const qn_module *module) {
    return module->rows <= qn_min(module->cols / 2, module->layer->dims.hidden);
}

/* False if the module leads no quantized Linear. */
static bool find_stage(stage *s, const refining *f, const qn_module *leader) {
    *s = (stage){.leader = leader};
    for (qn_slot_id slot = leader ? leader->slot : QN_SLOTS; slot < QN_SLOTS; slot++) {
        const qn_module *module = f->layer->places[qn_place(slot, leader->expert)];
        if (module && module->leader == leader && qn_plan_feeds_back(f->r.plan, module))
            s->members[s->count++] = module;
    }
    s->writes_stream = s->count && writes_stream(leader);
    return s->count > 0;
}

static const qn_weights *weights_of(const refining *f, const qn_module *module) {
    return &f->r.loaded->slots[module->slot];
}

static qn_status begin_stage(stage *s, refining *f, qn_error *err) {
    qn_hessian *hessian = qn_hessian_of(&f->hessians, s->leader);
    const qn_module *first = s->members[0];
    bool by_output = s->writes_stream || (s->count == 1 && is_narrow(first));
    qn_status rc = qn_hessian_begin(hessian, f->device, s->leader, err);
    hessian->input = qn_statistics_of(f->r.statistics, s->leader);
    for (size_t i = 0; !rc && i < s->count; i++) {
        const qn_module *member = s->members[i];
        rc = qn_activation_rounding(&f->r.loaded->slots[member->slot].input, member,
                                    &f->r.plan->schemes[member->index]->inputs, hessian->input, err);
    }
    return rc ? rc : qn_refit_begin(&s->refit, f->device, hessian, by_output ? weights_of(f, first) : NULL, err);
}

/* Adds the batch whose inputs have been caught. */
static void add_batch(const stage *s, const refining *f, qn_batch batch, const float *weights) {
    qn_device *device = f->device;
    const qn_input_rounding *rounding = &weights_of(f, s->members[0])->input;
    size_t tokens = qn_batch_tokens(batch);
    float *z = f->inputs[QUANTIZED];
    if (rounding->active) qn_input_rounding_apply(rounding, device, z, z, batch, s->leader->cols);
    if (s->refit.only) device->blend(device, f->owed, 0, NULL, 0, tokens * s->members[0]->rows);
    if (s->writes_stream) {
        device->blend(device, f->owed, 1, f->before[ORIGINAL], 1, tokens * f->layer->dims.hidden);
        device->blend(device, f->owed, 1, f->before[QUANTIZED], -1, tokens * f->layer->dims.hidden);
    }
    qn_refit_add(&s->refit, (qn_refit_tokens){batch, f->inputs[ORIGINAL], z, f->owed, weights});
}

/* All are refitted before any is rounded, since fused ones share a global scale. */
static qn_status round_stage(const stage *s, const refining *f, qn_error *err) {
    qn_status rc = qn_refit_factor(&s->refit, err);
    for (size_t i = 0; !rc && i < s->count; i++) rc = qn_refit_apply(&s->refit, weights_of(f, s->members[i]), err);
    for (size_t i = 0; !rc && i < s->count; i++) rc = qn_round_module(&f->r, s->members[i], err);
    return rc;
}

static void end_stage(stage *s, refining *f) {
    qn_hessian_free(qn_hessian_of(&f->hessians, s->leader), f->device);
    qn_refit_free(&s->refit);
}

typedef struct {
    qn_device *device;
    qn_stop stop;
    QN_DEV float *to;
    qn_batch batch; /* as the Linear sees it: a tower's merger has fewer rows than its layer */
} catcher;

static void catch_input(void *context, const qn_module *module, const float *x, qn_batch batch) {
    catcher *c = context;
    if (module != c->stop.module) return;
    c->device->copy(c->device, c->to, x, qn_batch_tokens(batch) * module->cols);
    c->batch = batch;
}

/* The streams have no room to round inputs, which the source does not ask for. */
static qn_pass pass_of(const refining *f, size_t side) {
    qn_pass pass = qn_stream_pass_of(f->streams[side]);
    pass.rounded = f->rounded;
    return pass;
}

static qn_pass catching(catcher *c, const refining *f, size_t side, const stage *s, bool stops) {
    qn_pass pass = pass_of(f, side);
    *c = (catcher){f->device, {s->leader, false}, f->inputs[side], {0}};
    pass.tap = (qn_tap){catch_input, c};
    pass.stop = stops ? &c->stop : NULL;
    return pass;
}

/* Outside the experts */

typedef void half(const qn_pass *pass);

static qn_batch catch_batch(const refining *f, size_t side, const stage *s, half *run, qn_batch batch, bool advances) {
    catcher c;
    qn_pass pass = catching(&c, f, side, s, !advances);
    pass.batch = batch;
    pass.tokens = qn_batch_tokens(batch);
    float *hidden = qn_pass_edit(&pass, QN_STATE_HIDDEN);
    f->device->copy(f->device, f->before[side], hidden, pass.tokens * pass.dims->hidden);
    run(&pass);
    if (!advances) f->device->copy(f->device, hidden, f->before[side], pass.tokens * pass.dims->hidden);
    return c.batch;
}

static qn_status weigh_tokens(const refining *f, qn_batch batch, qn_error *err) {
    qn_table *hidden = f->streams[ORIGINAL]->states.tables[QN_STATE_HIDDEN];
    const float *states = qn_table_read(hidden, batch.starts[0], qn_batch_tokens(batch));
    return qn_token_weights_find(&f->token_weights, f->device, states, f->owed, qn_batch_tokens(batch), err);
}

static qn_status take_batch(const stage *s, const refining *f, half *run, qn_batch batch, bool is_last, qn_error *err) {
    catch_batch(f, ORIGINAL, s, run, batch, is_last);
    qn_batch seen = catch_batch(f, QUANTIZED, s, run, batch, false);
    qn_status rc = s->writes_stream ? weigh_tokens(f, batch, err) : QUERN_OK;
    if (!rc) add_batch(s, f, seen, s->writes_stream ? f->token_weights.factors : NULL);
    return rc ? rc : qn_round_ask(&f->r, err);
}

static qn_status run_stage(stage *s, refining *f, half *run, bool is_last, qn_error *err) {
    const qn_stream *stream = f->streams[ORIGINAL];
    qn_status rc = begin_stage(s, f, err);
    for (qn_batch batch = {0}; !rc && qn_stream_next_batch(stream, &batch);)
        rc = take_batch(s, f, run, batch, is_last, err);
    if (!rc) rc = round_stage(s, f, err);
    end_stage(s, f);
    return rc;
}

static qn_status advance(const refining *f, size_t side, half *run, qn_error *err) {
    return qn_stream_sweep(f->streams[side], pass_of(f, side), run, err);
}

/* The original moves on during the last stage, which saves it a pass. */
static qn_status refine_half(refining *f, half *run, qn_slot_id first, qn_slot_id end, qn_error *err) {
    stage s;
    while (end > first && !find_stage(&s, f, f->layer->places[end - 1])) end--;
    qn_status rc = end > first ? QUERN_OK : advance(f, ORIGINAL, run, err);
    for (qn_slot_id slot = first; !rc && slot < end; slot++)
        if (find_stage(&s, f, f->layer->places[slot])) rc = run_stage(&s, f, run, slot + 1 == end, err);
    return rc ? rc : advance(f, QUANTIZED, run, err);
}

/* The experts */

/* Both sides are shown the tokens that the quantized one routes here. */
static qn_status run_expert_stage(stage *s, refining *f, qn_error *err) {
    const qn_stream *stream = f->streams[QUANTIZED];
    qn_status rc = begin_stage(s, f, err);
    qn_expert_rows rows = qn_expert_rows_of(&stream->dispatch, s->leader->expert, stream->batch_tokens, true);
    for (; !rc && qn_expert_next_rows(&rows); rc = qn_round_ask(&f->r, err)) {
        for (size_t side = 0; side < SIDES; side++) {
            catcher c;
            qn_expert_run_rows(catching(&c, f, side, s, true), &rows);
        }
        add_batch(s, f, (qn_batch){(size_t[]){0, rows.count}, 1}, NULL);
    }
    if (!rc) rc = round_stage(s, f, err);
    end_stage(s, f);
    return rc;
}

static qn_status refine_expert(refining *f, size_t expert, qn_error *err) {
    qn_status rc = QUERN_OK;
    stage s;
    for (size_t side = 0; !rc && side < SIDES; side++) rc = qn_expert_fetch(&f->streams[side]->weights, expert, err);
    for (qn_slot_id slot = QN_EXPERT_GATE; !rc && slot < QN_SLOTS; slot++)
        if (find_stage(&s, f, f->layer->places[qn_place(slot, expert)])) rc = run_expert_stage(&s, f, err);
    for (size_t side = 0; !rc && side < SIDES; side++)
        rc = qn_stream_run_expert(f->streams[side], pass_of(f, side), expert, err);
    return rc;
}

static qn_status refine_experts(refining *f, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t side = 0; !rc && side < SIDES; side++) rc = qn_stream_dispatch(f->streams[side], pass_of(f, side), err);
    for (size_t e = 0; !rc && e < f->layer->dims.routing.experts; e++) rc = refine_expert(f, e, err);
    return rc;
}

static qn_status refine_halves(refining *f, qn_error *err) {
    if (f->layer->dims.stage) return refine_half(f, qn_decoder_first_half, QN_PATCH_KERNEL, QN_EXPERT_GATE, err);
    qn_status rc = refine_half(f, qn_decoder_first_half, QN_MIX_NORM, QN_FEED_NORM, err);
    if (!rc && qn_dims_have(&f->layer->dims, QN_EXPERTS)) rc = refine_experts(f, err);
    return rc ? rc : refine_half(f, qn_decoder_second_half, QN_FEED_NORM, QN_PATCH_KERNEL, err);
}

static qn_status refine(refining *f, qn_error *err) {
    qn_status rc = refine_halves(f, err);
    for (size_t i = 0; !rc && i < f->layer->place_count; i++) {
        const qn_module *module = f->layer->places[i];
        if (module && !qn_plan_feeds_back(f->r.plan, module)) rc = qn_round_module(&f->r, module, err);
    }
    return rc;
}

static size_t widest_input(const qn_layer *layer) {
    size_t widest = layer->dims.hidden;
    for (size_t slot = 0; slot < QN_SLOTS; slot++)
        if (layer->places[slot] && layer->places[slot]->kind == QN_LINEAR)
            widest = qn_max(widest, layer->places[slot]->cols);
    return widest;
}

/* The arrays for a batch share one buffer. */
static size_t batch_floats(const qn_layer *layer, size_t tokens) {
    return qn_mul(tokens, (SIDES + 1) * (widest_input(layer) + layer->dims.hidden));
}

static void lay_out(refining *f, QN_DEV float *buffer, size_t tokens) {
    size_t hidden = f->layer->dims.hidden, widest = widest_input(f->layer);
    float **wide[] = {&f->inputs[ORIGINAL], &f->inputs[QUANTIZED], &f->rounded};
    float **narrow[] = {&f->before[ORIGINAL], &f->before[QUANTIZED], &f->owed};
    for (size_t i = 0; i <= SIDES; i++, buffer += tokens * (widest + hidden)) {
        *wide[i] = buffer;
        *narrow[i] = buffer + tokens * widest;
    }
}

qn_status qn_refine_layer(qn_rounding rounding, qn_stream *original, qn_stream *quantized, qn_error *err) {
    qn_device *device = original->device;
    refining f = {rounding, device, original->weights.layer, {original, quantized}, .hessians = {.device = device}};
    f.r.loaded = &quantized->weights;
    f.r.hessians = &f.hessians;
    f.r.keeps_rounded = true;
    float *buffer = device->alloc(device, batch_floats(f.layer, original->batch_tokens), sizeof(float));
    if (!buffer) return qn_fail_memory(err);
    lay_out(&f, buffer, original->batch_tokens);
    qn_status rc = qn_token_weights_begin(&f.token_weights, device, original->batch_tokens, f.layer->dims.hidden, err);
    if (!rc) rc = qn_stream_load(quantized, err);
    if (!rc) rc = qn_layer_follow(&quantized->weights, &original->weights, err);
    if (!rc) rc = refine(&f, err);
    device->release(device, buffer);
    qn_token_weights_free(&f.token_weights, device);
    return rc;
}

size_t qn_refine_bytes(const qn_plan *plan, const qn_layer *layer, size_t batch_tokens) {
    size_t most = 0;
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        if (!module || !qn_plan_feeds_back(plan, module)) continue;
        size_t drift = writes_stream(module) || is_narrow(module) ? module->rows : module->cols;
        most = qn_max(most, qn_mul(module->cols, 2 * module->cols + drift));
    }
    return qn_mul(qn_add(most, batch_floats(layer, batch_tokens)), sizeof(float));
}
