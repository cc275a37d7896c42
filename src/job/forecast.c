/* quern_plan: what a run would write, and the memory that it would take. */
#include "job/contents.h"
#include "job/export.h"
#include "job/layers.h"
#include "job/prepare.h"
#include "job/stream.h"
#include "job/trial.h"

/* Measured with GNU time. */
enum {
    PROGRAM_BYTES = 12 << 20,    /* with its libraries */
    BAND_BYTES = 8 << 20,        /* in which weights stream */
    CALIBRATION_BYTES = 6 << 20, /* the buffers of BLAS and of the searches */
    READ_TENSOR_BYTES = 1500,    /* of a tensor's entries in the headers and lists */
    WRITTEN_TENSOR_BYTES = 200,
    OBSERVED_UNIT_BYTES = 40 /* three ranges and three errors, while an observer searches */
};

typedef struct {
    quern_forecast view; /* first, so that the caller's pointer is one to the whole */
    quern_contents *contents;
    qn_strings warnings;
} result;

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

static size_t peak_memory(const qn_preparation *p, const qn_export *tensors) {
    size_t bytes = PROGRAM_BYTES + BAND_BYTES + READ_TENSOR_BYTES * p->model->store->tensors.count +
                   WRITTEN_TENSOR_BYTES * tensors->writer.tensors.count +
                   OBSERVED_UNIT_BYTES * most_observed_units(&p->plan);
    if (!p->plan.needs_data) return bytes;
    const quern_options *o = &p->job.options;
    size_t picture_tokens = qn_stream_picture_tokens(p->model, o);
    size_t measuring = p->mix.scheme_count ? qn_mix_bytes(&p->mix, o->samples, o->seq_len, picture_tokens) : 0;
    return qn_add(bytes + CALIBRATION_BYTES, qn_max(qn_layers_bytes(&p->plan, o), measuring));
}

/* The evaluation starts when all that quantizing held is freed, but for the lists of tensors. */
static size_t evaluation_memory(const qn_preparation *p, const qn_export *tensors) {
    size_t bytes = qn_trial_bytes(p), listed = p->model->store->tensors.count + tensors->writer.tensors.count;
    return bytes ? qn_add(bytes, PROGRAM_BYTES + BAND_BYTES + CALIBRATION_BYTES + READ_TENSOR_BYTES * listed) : 0;
}

static qn_status forecast(result *r, qn_preparation *p, qn_error *err) {
    qn_export tensors = {0};
    qn_status rc = qn_export_declare(&tensors, p->device, p->model, p->plan.schemes, err);
    if (!rc) rc = qn_export_measure(&tensors, err);
    if (!rc) rc = qn_contents_make(&r->contents, p->model, p->plan.schemes, tensors.writer.bytes, err);
    r->warnings = p->job.monitor.warnings;
    p->job.monitor.warnings = (qn_strings){0};
    r->view = (quern_forecast){.contents = r->contents,
                               .bytes_in = p->model->store->bytes,
                               .peak_memory = qn_max(peak_memory(p, &tensors), evaluation_memory(p, &tensors)),
                               .needs_data = p->plan.needs_data,
                               .smoothed_inputs = p->plan.smoothed_count,
                               .warnings = (const char *const *)r->warnings.items,
                               .warning_count = r->warnings.count,
                               .provisional_bits = p->mix.bits};
    qn_export_close(&tensors);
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
