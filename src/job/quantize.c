/* quern_quantize: the steps of a run, cheapest checks first. */
#include "checkpoint/files.h"
#include "job/bundle/bundle.h"
#include "job/fallbacks.h"
#include "job/layers.h"
#include "job/placement.h"
#include "job/quantizing.h"
#include "job/report/report.h"
#include "job/starved.h"
#include "job/stream.h"

typedef struct {
    quern_summary view; /* first, so that the caller's pointer is one to the whole */
    char *device;
    qn_strings warnings;
    qn_fallbacks fallbacks;
    quern_scores scores;
    quern_phase phases[QN_TALLIES];
    const quern_phase *listed_phases[QN_TALLIES];
} result;

static qn_status open_output(qn_quantizing *r, qn_error *err) {
    const quern_options *o = &r->base.job.options;
    qn_status rc = qn_output_locate(&r->output, o->output, err);
    if (!rc) rc = qn_output_spare(&r->output, qn_source_folder(r->base.model->source), "source model", err);
    for (size_t i = 0; !rc && i < o->data_count; i++) rc = qn_output_spare(&r->output, o->data[i], "data", err);
    for (size_t i = 0; !rc && i < qn_trial_file_count(o); i++)
        rc = qn_output_spare(&r->output, o->eval_data[i], "data", err);
    /* A checkpoint's saved recipe is the one file there that the new checkpoint has again. */
    if (!rc && o->recipe && !qn_ends_with(o->recipe, "/" QN_RECIPE_FILE) &&
        !(r->base.recipe->bundle && qn_ends_with(o->recipe, "/" QN_MANIFEST_FILE)))
        rc = qn_output_spare(&r->output, o->recipe, "recipe", err);
    if (!rc) rc = qn_output_open(&r->output, o->force, &r->base.job.monitor, err);
    r->base.job.room.folder = r->output.work.text;
    return rc ? rc : qn_resume_open(&r->resume, &r->base, &r->output, &r->tensors, err);
}

/* A preset of 8 bits is good enough without SmoothQuant, so it runs on a model that the built-in text cannot reach. */
static bool can_do_without(const qn_quantizing *r, qn_status fault) {
    const quern_options *o = &r->base.job.options;
    return (fault == QUERN_EINPUT || fault == QUERN_EUNSUPPORTED) && !o->recipe && !o->data_count &&
           o->scheme_count == 1 && r->base.recipe->smoothquant && !r->base.recipe->awq && !r->base.plan.refine;
}

static qn_status do_without_samples(qn_quantizing *r, qn_error *err) {
    qn_samples_free(&r->samples);
    qn_plan_drop_smoothing(&r->base.plan, r->base.recipe);
    return qn_warn(&r->base.job.monitor, err,
                   "%s: SmoothQuant has no samples, so the weights are only rounded, which is less accurate; %s",
                   r->base.recipe->place, err->message);
}

static qn_status load_samples(qn_quantizing *r, qn_error *err) {
    qn_job *job = &r->base.job;
    if (!r->base.plan.needs_data) {
        if (!job->options.data_count) return QUERN_OK;
        return qn_warn(&job->monitor, err, "%s: plain rounding needs no data, so --data is not read",
                       r->base.recipe->place);
    }
    const qn_model *model = r->base.model;
    qn_status rc = QUERN_OK;
    if (!r->samples.count)
        rc = qn_job_load_samples(&r->samples, job, qn_source_folder(model->source), model->dims.vocab,
                                 model->tower.sight, err);
    if (!rc) rc = qn_plan_take_samples(&r->base.plan, &r->samples, &job->monitor, err);
    if (!rc) rc = qn_stream_check(model, &r->samples, &job->monitor, err);
    return can_do_without(r, rc) ? do_without_samples(r, err) : rc;
}

