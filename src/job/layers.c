#include "job/layers.h"

#include "job/feedback.h"
#include "job/refine.h"
#include "job/sites.h"
#include "job/stream_memory.h"

static const char TASK[] = "quantizing";

typedef qn_status module_step(const qn_rounding *r, const qn_module *module, qn_error *err);

/* Takes the modules one by one, and counts progress in the bytes of their weights. */
static qn_status for_each_module(const qn_rounding *r, const char *task, module_step *step, qn_error *err) {
    const qn_model *model = r->plan->model;
    const qn_module *end = model->modules + model->module_count;
    double done = 0, total = 0;
    for (const qn_module *module = model->modules; module < end; module++)
        total += module->weight ? (double)module->weight->bytes : 0;
    qn_status rc = qn_progress(r->monitor, task, QUERN_UNIT_BYTES, 0, total, err);
    for (const qn_module *module = model->modules; !rc && module < end; module++) {
        if ((rc = step(r, module, err)) || !module->weight) continue;
        rc = qn_progress(r->monitor, task, QUERN_UNIT_BYTES, done += (double)module->weight->bytes, total, err);
    }
    return rc;
}

static qn_status check_module(const qn_rounding *r, const qn_module *module, qn_error *err) {
    return qn_module_check(r->out->device, module, err);
}

static qn_status smooth(const qn_rounding *r, const qn_module *producer, qn_error *err) {
    return qn_sites_smooth(r->plan, producer, r->loaded, r->statistics, err);
}

static qn_status for_each_place(const qn_rounding *r, const qn_layer *layer, module_step *step, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < layer->place_count; i++)
        if (layer->places[i] && !(rc = qn_round_ask(r, err))) rc = step(r, layer->places[i], err);
    return rc;
}

/* Under --strict, static scales come from the recipe's observers. `module` may be NULL. */
static bool is_watched(const qn_plan *plan, const qn_module *module) {
    const qn_group *group = module ? plan->groups[module->index] : NULL;
    return plan->strict && group && qn_args_need_data(&group->scheme.inputs);
}

/* Sets `r->watch` if the layer has any such scales. */
static qn_status start_watch(qn_watch *watch, qn_rounding *r, const qn_layer *layer, qn_error *err) {
    *watch = (qn_watch){r->out->device, qn_calloc(layer->place_count, sizeof *watch->places), layer->place_count,
                        .err = err};
    if (!watch->places) return qn_fail_memory(err);
    for (size_t i = 0; i < layer->place_count; i++) {
        if (!is_watched(r->plan, layer->places[i])) continue;
        const qn_group *group = r->plan->groups[layer->places[i]->index];
        watch->places[i] = (struct qn_watched){.args = &group->scheme.inputs, .observer = &group->input_observer};
        r->watch = watch;
    }
    return QUERN_OK;
}

static bool has_feedback(const qn_plan *plan, const qn_layer *layer) {
    for (size_t i = 0; i < layer->place_count; i++)
        if (layer->places[i] && qn_plan_feeds_back(plan, layer->places[i])) return true;
    return false;
}

/* Whether the pass that gathers statistics cannot also make the next layer's input. */
static bool rehearses(const qn_plan *plan, const qn_layer *layer) {
    for (size_t i = 0; i < layer->place_count; i++)
        if (is_watched(plan, layer->places[i])) return true;
    return plan->refine || (plan->strict && has_feedback(plan, layer));
}

static qn_status gather_and_smooth(const qn_rounding *r, qn_stream *stream, qn_error *err) {
    qn_pass_kind kind = rehearses(r->plan, stream->weights.layer) ? QN_REHEARSE : QN_ADVANCE;
    r->hessians->next = qn_statistics_tap(r->statistics);
    qn_status rc = qn_stream_pass(stream, qn_hessians_tap(r->hessians), kind, err);
    if (!rc) rc = qn_statistics_finish(r->statistics, err);
    return rc ? rc : for_each_place(r, stream->weights.layer, smooth, err);
}

/* Smoothing leaves a layer's output as it was, so the pass that gathers statistics also makes the next input. Only
 * --strict needs more: its observers go sample by sample and must see the inputs as smoothing left them, and after its
 * GPTQ the next layer sees the output of the rounded weights. */
static qn_status quantize_layer(qn_rounding r, qn_stream *stream, qn_watch *watch, qn_error *err) {
    const qn_layer *layer = stream->weights.layer;
    r.keeps_rounded = r.plan->strict && has_feedback(r.plan, layer);
    qn_status rc = qn_feedback_begin(&r, layer, err);
    if (!rc) rc = gather_and_smooth(&r, stream, err);
    if (!rc && r.watch &&
        !(rc = qn_stream_pass(stream, qn_watch_tap(watch), r.keeps_rounded ? QN_REHEARSE : QN_ADVANCE, err)))
        rc = watch->status;
    if (!rc) rc = qn_feedback_round_layer(&r, stream, !r.watch, err);
    return rc || !r.keeps_rounded ? rc : qn_stream_pass(stream, (qn_tap){0}, QN_ADVANCE, err);
}

