#include "job/layers.h"

#include <string.h>

#include "job/budget.h"
#include "job/feedback.h"
#include "job/refine.h"
#include "job/sites.h"

static const char TASK[] = "quantizing";

typedef qn_status module_step(const qn_rounding *r, const qn_module *module, qn_error *err);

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

/* The last layer's output is of use only to a head that is quantized. */
static qn_pass_kind gathering_pass(const qn_plan *plan, const qn_layer *layer) {
    if (rehearses(plan, layer)) return QN_REHEARSE;
    return layer->next || plan->schemes[plan->model->head->index] ? QN_ADVANCE : QN_ONLY_SHOW;
}

static qn_status gather_and_smooth(const qn_rounding *r, qn_stream *stream, qn_error *err) {
    qn_pass_kind kind = gathering_pass(r->plan, stream->weights.layer);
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
static qn_status calibrate_layer(qn_rounding r, qn_stream *stream, qn_stream *quantized, qn_error *err) {
    const qn_layer *layer = stream->next;
    qn_statistics statistics = {0};
    qn_hessians hessians = {.device = stream->device};
    qn_watch watch;
    r.loaded = &stream->weights;
    r.statistics = &statistics;
    r.hessians = &hessians;
    qn_status rc = start_watch(&watch, &r, layer, err);
    if (!rc) rc = qn_statistics_begin(&statistics, stream->device, layer, err);
    if (!rc && qn_sites_need_tokens(r.plan)) rc = qn_statistics_keep_tokens(&statistics, err);
    if (!rc) rc = qn_stream_load(stream, err);
    if (!rc && !quantized) rc = quantize_layer(r, stream, &watch, err);
    if (!rc && quantized && !(rc = gather_and_smooth(&r, stream, err))) rc = qn_refine_layer(r, stream, quantized, err);
    qn_watch_free(&watch);
    qn_hessians_free(&hessians);
    qn_statistics_free(&statistics);
    return rc ? rc : qn_journal_routing(r.out->journal, layer, &(quantized ? quantized : stream)->dispatch, err);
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

/* Choices of smoothing and of weight scales are as good from rough statistics, and fits to a Hessian need little more.
 * What is stored from statistics needs all their digits, and so does what promises llm-compressor's bytes.
 * --refine is less accurate without them on text unlike the samples. */
qn_precision qn_layers_precision(const qn_plan *plan) {
    if (plan->refine) return QN_FINE;
    bool fits = false;
    for (const qn_module *m = plan->model->modules; m < plan->model->modules + plan->model->module_count; m++) {
        const qn_scheme *scheme = plan->schemes[m->index];
        if (scheme && qn_args_need_data(&scheme->inputs)) return QN_FINE;
        fits |= scheme && qn_plan_feeds_back(plan, m);
    }
    if (fits) return plan->strict ? QN_FINE : QN_FITTING;
    return qn_plan_searches_scales(plan) ? QN_COARSE : QN_FINE;
}

/* A tower that stays as it is only passes the pictures on. */
static qn_status take_layer(const qn_rounding *r, qn_stream *stream, qn_stream *quantized, qn_error *err) {
    if (!qn_layer_in_tower(stream->next) || r->plan->calibrates_tower)
        return calibrate_layer(*r, stream, quantized, err);
    qn_status rc = qn_stream_advance(stream, err);
    return rc || !quantized ? rc : qn_stream_advance(quantized, err);
}

static qn_status calibrate(const qn_rounding *r, const qn_samples *samples, qn_room *room, qn_resume *resume,
                           qn_milestone *at, qn_error *err) {
    qn_stream_setting setting = {r->out->device, room, r->monitor, TASK};
    qn_stream streams[2] = {0};
    const qn_states *states[] = {&streams[0].states, &streams[1].states};
    size_t count = r->plan->refine ? 2 : 1;
    qn_status rc = qn_feedback_check_tokens(r->plan, qn_samples_tokens(samples), r->monitor, err);
    for (size_t i = 0; !rc && i < count; i++)
        rc = qn_stream_open(&streams[i], setting, r->plan->model, samples, at->layers, err);
    if (!rc && at->layers) rc = qn_resume_restore(resume, states, count, err);
    while (!rc && streams->next && !(rc = take_layer(r, streams, count > 1 ? &streams[1] : NULL, err))) {
        at->layers++;
        rc = qn_resume_save(resume, *at, states, count, err);
    }
    qn_stream_close(&streams[1]);
    qn_budget_tidy();
    if (!rc) rc = calibrate_ends(*r, streams, err);
    qn_stream_close(streams);
    qn_budget_tidy();
    return qn_room_status(room, rc, err);
}

static bool ends_layer(const qn_model *model, size_t index) {
    const char *name = model->modules[index].name;
    size_t length = qn_layer_prefix(name);
    return length && (index + 1 == model->module_count || strncmp(name, model->modules[index + 1].name, length) != 0);
}

static double weight_bytes(const qn_plan *plan, size_t end) {
    double bytes = 0;
    for (size_t i = 0; !plan->needs_data && i < end; i++)
        bytes += plan->model->modules[i].weight ? (double)plan->model->modules[i].weight->bytes : 0;
    return bytes;
}

/* The modules that no sample passes through stream from the source. Only a run without data counts them as progress. */
static qn_status round_the_rest(const qn_rounding *r, qn_resume *resume, qn_milestone *at, qn_error *err) {
    const qn_model *model = r->plan->model;
    double done = weight_bytes(r->plan, at->modules), total = weight_bytes(r->plan, model->module_count);
    qn_status rc = qn_progress(r->monitor, TASK, QUERN_UNIT_BYTES, done, total, err);
    while (!rc && at->modules < model->module_count) {
        const qn_module *module = &model->modules[at->modules++];
        if (qn_plan_calibrates(r->plan, module) || (rc = qn_round_module(r, module, err))) continue;
        if (ends_layer(model, module->index)) {
            at->layers += !r->plan->needs_data;
            rc = qn_resume_save(resume, *at, NULL, 0, err);
        }
        if (!rc && module->weight)
            rc = qn_progress(r->monitor, TASK, QUERN_UNIT_BYTES, done += (double)module->weight->bytes, total, err);
    }
    return rc;
}

qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_job *job,
                             qn_resume *resume, qn_error *err) {
    qn_rounding r = {out, plan, &job->monitor, .global_scales = qn_calloc(plan->model->module_count, sizeof(float))};
    if (!r.global_scales) return qn_fail_memory(err);
    qn_milestone at =
        resume->start.phase < QN_PHASE_CALIBRATING ? (qn_milestone){.phase = QN_PHASE_CALIBRATING} : resume->start;
    bool calibrating = at.phase == QN_PHASE_CALIBRATING;
    qn_status rc = calibrating && !at.layers ? qn_export_extras(out, r.monitor, err) : QUERN_OK;
    out->device->set_precision(out->device, qn_layers_precision(plan));
    if (!rc && calibrating && plan->needs_data) rc = calibrate(&r, samples, &job->room, resume, &at, err);
    out->device->set_precision(out->device, QN_EXACT);
    at.phase = QN_PHASE_ROUNDING;
    if (!rc) rc = round_the_rest(&r, resume, &at, err);
    free(r.global_scales);
    return rc ? rc : qn_resume_save(resume, at, NULL, 0, err);
}

/* The codes and scales of a band, or a piece of a tensor without, on their way to the file. */
static size_t packed_bytes(const qn_plan *plan, const qn_layer *layer) {
    size_t most = QN_COPY_BYTES;
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        const qn_scheme *scheme = module ? plan->schemes[module->index] : NULL;
        if (!scheme || !scheme->weights.bits) continue;
        qn_packed band = qn_packed_of(scheme, module->rows, module->cols, module->dtype);
        size_t rows = qn_matrix_of_values(NULL, NULL, module->rows, module->cols, &band.coding).band, bytes = 0;
        for (qn_array array = 0; array < QN_ARRAYS; array++) bytes += qn_packed_extent(&band, array, rows).bytes;
        most = qn_max(most, bytes);
    }
    return most;
}

