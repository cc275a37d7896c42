#include "job/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "job/eval.h"
#include "job/overlap.h"

static bool is_built_in(const char *name) { return !strcmp(name, QUERN_BUILT_IN_TEXT); }

size_t qn_trial_file_count(const quern_options *o) {
    return o->eval_data_count && is_built_in(o->eval_data[0]) ? 0 : o->eval_data_count;
}

static qn_status check_names(const quern_options *o, qn_error *err) {
    size_t piped = 0;
    for (size_t i = 0; i < o->data_count; i++) piped += !strcmp(o->data[i], "-");
    for (size_t i = 0; i < o->eval_data_count; i++) {
        const char *name = o->eval_data ? o->eval_data[i] : NULL;
        if (!name || !*name) return qn_fail(err, QUERN_EUSAGE, "--eval: the name is empty; name a file");
        if (is_built_in(name) && o->eval_data_count > 1)
            return qn_fail(err, QUERN_EUSAGE, "--eval: the built-in text does not mix with files; give it alone");
        if ((piped += !strcmp(name, "-")) > 1)
            return qn_fail(err, QUERN_EUSAGE, "--eval: standard input can be read only once; give - once");
    }
    return QUERN_OK;
}

/* The job of `quern eval` on the same data. Its monitor only collects. */
static qn_status begin_job(qn_job *job, const quern_options *o, qn_error *err) {
    quern_options own = *o;
    own.size = sizeof own;
    own.data = o->eval_data;
    own.data_count = qn_trial_file_count(o);
    own.columns = o->eval_columns;
    own.column_count = o->eval_column_count;
    own.samples = o->eval_samples;
    own.on_warning = NULL;
    qn_status rc = qn_job_begin(job, &own, QN_FOR_EVALUATION, err);
    job->wants_built_in = true;
    return rc;
}

/* Messages on data name the flags of `quern eval`, which have other names here. */
static qn_error in_own_words(const char *message) {
    static const char *const flags[][2] = {
        {"--data", "--eval"}, {"--samples", "--eval-samples"}, {"--column", "--eval-column"}};
    qn_error out;
    char words[sizeof out.message] = "";
    for (size_t length = 0; *message && length + 1 < sizeof words; length += strlen(words + length)) {
        size_t i = 0;
        while (i < QN_COUNT(flags) && !qn_starts_with(message, flags[i][0])) i++;
        if (i < QN_COUNT(flags))
            snprintf(words + length, sizeof words - length, "%s", flags[i][1]);
        else
            words[length] = *message;
        message += i < QN_COUNT(flags) ? strlen(flags[i][0]) : 1;
    }
    qn_error_set(&out, QUERN_OK, "%s%s", qn_starts_with(words, "--eval") ? "" : "--eval: ", words);
    return out;
}

static qn_status fail_in_own_words(qn_status rc, qn_error *err) {
    *err = in_own_words(err->message);
    return err->status = rc;
}

qn_status qn_trial_check_options(const quern_options *o, qn_error *err) {
    if (!isfinite(o->max_kl) || o->max_kl < 0)
        return qn_fail(err, QUERN_EUSAGE, "--max-kl: expected a number above 0, such as 0.1");
    if (!qn_trial_is_wanted(o)) {
        if (!o->eval_samples && !o->eval_column_count) return QUERN_OK;
        return qn_fail(err, QUERN_EUSAGE, "%s: nothing is evaluated; add --eval FILE, or --eval " QUERN_BUILT_IN_TEXT,
                       o->eval_samples ? "--eval-samples" : "--eval-column");
    }
    qn_status rc = check_names(o, err);
    if (rc) return rc;
    qn_job job;
    rc = begin_job(&job, o, err);
    qn_monitor_free(&job.monitor);
    return rc ? fail_in_own_words(rc, err) : QUERN_OK;
}

qn_status qn_trial_check_model(const quern_options *o, const qn_model *model, qn_error *err) {
    if (!qn_trial_is_wanted(o) || model->family) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s. So it cannot run the model; leave out --eval and --max-kl, and evaluate the checkpoint with "
                   "transformers or vLLM",
                   model->why_unknown);
}

static qn_status warn_of_overlap(const qn_samples *samples, const qn_samples *calibration, qn_monitor *monitor,
                                 qn_error *err) {
    size_t count = 0;
    qn_status rc = calibration->count ? qn_count_overlap(&count, samples, calibration, err) : QUERN_OK;
    if (rc || !count) return rc;
    return qn_warn(monitor, err,
                   "--eval: %zu of its %zu samples are mostly text that calibration sees too, which flatters the "
                   "figures; evaluate on other text",
                   count, samples->count);
}

qn_status qn_trial_load(qn_trial *trial, qn_preparation *p, const qn_samples *calibration, qn_error *err) {
    if (!qn_trial_is_wanted(&p->job.options) || trial->samples.count) return QUERN_OK;
    qn_job job;
    qn_status rc = begin_job(&job, &p->job.options, err), warned = QUERN_OK;
    if (!rc) rc = qn_eval_load_samples(&trial->samples, &job, p->model, err);
    for (size_t i = 0; !warned && i < job.monitor.warnings.count; i++)
        warned = qn_warn(&p->job.monitor, err, "%s", in_own_words(job.monitor.warnings.items[i]).message);
    qn_monitor_free(&job.monitor);
    if (rc || warned) return warned ? warned : fail_in_own_words(rc, err);
    if (!trial->samples.picture_count && !p->mix.scheme_count && qn_plan_quantizes_tower(&p->plan))
        rc = qn_warn(&p->job.monitor, err,
                     "the evaluation has no picture, so it leaves the quantized tower out; give --eval data with some");
    return rc ? rc : warn_of_overlap(&trial->samples, calibration, &p->job.monitor, err);
}

qn_status qn_trial_run(qn_trial *trial, qn_preparation *p, qn_room room, const char *folder, qn_error *err) {
    const quern_options *o = &p->job.options;
    if (!qn_trial_is_wanted(o)) return QUERN_OK;
    qn_status rc = qn_eval_written(&trial->scores, &p->job, room, p->device, p->model, &trial->samples, folder, err);
    trial->scored = !rc;
    if (rc || o->max_kl == 0 || trial->scores.kl <= o->max_kl) return rc;
    return qn_fail(err, QUERN_EINACCURATE,
                   "--max-kl: KL is %.4g, above the limit of %g; give more bits, or a better method or data",
                   trial->scores.kl, o->max_kl);
}

qn_workload qn_trial_guess(const qn_preparation *p) {
    if (!qn_trial_is_wanted(&p->job.options)) return (qn_workload){0};
    qn_job job;
    qn_error ignored; /* the options were checked */
    begin_job(&job, &p->job.options, &ignored);
    qn_monitor_free(&job.monitor);
    return qn_workload_guess(&job.options, p->model);
}

void qn_trial_free(qn_trial *trial) { qn_samples_free(&trial->samples); }
