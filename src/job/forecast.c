/* quern_plan: what a run would write, and the memory and the disk that it would take. */
#include <string.h>

#include "base/folder.h"
#include "job/contents.h"
#include "job/estimate.h"
#include "job/trial.h"

typedef struct {
    quern_forecast view; /* first, so that the caller's pointer is one to the whole */
    quern_contents *contents;
    qn_strings warnings;
} result;

/* A pipe would be used up, and the hub's data would be a download. */
static bool all_at_hand(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(names[i], "-") || !(qn_is_file(names[i]) || qn_is_folder(names[i]))) return false;
    return true;
}

/* What is wrong with the data is left for the run to say, so that a plan can come before the data does. */
static qn_status count_samples(qn_workload *calibration, qn_workload *evaluation, bool *counted, qn_preparation *p,
                               qn_error *err) {
    const quern_options *o = &p->job.options;
    const qn_model *model = p->model;
    qn_monitor heard = p->job.monitor;
    p->job.monitor = (qn_monitor){.on_progress = heard.on_progress, .context = heard.context};
    qn_samples samples = {0};
    qn_trial trial = {0};
    qn_status rc = QUERN_OK;
    if (p->plan.needs_data && all_at_hand(o->data, o->data_count))
        rc = qn_job_load_samples(&samples, &p->job, qn_source_folder(model->source), model->dims.vocab,
                                 model->tower.sight, err);
    if (!rc && all_at_hand(o->eval_data, qn_trial_file_count(o))) rc = qn_trial_load(&trial, p, &samples, err);
    *counted = samples.count || !p->plan.needs_data;
    *calibration = *counted ? qn_workload_of(&samples, model) : qn_workload_guess(o, model);
    *evaluation = trial.samples.count ? qn_workload_of(&trial.samples, model) : qn_trial_guess(p);
    qn_samples_free(&samples);
    qn_trial_free(&trial);
    qn_monitor_free(&p->job.monitor);
    p->job.monitor = heard;
    return rc == QUERN_ENOMEM || rc == QUERN_EIO || rc == QUERN_ECANCELLED ? rc : QUERN_OK;
}

/* A plan is often made on a smaller machine than the run, so only a budget that was named is held against it. */
static qn_status check_memory(qn_job *job, size_t needed, size_t reading, qn_error *err) {
    qn_status rc = qn_budget_check_memory(job, needed, reading, err);
    return !rc || job->options.memory ? rc : qn_warn(&job->monitor, err, "%s", err->message);
}

static qn_status forecast(result *r, qn_preparation *p, qn_error *err) {
    qn_workload calibration, evaluation;
    qn_estimate e = {0};
    bool counted;
    qn_status rc = count_samples(&calibration, &evaluation, &counted, p, err);
    size_t reading = qn_budget_measured_peak(&p->job);
    if (!rc) rc = qn_estimate_run(&e, p, calibration, evaluation, err);
    if (!rc) rc = check_memory(&p->job, e.memory, reading, err);
    if (!rc && p->job.room.batch_tokens < QN_BATCH_TOKENS)
        rc = qn_warn(&p->job.monitor, err,
                     "within this memory batches shrink to %zu tokens or one sample, which can change the bytes",
                     p->job.room.batch_tokens);
    if (!rc && p->job.options.device == QUERN_DEVICE_CUDA)
        rc = qn_warn(&p->job.monitor, err,
                     "--device cuda: a plan describes a run on the CPU; a GPU needs about as much memory of its own");
    if (!rc) rc = qn_contents_make(&r->contents, p->model, p->plan.schemes, e.tensor_bytes, err);
    r->warnings = p->job.monitor.warnings;
    p->job.monitor.warnings = (qn_strings){0};
    r->view = (quern_forecast){.contents = r->contents,
                               .bytes_in = p->model->store->bytes,
                               .peak_memory = qn_max(e.memory, reading),
                               .needs_data = p->plan.needs_data,
                               .smoothed_inputs = p->plan.smoothed_count,
                               .warnings = (const char *const *)r->warnings.items,
                               .warning_count = r->warnings.count,
                               .provisional_bits = p->mix.bits,
                               .disk = qn_add(e.disk, e.resume_disk),
                               .download = e.download,
                               .spilled = e.layers.spilled,
                               .tokens = calibration.tokens.total,
                               .tokens_counted = counted};
    return rc;
}

quern_status quern_plan(quern_forecast **out, const quern_options *options, quern_error *err) {
    result *r = qn_calloc(1, sizeof *r);
    if (!r) return qn_fail_memory(err);
    qn_preparation p = {0};
    qn_status rc = qn_job_begin(&p.job, options, QN_FOR_CALIBRATION, err);
    if (!rc) rc = qn_prepare(&p, QN_NEED_CONFIG, err);
    if (!rc) rc = forecast(r, &p, err);
    qn_preparation_free(&p);
    if (rc)
        quern_forecast_free(&r->view);
    else
        *out = &r->view;
    return rc;
}

void quern_forecast_free(quern_forecast *forecast) {
    result *whole = (result *)forecast;
    if (!whole) return;
    qn_contents_free(whole->contents);
    qn_strings_free(&whole->warnings);
    free(whole);
}
