/* quern_inspect: its course, and the list of what it finds. */
#include "job/inspect/inspect.h"

#include <stdarg.h>
#include <stdio.h>

#include "job/contents.h"

enum { LISTED_FAULTS = 300, LISTED_WARNINGS = 30 };

typedef struct {
    quern_findings shown; /* first, so that the caller's pointer is to the whole */
    quern_contents *contents;
    qn_strings faults, warnings;
} owned_findings;

void qn_inspect_report(qn_inspection *in, qn_severity severity, const char *format, ...) {
    if (in->status) return;
    bool is_fault =
        severity == QN_FAULT ||
        severity == (in->job.options.engine == QUERN_ENGINE_VLLM ? QN_FAULT_IN_VLLM : QN_FAULT_IN_TRANSFORMERS);
    if (is_fault ? ++in->fault_count > LISTED_FAULTS : ++in->warning_count > LISTED_WARNINGS) return;
    char message[sizeof in->err->message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    qn_make_printable(message);
    if (!is_fault)
        in->status = qn_warn(&in->job.monitor, in->err, "%s", message);
    else if (!qn_strings_add(&in->faults, message))
        in->status = qn_fail_memory(in->err);
}

static qn_status open_checkpoint(qn_inspection *in, qn_error *err) {
    qn_status rc = qn_model_open(&in->model, in->job.options.model, &in->job.monitor, err);
    if (rc) return rc;
    qn_model *model = in->model;
    if (!qn_config_is_quantized(&model->config))
        return qn_fail(
            err, QUERN_EINPUT,
            "%s: it has no '" QN_QUANTIZATION_KEY
            "', so to loaders this model is not quantized; inspect a checkpoint, or restore that block if it was lost",
            model->config.path.text);
    rc = qn_description_read(&in->description, model, err);
    if (!rc && !model->store) rc = qn_source_open_store(&model->store, model->source, err);
    return rc ? rc : qn_source_fetch_weights(model->source, model->store, err);
}

static qn_status examine(qn_inspection *in) {
    qn_inspect_config(in);
    if (!in->description.quantization.bundle) qn_inspect_matching(in);
    qn_inspect_tensors(in);
    if (in->description.quantization.bundle) qn_inspect_bundle(in);
    if (in->status || in->warning_count <= LISTED_WARNINGS) return in->status;
    return qn_warn(&in->job.monitor, in->err, "%s: %zu more warnings are not listed", in->job.options.model,
                   in->warning_count - LISTED_WARNINGS);
}

static qn_status hand_over(quern_findings **out, qn_inspection *in, qn_error *err) {
    owned_findings *f = qn_calloc(1, sizeof *f);
    qn_status rc = f ? qn_contents_make(&f->contents, in->model, in->description.schemes, in->model->store->bytes, err)
                     : qn_fail_memory(err);
    if (rc) {
        free(f);
        return rc;
    }
    f->faults = in->faults;
    f->warnings = in->job.monitor.warnings;
    in->faults = in->job.monitor.warnings = (qn_strings){0};
    f->shown = (quern_findings){.contents = f->contents,
                                .fault_count = in->fault_count,
                                .faults = (const char *const *)f->faults.items,
                                .listed_faults = f->faults.count,
                                .warnings = (const char *const *)f->warnings.items,
                                .warning_count = f->warnings.count};
    *out = &f->shown;
    return QUERN_OK;
}

quern_status quern_inspect(quern_findings **out, const quern_options *options, quern_error *err) {
    qn_inspection in = {.err = err};
    qn_status rc = qn_job_begin(&in.job, options, QN_FOR_EVALUATION, err);
    if (!rc) rc = open_checkpoint(&in, err);
    if (!rc) rc = examine(&in);
    if (!rc) rc = hand_over(out, &in, err);
    qn_strings_free(&in.faults);
    qn_model_close(in.model);
    qn_description_free(&in.description);
    qn_monitor_free(&in.job.monitor);
    return rc;
}

void quern_findings_free(quern_findings *findings) {
    owned_findings *f = (owned_findings *)findings;
    if (!f) return;
    qn_contents_free(f->contents);
    qn_strings_free(&f->faults);
    qn_strings_free(&f->warnings);
    free(f);
}
