/* Whether a run can go ahead, in what room, and from where. */
#include "job/quantizing.h"
#include "job/resume/identity.h"

static qn_status estimate(qn_quantizing *r, qn_error *err) {
    const qn_model *model = r->base.model;
    return qn_estimate_run(&r->estimate, &r->base, qn_workload_of(&r->samples, model),
                           qn_workload_of(&r->trial.samples, model), err);
}

/* A run that cannot save its hidden states is still better than none. */
static qn_status check_disk(qn_quantizing *r, qn_error *err) {
    const qn_estimate *e = &r->estimate;
    const char *folder = r->output.work.text;
    size_t needed = e->disk, held = qn_output_held_bytes(&r->output);
    if (qn_same_file_system(folder, qn_source_folder(r->base.model->source))) needed = qn_add(needed, e->download);
    const char *remedy = needed > e->disk    ? "free some, choose another disk, or give --stream"
                         : e->layers.spilled ? "free some, choose another disk, or raise --memory"
                                             : "free some, or choose another disk";
    qn_status rc = qn_budget_check_disk(r->output.final.text, needed, held, remedy, err);
    if (rc) return rc;
    r->resume.saves = !qn_budget_check_disk(r->output.final.text, qn_add(needed, e->resume_disk),
                                            qn_add(held, qn_saver_held_bytes(&r->resume.saver)),
                                            "so it saves no layers to go on from if it is stopped", err);
    if (!r->resume.saves) qn_notify(&r->base.job.monitor, "%s", err->message);
    return QUERN_OK;
}

/* All that can stop the run before it has cost a download. The comparison is last, since it may drop an earlier run. */
static qn_status check_prospects(qn_quantizing *r, qn_error *err) {
    qn_job *job = &r->base.job;
    qn_budget_tidy();
    qn_status rc = estimate(r, err);
    if (!rc) rc = qn_budget_check_memory(job, r->estimate.memory, qn_budget_measured_peak(job), err);
    if (!rc && (r->samples.count || r->trial.samples.count))
        rc = qn_budget_check_address_space(r->base.device, r->estimate.memory, err);
    if (!rc) rc = check_disk(r, err);
    if (!rc) rc = qn_identify_call(&r->resume.facts, &r->base, &r->samples, err);
    return rc ? rc : qn_resume_compare(&r->resume, err);
}

/* The size of a batch bears on the order of sums, so a run keeps to the earlier one's if that fits. */
static qn_status take_up(qn_quantizing *r, qn_error *err) {
    qn_job *job = &r->base.job;
    qn_status rc = qn_journal_begin(r->tensors.journal = &r->journal, r->base.model, err);
    if (!rc) rc = qn_identify_weights(&r->resume.facts, &r->base, err);
    if (!rc) rc = qn_resume_compare(&r->resume, err);
    if (!rc) rc = qn_resume_take_up(&r->resume, err);
    size_t earlier = qn_min(r->resume.earlier.numbers.batch_tokens, QN_BATCH_TOKENS);
    if (!rc && earlier && earlier < job->room.batch_tokens) {
        job->room.batch_tokens = earlier;
        rc = estimate(r, err);
    }
    if (!rc && earlier > job->room.batch_tokens && r->resume.start.phase != QN_PHASE_ROUNDING)
        qn_notify(&job->monitor, "the run began with larger batches, so it is as accurate but can give other bytes");
    if (!rc) qn_budget_announce(job, &job->room, r->estimate.layers);
    return rc;
}

/* Streamed weights wait beside the output, in what room the rest of the run leaves. */
static void place_stream(qn_quantizing *r) {
    size_t needed = qn_add(r->estimate.disk - r->estimate.streamed, r->resume.saves ? r->estimate.resume_disk : 0);
    size_t held = qn_output_held_bytes(&r->output) + qn_saver_held_bytes(&r->resume.saver);
    qn_source_stream(r->base.model->source,
                     &(qn_scratch){.folder = r->output.work, .spoken_for = needed - qn_min(needed, held)});
}

static qn_status fetch_model(qn_quantizing *r, qn_error *err) {
    if (qn_source_streams(r->base.model->source)) place_stream(r);
    qn_status rc = qn_model_fetch(r->base.model, &r->base.job.monitor, err);
    /* The source's files may be links into the output. */
    for (size_t i = 0; !rc && i < r->base.model->store->file_count; i++)
        rc = qn_output_spare(&r->output, r->base.model->store->files[i].path, "source model", err);
    return rc;
}

qn_status qn_quantizing_admit(qn_quantizing *r, qn_error *err) {
    qn_status rc = check_prospects(r, err);
    if (!rc) rc = fetch_model(r, err);
    return rc ? rc : take_up(r, err);
}

qn_status qn_quantizing_admit_again(qn_quantizing *r, qn_error *err) {
    qn_job *job = &r->base.job;
    qn_room before = job->room;
    qn_status rc = estimate(r, err);
    if (!rc) rc = qn_budget_check_memory(job, r->estimate.memory, 0, err);
    if (!rc && r->resume.saves) rc = check_disk(r, err);
    if (!rc && (job->room.spills != before.spills || job->room.batch_tokens != before.batch_tokens))
        qn_budget_announce(job, &job->room, r->estimate.layers);
    return rc;
}
