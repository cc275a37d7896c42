#include "job/estimate.h"

#include "checkpoint/output.h"
#include "job/eval.h"
#include "job/layers.h"
#include "job/resume/record.h"

enum {
    WRITTEN_TENSOR_BYTES = 300,
    REPORTED_MODULE_BYTES = 600, /* in the report's two files, and in the record */
    REPORT_BYTES = 1 << 15,
    OBSERVED_UNIT_BYTES = 40 /* three ranges and three errors, while an observer searches */
};

typedef struct {
    const qn_preparation *p;
    qn_workload calibration, evaluation;
    size_t held; /* throughout: the program, the lists and the samples */
    size_t written_tensors;
} sizing;

static size_t most_observed_units(const qn_plan *plan) {
    size_t most = 0;
    for (size_t i = 0; i < plan->model->module_count; i++) {
        const qn_module *module = &plan->model->modules[i];
        if (!plan->groups[i] || plan->groups[i]->weight_observer.kind == QN_OBSERVE_MINMAX ||
            (qn_plan_searches_scales(plan) && module->kind == QN_LINEAR))
            continue;
        qn_coding coding = qn_coding_of(&plan->schemes[i]->weights, module->cols, 0, module->dtype);
        most = qn_max(most, qn_ceil_div(module->rows, coding.unit_rows) * qn_coding_units(&coding, module->cols));
    }
    return most;
}

static size_t most_fed_weights(const qn_plan *plan) {
    size_t most = 0;
    for (const qn_module *m = plan->model->modules; m < plan->model->modules + plan->model->module_count; m++)
        if (qn_plan_feeds_back(plan, m)) most = qn_max(most, qn_mul(m->rows, m->cols));
    return most;
}

/* An evaluation and a mix's measuring are exact, and a mix's schemes may not be known yet. */
static qn_duties duties_of(const sizing *s) {
    const qn_preparation *p = s->p;
    qn_duties duties = {.batch = qn_max(qn_workload_batch(s->calibration, &p->job.room),
                                        qn_workload_batch(s->evaluation, &(qn_room){.batch_tokens = QN_BATCH_TOKENS})),
                        .fed_weights = most_fed_weights(&p->plan)};
    if (s->calibration.samples) duties.coarsest = p->mix.scheme_count ? QN_COARSE : qn_layers_precision(&p->plan);
    if (!s->evaluation.samples && !p->mix.scheme_count) duties.finest = duties.coarsest;
    return duties;
}

static qn_needs quantizing_needs(const void *context, const qn_room *room) {
    const sizing *s = context;
    const qn_preparation *p = s->p;
    qn_needs needs = qn_needs_memory(qn_budget_band(p->model));
    if (s->calibration.samples) needs = qn_layers_needs(&p->plan, s->calibration, room);
    needs = qn_needs_sum(needs, qn_needs_held(OBSERVED_UNIT_BYTES * most_observed_units(&p->plan)));
    if (p->mix.scheme_count) needs = qn_needs_most(needs, qn_mix_needs(&p->mix, s->calibration, room));
    return qn_needs_sum(needs, qn_needs_held(s->held));
}

/* The evaluation starts when all else is freed, and opens the checkpoint as a second model. */
static qn_needs evaluating_needs(const void *context, const qn_room *room) {
    const sizing *s = context;
    size_t held = qn_add(s->held, QN_READ_TENSOR_BYTES * s->written_tensors);
    return qn_needs_sum(qn_eval_needs(s->p->model, s->evaluation, room, true), qn_needs_held(held));
}

static qn_status measure_output(qn_estimate *out, sizing *s, qn_error *err) {
    const qn_preparation *p = s->p;
    qn_export tensors = {0};
    qn_status rc = qn_export_declare(&tensors, p->device, p->model, p->plan.schemes, err);
    if (!rc) rc = qn_export_measure(&tensors, err);
    out->tensor_bytes = tensors.writer.bytes;
    s->written_tensors = tensors.writer.tensors.count;
    qn_export_close(&tensors);
    size_t side_files = 0;
    if (!rc) rc = qn_output_measure_side_files(&side_files, qn_source_folder(p->model->source), err);
    out->disk = qn_add(out->tensor_bytes, side_files + REPORT_BYTES + REPORTED_MODULE_BYTES * p->plan.quantized_count);
    return rc;
}

qn_status qn_estimate_run(qn_estimate *out, qn_preparation *p, qn_workload calibration, qn_workload evaluation,
                          qn_error *err) {
    const qn_model *model = p->model;
    sizing s = {p, calibration, .evaluation = evaluation};
    *out = (qn_estimate){.trial_room = {.batch_tokens = QN_BATCH_TOKENS, .folder = p->job.room.folder}};
    qn_status rc = measure_output(out, &s, err);
    if (rc) return rc;
    s.held = qn_budget_base(p->device, model, duties_of(&s));
    s.held = qn_add(s.held, qn_add(qn_workload_bytes(calibration, model), qn_workload_bytes(evaluation, model)));
    s.held = qn_add(s.held, WRITTEN_TENSOR_BYTES * s.written_tensors + REPORTED_MODULE_BYTES * p->plan.quantized_count);
    out->layers = qn_budget_fit(&p->job.room, &p->job, quantizing_needs, &s);
    qn_needs trial =
        evaluation.samples ? qn_budget_fit(&out->trial_room, &p->job, evaluating_needs, &s) : (qn_needs){0};
    out->memory = qn_max(out->layers.memory, trial.memory);
    out->disk = qn_add(out->disk, qn_max(out->layers.spilled, trial.spilled));
    out->resume_disk = qn_mul(QN_STATE_SLOTS, out->layers.saved);
    *(qn_source_streams(model->source) ? &out->streamed : &out->download) =
        qn_source_disk_bytes(model->source, model->store);
    out->disk = qn_add(out->disk, out->streamed);
    return QUERN_OK;
}
