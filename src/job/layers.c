#include "job/layers.h"

#include "job/rounding.h"
#include "job/sites.h"
#include "job/stream.h"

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

/* This reports no progress, but lets the caller stop. */
static qn_status ask(const qn_rounding *r, qn_error *err) {
    return qn_progress(r->monitor, TASK, QUERN_UNIT_LAYERS, 0, 0, err);
}

static qn_status smooth(const qn_rounding *r, const qn_module *producer, qn_error *err) {
    return qn_sites_smooth(r->plan, producer, r->loaded, r->statistics, err);
}

static qn_status for_each_place(const qn_rounding *r, const qn_layer *layer, module_step *step, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < layer->place_count; i++)
        if (layer->places[i] && !(rc = ask(r, err))) rc = step(r, layer->places[i], err);
    return rc;
}

/* Under --strict, static scales come from the recipe's observers. Sets `r->watch` if the layer has any. */
static qn_status start_watch(qn_watch *watch, qn_rounding *r, const qn_layer *layer, qn_error *err) {
    *watch = (qn_watch){r->out->device, qn_calloc(layer->place_count, sizeof *watch->places), layer->place_count,
                        .err = err};
    if (!watch->places) return qn_fail_memory(err);
    for (size_t i = 0; r->plan->strict && i < layer->place_count; i++) {
        const qn_group *group = layer->places[i] ? r->plan->groups[layer->places[i]->index] : NULL;
        if (!group || !qn_args_need_data(&group->scheme.inputs)) continue;
        watch->places[i] = (struct qn_watched){.args = &group->scheme.inputs, .observer = &group->input_observer};
        r->watch = watch;
    }
    return QUERN_OK;
}

/* Smoothing leaves a layer's output as it was, so the pass that gathers statistics also makes the next input. Only
 * observers that go sample by sample need a second, since they must see the inputs as smoothing left them. */
static qn_status calibrate_layer(qn_rounding r, qn_stream *stream, const qn_layer *layer, qn_error *err) {
    qn_statistics statistics = {0};
    qn_watch watch;
    r.loaded = &stream->weights;
    r.statistics = &statistics;
    qn_status rc = start_watch(&watch, &r, layer, err);
    if (!rc) rc = qn_statistics_begin(&statistics, stream->device, layer, err);
    if (!rc && qn_sites_need_tokens(r.plan)) rc = qn_statistics_keep_tokens(&statistics, err);
    if (!rc) rc = qn_stream_load(stream, layer, err);
    if (!rc) rc = qn_stream_pass(stream, qn_statistics_tap(&statistics), r.watch ? QN_REHEARSE : QN_ADVANCE, err);
    if (!rc) rc = qn_statistics_finish(&statistics, err);
    if (!rc) rc = for_each_place(&r, layer, smooth, err);
    if (!rc && r.watch && !(rc = qn_stream_pass(stream, qn_watch_tap(&watch), QN_ADVANCE, err))) rc = watch.status;
    if (!rc) rc = for_each_place(&r, layer, qn_round_module, err);
    qn_watch_free(&watch);
    qn_statistics_free(&statistics);
    return rc;
}

/* The embedding and the head can each be larger than a layer, so they stream from the source. */
static qn_status calibrate_ends(qn_rounding r, qn_stream *stream, qn_error *err) {
    const qn_model *model = r.plan->model;
    qn_statistics statistics = {0};
    qn_watch watch;
    r.statistics = &statistics;
    qn_status rc = start_watch(&watch, &r, &model->ends, err);
    if (!rc) rc = qn_statistics_begin(&statistics, stream->device, &model->ends, err);
    if (!rc) rc = qn_stream_finish(stream, err);
    if (!rc) {
        qn_stream_show(stream, qn_statistics_tap(&statistics));
        qn_stream_show(stream, qn_watch_tap(&watch));
        if (!(rc = watch.status)) rc = qn_statistics_finish(&statistics, err);
    }
    if (!rc) rc = for_each_place(&r, &model->ends, qn_round_module, err);
    qn_watch_free(&watch);
    qn_statistics_free(&statistics);
    return rc;
}

static qn_status calibrate(const qn_rounding *r, const qn_samples *samples, qn_error *err) {
    const qn_model *model = r->plan->model;
    qn_stream stream = {0};
    /* One more reading of the weights costs little beside the run, which a NaN in the last layer would waste. */
    qn_status rc = for_each_module(r, "checking weights", check_module, err);
    if (!rc) rc = qn_stream_open(&stream, r->out->device, model, samples, r->monitor, TASK, err);
    for (const qn_layer *layer = r->plan->runs_tower ? stream.first : model->layers; !rc && layer;
         layer = layer->next) {
        rc = calibrate_layer(*r, &stream, layer, err);
        if (!rc) rc = qn_journal_routing(r->out->journal, layer, &stream.dispatch, err);
    }
    if (!rc) rc = calibrate_ends(*r, &stream, err);
    qn_stream_close(&stream);
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++)
        if (!qn_plan_calibrates(r->plan, module) && !(rc = ask(r, err))) rc = qn_round_module(r, module, err);
    return rc;
}

qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_monitor *monitor,
                             qn_error *err) {
    qn_rounding r = {out, plan, monitor, .global_scales = qn_calloc(plan->model->module_count, sizeof(float))};
    if (!r.global_scales) return qn_fail_memory(err);
    qn_status rc = plan->needs_data ? calibrate(&r, samples, err) : for_each_module(&r, TASK, qn_round_module, err);
    free(r.global_scales);
    return rc;
}