static size_t layer_bytes(const qn_plan *plan, const qn_layer *layer, size_t batch) {
    size_t rounding = plan->refine ? qn_add(qn_refine_bytes(plan, layer, batch), qn_layer_factor_bytes(layer))
                                   : qn_feedback_bytes(plan, layer);
    return qn_add(qn_statistics_bytes(layer) + qn_sites_bytes(plan, layer) + packed_bytes(plan, layer), rounding);
}

qn_needs qn_layers_needs(const qn_plan *plan, qn_workload load, const qn_room *room) {
    const qn_model *model = plan->model;
    size_t most = 0;
    bool any_rehearses = false;
    for (const qn_layer *layer = qn_model_first_layer(model, plan->calibrates_tower && load.patches.total); layer;
         layer = layer->next) {
        size_t batch = qn_largest_batch(qn_layer_in_tower(layer) ? load.patches : load.tokens, room);
        most = qn_max(most, layer_bytes(plan, layer, batch));
        any_rehearses |= rehearses(plan, layer);
    }
    qn_needs needs = qn_needs_sum(qn_stream_needs(model, load, room, any_rehearses), qn_needs_memory(most));
    if (plan->refine) needs = qn_needs_sum(needs, qn_stream_needs(model, load, room, false));
    qn_needs ends = qn_stream_states_needs(model, load.tokens, room, QN_FINAL_STATES);
    ends.memory = qn_add(ends.memory, qn_add(qn_feedback_bytes(plan, &model->ends), qn_budget_band(model)));
    return qn_needs_most(needs, ends);
}
