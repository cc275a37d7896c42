/* quern_eval: a model, and perhaps a checkpoint of it, each streamed through the same samples. */
#include "job/eval.h"

#include <math.h>

#include "job/budget.h"
#include "job/describe.h"
#include "job/placement.h"
#include "job/scoring.h"

typedef struct {
    qn_job job;
    qn_device *device;
    qn_samples samples;
    size_t count, fetched;
    qn_model *models[2];
    qn_description descriptions[2];
    qn_stream streams[2];
} run;

static qn_status open_model(qn_model **out, run *r, const char *name, qn_error *err) {
    qn_status rc = qn_model_open(out, name, &r->job.monitor, err);
    if (!rc && r->job.options.stream) qn_source_stream((*out)->source, NULL);
    if (rc || (*out)->family) return rc;
    return qn_fail(err, QUERN_EUNSUPPORTED, "%s. So it cannot run the model; evaluate it with transformers or vLLM",
                   (*out)->why_unknown);
}

static qn_status open_models(run *r, qn_error *err) {
    const quern_options *o = &r->job.options;
    r->count = o->checkpoint ? 2 : 1;
    qn_status rc = open_model(&r->models[0], r, o->model, err);
    if (rc || !o->checkpoint || (rc = open_model(&r->models[1], r, o->checkpoint, err))) return rc;
    if (qn_config_is_quantized(&r->models[0]->config) && !qn_config_is_quantized(&r->models[1]->config) &&
        (rc = qn_warn(&r->job.monitor, err, "%s is quantized but is taken as the source; the original comes first",
                      o->model)))
        return rc;
    if (r->models[0]->family != r->models[1]->family &&
        (rc = qn_warn(&r->job.monitor, err, "%s is of another family than %s, so it is no checkpoint of that",
                      o->checkpoint, o->model)))
        return rc;
    if (r->models[0]->dims.vocab == r->models[1]->dims.vocab) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: it has %zu tokens and %s has %zu; compare a checkpoint with its own source",
                   o->checkpoint, r->models[1]->dims.vocab, o->model, r->models[0]->dims.vocab);
}

qn_status qn_eval_load_samples(qn_samples *out, qn_job *job, const qn_model *model, qn_error *err) {
    qn_status rc =
        qn_job_load_samples(out, job, qn_source_folder(model->source), model->dims.vocab, model->tower.sight, err);
    if (!rc && qn_samples_tokens(out) == out->count)
        return qn_fail(err, QUERN_EINPUT,
                       "no sample has a second token to predict; use longer data, or a larger --seq-len");
    return rc ? rc : qn_stream_check(model, out, &job->monitor, err);
}

static qn_status bind_model(run *r, size_t i, qn_error *err) {
    qn_model *model = r->models[i];
    qn_status rc =
        qn_config_is_quantized(&model->config) ? qn_description_read(&r->descriptions[i], model, err) : QUERN_OK;
    if (!rc && r->descriptions[i].idle.count)
        return qn_fail(err, QUERN_EINPUT, "%s: %.300s is no Linear of this model; `quern inspect` lists all faults",
                       r->descriptions[i].recipe->place, r->descriptions[i].idle.items[0]);
    return rc ? rc : qn_model_bind(model, r->descriptions[i].schemes, &r->job.monitor, err);
}

static qn_status measure(quern_scores *scores, run *r, qn_error *err) {
    qn_monitor *monitor = &r->job.monitor;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < r->count; i++) {
        qn_stream_setting setting = {r->device, &r->job.room, monitor,
                                     i ? "running the checkpoint" : "running the model"};
        if (!(rc = qn_stream_open(&r->streams[i], setting, r->models[i], &r->samples, 0, err)))
            rc = qn_stream_run(&r->streams[i], err);
        qn_budget_tidy();
    }
    if (rc || (rc = qn_score(scores, r->streams, r->count > 1, monitor, err))) return rc;
    for (size_t i = 0; i < r->count; i++)
        if ((rc = qn_store_check_unchanged(r->models[i]->store, err))) return rc;
    if (isfinite(scores->perplexity) && isfinite(scores->source_perplexity) && isfinite(scores->kl)) return QUERN_OK;
    bool in_checkpoint = scores->compared && isfinite(scores->source_perplexity);
    return qn_fail(err, QUERN_EINPUT, "%s: its logits overflow on this data; check that its weights are sound",
                   in_checkpoint ? r->job.options.checkpoint : r->job.options.model);
}

qn_needs qn_eval_needs(const qn_model *model, qn_workload load, const qn_room *room, bool compared) {
    qn_needs running = qn_stream_needs(model, load, room, false);
    if (compared) {
        /* The source's states wait, and the checkpoint may round its inputs. Its codes are read a matrix at a time. */
        running = qn_needs_sum(running, qn_stream_states_needs(model, load.tokens, room, QN_FINAL_STATES));
        size_t batch = qn_workload_batch(load, room);
        running.memory = qn_add(running.memory, qn_mul(batch, qn_model_widest_input(model) * sizeof(float)));
        running.memory = qn_add(running.memory, qn_model_most_weights(model, false));
    }
    return qn_needs_most(running, qn_score_needs(model, load.tokens, room, compared ? 2 : 1));
}

