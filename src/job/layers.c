#include "job/layers.h"

#include "job/stream.h"
#include "method/awq.h"

static const char TASK[] = "quantizing";

static qn_status report(qn_monitor *monitor, const char *task, const qn_model *model, size_t layers_done,
                        qn_error *err) {
    return qn_progress(monitor, task, QUERN_UNIT_LAYERS, (double)layers_done, (double)model->dims.layers, err);
}

/* Without data no layer is needed whole, so modules stream through one band of rows. */
static qn_status round_layers(qn_export *out, const qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++)
        if (module->layer && !(rc = report(monitor, TASK, model, module->layer->index, err)))
            rc = qn_export_stored(out, module, err);
    return rc;
}

/* One more reading of the weights takes seconds, and a NaN in the last layer would otherwise cost the whole run. */
static qn_status check_layers(qn_device *device, const qn_model *model, qn_monitor *monitor, qn_error *err) {
    static const char task[] = "checking weights";
    qn_status rc = QUERN_OK;
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++)
        if (module->layer && !(rc = report(monitor, task, model, module->layer->index, err)))
            rc = qn_module_check(device, module, err);
    return rc ? rc : report(monitor, task, model, model->dims.layers, err);
}

static qn_awq_grid grid_of(const qn_awq_modifier *awq) {
    switch (awq->duo_scaling) {
    case QN_DUO_ON: return (qn_awq_grid){.plain = 1, .duo = awq->n_grid - 1}; /* the plain one changes nothing */
    case QN_DUO_BOTH: return (qn_awq_grid){.plain = awq->n_grid / 2, .duo = awq->n_grid / 2};
    default: return (qn_awq_grid){.plain = awq->n_grid};
    }
}

static qn_status smooth_layer(const qn_plan *plan, const qn_layer_weights *weights, qn_statistics *statistics,
                              qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t slot = 0; !rc && slot < QN_MAX_SLOTS; slot++) {
        const qn_module *producer = weights->slots[slot].module;
        if (!producer || !plan->smoothed[producer->index]) continue;
        qn_site site = qn_site_of(producer, weights, statistics, &plan->model->dims);
        const qn_scheme *schemes[QN_MAX_SLOTS] = {0};
        for (size_t i = 0; i < site.consumer_count; i++) schemes[i] = plan->schemes[site.consumers[i]->module->index];
        rc = qn_awq_smooth(&site, schemes, grid_of(plan->recipe->awq), err);
    }
    return rc;
}

static qn_status write_layer(qn_export *out, const qn_plan *plan, const qn_layer_weights *weights,
                             qn_statistics *statistics, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (const qn_weights *w = weights->slots; !rc && w < weights->slots + QN_MAX_SLOTS; w++) {
        if (!w->module) continue;
        const qn_scheme *scheme = plan->schemes[w->module->index];
        qn_scale_search search = QN_MINMAX_SCALES;
        if (scheme && qn_plan_searches_scales(plan))
            search = qn_weighted_scales(qn_statistics_of(statistics, w->module), &scheme->weights);
        rc = qn_export_loaded(out, w, &search, err);
    }
    return rc;
}

/* Smoothing leaves a layer's output as it was, so the pass that gathers statistics also makes the next input. */
static qn_status calibrate_layer(qn_export *out, const qn_plan *plan, qn_stream *stream, const qn_layer *layer,
                                 qn_monitor *monitor, qn_error *err) {
    qn_statistics statistics;
    qn_status rc = qn_statistics_begin(&statistics, stream->device, layer, err);
    if (!rc) rc = qn_stream_advance(stream, layer, qn_statistics_tap(&statistics), monitor, TASK, err);
    if (!rc) rc = qn_statistics_finish(&statistics, err);
    if (!rc) rc = smooth_layer(plan, &stream->weights, &statistics, err);
    if (!rc) rc = write_layer(out, plan, &stream->weights, &statistics, err);
    qn_statistics_free(&statistics);
    return rc;
}

static qn_status calibrate_layers(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_monitor *monitor,
                                  qn_error *err) {
    const qn_model *model = plan->model;
    qn_stream stream = {0};
    qn_status rc = check_layers(out->device, model, monitor, err);
    if (!rc) rc = qn_stream_open(&stream, out->device, model, samples, err);
    for (size_t i = 0; !rc && i < model->dims.layers; i++)
        rc = calibrate_layer(out, plan, &stream, &model->layers[i], monitor, err);
    qn_stream_close(&stream);
    return rc;
}

qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_monitor *monitor,
                             qn_error *err) {
    qn_status rc = qn_plan_needs_data(plan) ? calibrate_layers(out, plan, samples, monitor, err)
                                            : round_layers(out, plan->model, monitor, err);
    return rc ? rc : report(monitor, TASK, plan->model, plan->model->dims.layers, err);
}