static qn_status write_tensors(qn_quantizing *r, qn_error *err) {
    qn_status rc = qn_export_declare(&r->tensors, r->base.device, r->base.model, r->base.plan.schemes, err);
    r->tensors.writer.unsynced = r->base.job.options.no_sync;
    r->tensors.journal = &r->journal;
    r->tensors.monitor = &r->base.job.monitor;
    if (!rc) rc = qn_resume_begin_tensors(&r->resume, err);
    if (!rc) rc = qn_quantizing_write_side_files(r, err);
    if (!rc) rc = qn_resume_take_warnings(&r->resume, err);
    if (!rc) rc = qn_layers_quantize(&r->tensors, &r->base.plan, &r->samples, &r->base.job, &r->resume, err);
    if (!rc) rc = qn_resume_settle(&r->resume, err);
    if (!rc) rc = qn_starved_report(&r->journal, r->base.plan.schemes, &r->base.job.monitor, err);
    if (!rc) rc = qn_store_check_unchanged(r->base.model->store, err);
    if (!rc) rc = qn_export_finish(&r->tensors, err);
    return rc ? rc
              : qn_progress(&r->base.job.monitor, "saving", QUERN_UNIT_BYTES, 0, 0, err); /* the last chance to stop */
}

/* This comes last: without it, what a killed run leaves behind cannot be loaded. An evaluation gets one first, which it
 * takes away. */
static qn_status write_config(qn_quantizing *r, qn_error *err) {
    const qn_model *model = r->base.model;
    return qn_quantization_write(r->output.staging.text, &model->config, &r->base.description.quantization,
                                 qn_export_unties(model, r->base.plan.schemes),
                                 model->family ? model->family->tie_key : NULL, err);
}

static qn_status perform(qn_quantizing *r, qn_error *err) {
    const char *output = r->base.job.options.output;
    if (!output || !*output) return qn_fail(err, QUERN_EUSAGE, "no output folder; name one with -o");
    qn_status rc = qn_prepare(&r->base, QN_NEED_SIDE_FILES, err);
    bool runs_model = r->base.plan.needs_data || qn_trial_is_wanted(&r->base.job.options);
    if (!rc) rc = qn_place_job(&r->base.device, &r->base.job, runs_model, err);
    if (!rc) rc = open_output(r, err);
    if (!rc) rc = load_samples(r, err);
    if (!rc) rc = qn_trial_load(&r->trial, &r->base, &r->samples, err);
    if (!rc) rc = qn_quantizing_admit(r, err);
    if (!rc) rc = qn_prepare_mix(&r->base, &r->samples, &r->resume, err);
    if (!rc && r->base.mix.scheme_count) rc = qn_quantizing_admit_again(r, err);
    qn_budget_tidy();
    if (!rc) rc = write_tensors(r, err);
    if (!rc && r->base.recipe->bundle)
        rc = qn_bundle_write_manifest(r->output.staging.text, &r->base.plan, &r->base.job.options, err);
    return rc || !qn_trial_is_wanted(&r->base.job.options) ? rc : write_config(r, err);
}

static qn_status complete(qn_quantizing *r, const qn_run_record *record, qn_error *err) {
    qn_status rc = qn_report_write(r->output.staging.text, record, err);
    qn_error lesser;
    qn_status written = write_config(r, rc ? &lesser : err);
    return rc ? rc : written;
}

/* A checkpoint that fails from here on is too costly to delete and unfit to be the output. After a mishap it is left to
 * the next run. */
static qn_status conclude(qn_quantizing *r, const qn_fallbacks *fallbacks, qn_error *err) {
    qn_status rc = qn_trial_run(&r->trial, &r->base, r->estimate.trial_room, r->output.staging.text, err);
    qn_run_record record = {&r->base,      &r->samples, &r->journal, fallbacks, &r->trial, r->tensors.writer.bytes,
                            .rejected = rc};
    if (!rc && !(rc = complete(r, &record, err))) return qn_output_commit(&r->output, &r->base.job.monitor, err);
    if (r->resume.saves && qn_failure_may_pass(rc)) return rc;
    qn_error lesser;
    if (record.rejected) complete(r, &record, &lesser);
    qn_output_set_aside(&r->output, err);
    return rc;
}

static void list_phases(result *summary, const qn_tallies *tallies) {
    summary->view.phases = summary->listed_phases;
    for (qn_tally_kind kind = 0; tallies && kind < QN_TALLIES; kind++) {
        summary->phases[kind] = qn_tally_phase(tallies, kind);
        if (tallies->work[kind] > 0) summary->listed_phases[summary->view.phase_count++] = &summary->phases[kind];
    }
}