static qn_needs own_needs(const void *context, const qn_room *room) {
    const run *r = context;
    const qn_model *model = r->models[0], *last = r->models[r->count - 1];
    qn_workload load = qn_workload_of(&r->samples, model);
    size_t held = qn_add(qn_budget_base(r->device, model, (qn_duties){.batch = qn_workload_batch(load, room)}),
                         qn_workload_bytes(load, model));
    if (last != model) held = qn_add(held, QN_READ_TENSOR_BYTES * last->store->tensors.count);
    return qn_needs_sum(qn_eval_needs(model, load, room, last != model), qn_needs_held(held));
}

static qn_status fit_budget(run *r, qn_error *err) {
    qn_room *room = &r->job.room;
    qn_needs needs = qn_budget_fit(room, &r->job, own_needs, r);
    qn_status rc = qn_budget_check_memory(&r->job, needs.memory, qn_budget_measured_peak(&r->job), err);
    if (!rc) rc = qn_budget_check_address_space(r->device, needs.memory, err);
    if (!rc) rc = qn_budget_check_disk(room->folder, needs.spilled, 0, "set TMPDIR to another, or raise --memory", err);
    if (!rc) qn_budget_announce(&r->job, room, needs);
    qn_budget_tidy();
    return rc;
}

static qn_status open_device(run *r, qn_error *err) {
    qn_status rc = qn_job_open_device(&r->device, &r->job, err);
    return rc ? rc : qn_place_job(&r->device, &r->job, true, err);
}

static qn_status attempt(quern_scores *scores, run *r, qn_error *err) {
    qn_status rc = fit_budget(r, err);
    while (!rc && r->fetched < r->count) rc = qn_model_fetch(r->models[r->fetched++], &r->job.monitor, err);
    return rc ? rc : measure(scores, r, err);
}

static qn_status perform(quern_scores *scores, run *r, qn_error *err) {
    qn_status rc = open_device(r, err);
    if (!rc) rc = open_models(r, err);
    if (!rc) rc = qn_eval_load_samples(&r->samples, &r->job, r->models[0], err);
    if (!rc && r->count > 1) rc = qn_stream_check(r->models[1], &r->samples, &r->job.monitor, err);
    for (size_t i = 0; !rc && i < r->count; i++) rc = bind_model(r, i, err);
    const qn_room usual = r->job.room;
    while (!rc && (rc = attempt(scores, r, err)) && qn_place_again(&r->job, r->device, &rc, err)) {
        for (size_t i = 0; i < r->count; i++) qn_stream_close(&r->streams[i]);
        qn_device_close(r->device);
        r->device = NULL;
        r->job.room = usual;
        rc = open_device(r, err);
    }
    return rc;
}

qn_status qn_eval_written(quern_scores *scores, const qn_job *job, qn_room room, qn_device *device, qn_model *model,
                          const qn_samples *samples, const char *folder, qn_error *err) {
    run r = {*job, device, *samples, .count = 2, .models = {model}};
    r.job.options.checkpoint = folder;
    r.job.room = room;
    /* What there is to say of the checkpoint's config and tensors has been said of the source's. */
    r.job.monitor = (qn_monitor){.on_progress = job->monitor.on_progress, .context = job->monitor.context};
    qn_status rc = open_model(&r.models[1], &r, folder, err);
    if (!rc) rc = bind_model(&r, 1, err);
    if (!rc) rc = qn_model_fetch(r.models[1], &r.job.monitor, err);
    qn_error lesser;
    qn_status removed = qn_config_remove(folder, rc ? &lesser : err);
    if (!rc) rc = removed;
    if (!rc) rc = measure(scores, &r, err);
    for (size_t i = 0; i < r.count; i++) qn_stream_close(&r.streams[i]);
    qn_model_close(r.models[1]);
    qn_description_free(&r.descriptions[1]);
    qn_monitor_free(&r.job.monitor);
    return rc;
}

quern_status quern_eval(quern_scores **out, const quern_options *options, quern_error *err) {
    run r = {0};
    quern_scores *scores = qn_calloc(1, sizeof *scores);
    qn_status rc = scores ? qn_job_begin(&r.job, options, QN_FOR_EVALUATION, err) : qn_fail_memory(err);
    if (!rc) rc = perform(scores, &r, err);
    if (rc)
        free(scores);
    else
        *out = scores;
    for (size_t i = 0; i < r.count; i++) {
        qn_stream_close(&r.streams[i]);
        qn_model_close(r.models[i]);
        qn_description_free(&r.descriptions[i]);
    }
    qn_samples_free(&r.samples);
    qn_device_close(r.device);
    qn_monitor_free(&r.job.monitor);
    return rc;
}

void quern_scores_free(quern_scores *scores) { free(scores); }