/* `quantized` is the second stream of --refine, or NULL. */
static qn_status calibrate_layer(qn_rounding r, qn_stream *stream, qn_stream *quantized, const qn_layer *layer,
                                 qn_error *err) {
    qn_statistics statistics = {0};
    qn_hessians hessians = {.device = stream->device};
    qn_watch watch;
    r.loaded = &stream->weights;
    r.statistics = &statistics;
    r.hessians = &hessians;
    qn_status rc = start_watch(&watch, &r, layer, err);
    if (!rc) rc = qn_statistics_begin(&statistics, stream->device, layer, err);
    if (!rc && qn_sites_need_tokens(r.plan)) rc = qn_statistics_keep_tokens(&statistics, err);
    if (!rc) rc = qn_stream_load(stream, layer, err);
    if (!rc && !quantized) rc = quantize_layer(r, stream, &watch, err);
    if (!rc && quantized && !(rc = gather_and_smooth(&r, stream, err))) rc = qn_refine_layer(r, stream, quantized, err);
    qn_watch_free(&watch);
    qn_hessians_free(&hessians);
    qn_statistics_free(&statistics);
    return rc;
}

/* The embedding and the head can each be larger than a layer, so they stream from the source. */
static qn_status calibrate_ends(qn_rounding r, qn_stream *stream, qn_error *err) {
    const qn_model *model = r.plan->model;
    qn_statistics statistics = {0};
    qn_hessians hessians = {.device = stream->device};
    qn_watch watch;
    r.statistics = &statistics;
    r.hessians = &hessians;
    qn_status rc = start_watch(&watch, &r, &model->ends, err);
    if (!rc) rc = qn_statistics_begin(&statistics, stream->device, &model->ends, err);
    if (!rc) rc = qn_stream_finish(stream, err);
    if (!rc && !(rc = qn_feedback_begin(&r, &model->ends, err))) {
        hessians.next = qn_statistics_tap(&statistics);
        qn_stream_show(stream, qn_hessians_tap(&hessians));
        qn_stream_show(stream, qn_watch_tap(&watch));
        if (!(rc = watch.status)) rc = qn_statistics_finish(&statistics, err);
    }
    if (!rc) rc = for_each_place(&r, &model->ends, qn_round_module, err);
    qn_watch_free(&watch);
    qn_hessians_free(&hessians);
    qn_statistics_free(&statistics);
    return rc;
}

/* Choices of smoothing and of weight scales are as good from rough statistics. What is stored from them or fitted to
 * them is not, and nor is what promises llm-compressor's bytes. */
static bool only_guides_searches(const qn_plan *plan) {
    for (const qn_module *m = plan->model->modules; m < plan->model->modules + plan->model->module_count; m++) {
        const qn_scheme *scheme = plan->schemes[m->index];
        if (scheme && (qn_args_need_data(&scheme->inputs) || qn_plan_feeds_back(plan, m))) return false;
    }
    return qn_plan_searches_scales(plan) && !plan->refine;
}

static qn_status calibrate(const qn_rounding *r, const qn_samples *samples, qn_error *err) {
    const qn_model *model = r->plan->model;
    qn_stream stream = {0}, second = {0}, *quantized = r->plan->refine ? &second : NULL;
    qn_status rc = qn_feedback_check_tokens(r->plan, qn_samples_tokens(samples), r->monitor, err);
    /* One more reading of the weights costs little beside the run, which a NaN in the last layer would waste. */
    if (!rc) rc = for_each_module(r, "checking weights", check_module, err);
    if (!rc) rc = qn_stream_open(&stream, r->out->device, model, samples, r->monitor, TASK, err);
    if (!rc && quantized) rc = qn_stream_open(quantized, r->out->device, model, samples, r->monitor, TASK, err);
    for (const qn_layer *layer = r->plan->calibrates_tower ? stream.first : model->layers; !rc && layer;
         layer = layer->next) {
        rc = calibrate_layer(*r, &stream, quantized, layer, err);
        if (!rc)
            rc = qn_journal_routing(r->out->journal, layer, quantized ? &quantized->dispatch : &stream.dispatch, err);
    }
    qn_stream_close(&second);
    if (!rc) rc = calibrate_ends(*r, &stream, err);
    qn_stream_close(&stream);
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++)
        if (!qn_plan_calibrates(r->plan, module) && !(rc = qn_round_ask(r, err))) rc = qn_round_module(r, module, err);
    return rc;
}

qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_monitor *monitor,
                             qn_error *err) {
    qn_rounding r = {out, plan, monitor, .global_scales = qn_calloc(plan->model->module_count, sizeof(float))};
    if (!r.global_scales) return qn_fail_memory(err);
    out->device->allow_coarse(out->device, only_guides_searches(plan));
    qn_status rc = plan->needs_data ? calibrate(&r, samples, err) : for_each_module(&r, TASK, qn_round_module, err);
    out->device->allow_coarse(out->device, false);
    free(r.global_scales);
    return rc;
}

size_t qn_layers_bytes(const qn_plan *plan, const quern_options *o) {
    const qn_model *model = plan->model;
    size_t picture_tokens = qn_stream_picture_tokens(model, o), most = 0;
    size_t longest = o->seq_len + picture_tokens, batch = qn_largest_batch(qn_mul(o->samples, longest), longest);
    bool any_rehearses = false;
    for (const qn_layer *layer = qn_model_first_layer(model, plan->calibrates_tower); layer; layer = layer->next) {
        size_t kept = qn_sites_need_tokens(plan) ? qn_statistics_kept_bytes(layer) : 0;
        size_t rounding = plan->refine ? qn_refine_bytes(plan, layer, batch) : qn_feedback_bytes(plan, layer);
        most = qn_max(most, qn_add(qn_statistics_bytes(layer) + kept, rounding));
        any_rehearses |= rehearses(plan, layer);
    }
    if (plan->refine) most = qn_add(most, qn_stream_bytes(model, o->samples, o->seq_len, picture_tokens, false));
    return qn_add(most, qn_stream_bytes(model, o->samples, o->seq_len, picture_tokens, any_rehearses));
}