static void summarize(result *summary, qn_quantizing *r, double start) {
    summary->warnings = r->base.job.monitor.warnings;
    r->base.job.monitor.warnings = (qn_strings){0};
    summary->scores = r->trial.scores;
    summary->view = (quern_summary){.bytes_in = r->base.model->store->bytes,
                                    .bytes_out = r->tensors.writer.bytes,
                                    .quantized_modules = r->base.plan.quantized_count,
                                    .smoothed_inputs = r->base.plan.smoothed_count,
                                    .samples = r->samples.count,
                                    .tokens = r->samples.count ? qn_samples_tokens(&r->samples) : 0,
                                    .seconds = qn_seconds() - start,
                                    .device = summary->device,
                                    .warnings = (const char *const *)summary->warnings.items,
                                    .warning_count = summary->warnings.count,
                                    .pictures = r->samples.picture_count,
                                    .resumed_layers = r->resume.start.layers,
                                    .rows_read = r->samples.rows_read,
                                    .rows_used = r->samples.rows_used,
                                    .rows_cut = r->samples.rows_cut,
                                    .bits = r->base.mix.bits,
                                    .expected_kl = r->base.mix.expected_kl,
                                    .fallbacks = (const quern_fallback *const *)summary->fallbacks.kinds,
                                    .fallback_count = summary->fallbacks.count,
                                    .scores = r->trial.scored ? &summary->scores : NULL};
    list_phases(summary, r->base.device->tallies);
}

static qn_status attempt(quern_summary **out, qn_quantizing *r, double start, qn_error *err) {
    result *summary = qn_calloc(1, sizeof *summary);
    qn_status rc = summary ? perform(r, err) : qn_fail_memory(err);
    if (!rc) rc = qn_fallbacks_gather(&summary->fallbacks, &r->journal, err);
    if (!rc && !(summary->device = qn_strdup(r->base.device->description))) rc = qn_fail_memory(err);
    if (rc || (rc = conclude(r, &summary->fallbacks, err))) {
        quern_summary_free((quern_summary *)summary);
        return rc;
    }
    summarize(summary, r, start);
    *out = &summary->view;
    return QUERN_OK;
}

static void close_run(qn_quantizing *r, qn_status rc, qn_error *err) {
    qn_resume_close(&r->resume, rc, err);
    qn_export_close(&r->tensors);
    qn_journal_free(&r->journal);
    qn_trial_free(&r->trial);
    qn_output_close(&r->output);
    qn_samples_free(&r->samples);
    qn_preparation_free(&r->base);
}

/* The next attempt goes on from the layers that were saved, as a new call would. It keeps the samples, which may have
 * come from a pipe, and the warnings, so that none is given twice. */
static void start_again(qn_quantizing *r, qn_room room, qn_status rc, qn_error *err) {
    qn_quantizing next = {.base.job = r->base.job, .samples = r->samples, .trial.samples = r->trial.samples};
    next.base.job.room = room;
    r->base.job.monitor.warnings = (qn_strings){0};
    r->samples = r->trial.samples = (qn_samples){0};
    close_run(r, rc, err);
    *r = next;
    r->base.job.gpu.memory = 0;
}

quern_status quern_quantize(quern_summary **out, const quern_options *options, quern_error *err) {
    double start = qn_seconds();
    qn_quantizing r = {0};
    qn_status rc = qn_job_begin(&r.base.job, options, QN_FOR_CALIBRATION, err);
    const qn_room usual = r.base.job.room;
    while (!rc && (rc = attempt(out, &r, start, err)) && qn_place_again(&r.base.job, r.base.device, &rc, err)) {
        start_again(&r, usual, rc, err);
        rc = QUERN_OK;
    }
    close_run(&r, rc, err);
    return rc;
}

void quern_summary_free(quern_summary *summary) {
    result *whole = (result *)summary;
    if (!whole) return;
    qn_strings_free(&whole->warnings);
    qn_fallbacks_free(&whole->fallbacks);
    free(whole->device);
    free(whole);
}
