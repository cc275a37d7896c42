#include "job/job.h"

#include <string.h>

#include "base/machine.h"
#include "job/budget.h"

enum { CALIBRATION_SAMPLES = 256, EVALUATION_SAMPLES = 16, SEQ_LEN = 512, MAX_SAMPLES = 1 << 20 };

const char *quern_version(void) { return QUERN_VERSION; }

static qn_status check_limit(const char *flag, size_t value, size_t limit, qn_error *err) {
    if (value <= limit) return QUERN_OK;
    return qn_fail(err, QUERN_EUSAGE, "%s: %zu is above the limit; give at most %zu", flag, value, limit);
}

static bool all_named(const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!names || !names[i] || !*names[i]) return false;
    return true;
}

static qn_status check_data(const quern_options *o, qn_error *err) {
    if (!all_named(o->data, o->data_count)) return qn_fail(err, QUERN_EUSAGE, "--data: the name is empty; name a file");
    size_t piped = 0;
    for (size_t i = 0; i < o->data_count; i++) piped += !strcmp(o->data[i], "-");
    if (piped > 1) return qn_fail(err, QUERN_EUSAGE, "--data: standard input can be read only once; give - once");
    if (!all_named(o->columns, o->column_count))
        return qn_fail(err, QUERN_EUSAGE, "--column: the name is empty; name a column");
    if (o->column_count > 2)
        return qn_fail(err, QUERN_EUSAGE, "--column: too many; name one, or a question's and then its answer's");
    if (o->column_count && !o->data_count)
        return qn_fail(err, QUERN_EUSAGE, "--column: there is no data to have columns; name it with --data");
    return QUERN_OK;
}

qn_status qn_job_begin(qn_job *job, const quern_options *options, qn_sample_use use, qn_error *err) {
    *job = (qn_job){.use = use};
    if (!options || options->size < offsetof(quern_options, context) + sizeof options->context)
        return qn_fail(err, QUERN_EUSAGE, "the options have no size; start them from QUERN_OPTIONS_INIT");
    if (options->size > sizeof *options)
        return qn_fail(err, QUERN_EUSAGE, "the options are from a newer quern.h; link the library that came with it");
    quern_options *o = &job->options;
    memcpy(o, options, options->size);
    job->monitor = (qn_monitor){
        .on_progress = o->on_progress, .on_warning = o->on_warning, .context = o->context, .on_notice = o->on_notice};
    qn_budget_begin(job);
    if (!o->samples) o->samples = use == QN_FOR_CALIBRATION ? CALIBRATION_SAMPLES : EVALUATION_SAMPLES;
    if (!o->seq_len) o->seq_len = SEQ_LEN;
    if (!all_named(&o->model, 1)) return qn_fail(err, QUERN_EUSAGE, "no model; name a folder, or org/name on the hub");
    if (!all_named(o->schemes, o->scheme_count))
        return qn_fail(err, QUERN_EUSAGE, "--scheme: the name is empty; name a preset, such as W4A16");
    qn_status rc = check_data(o, err);
    if (!rc) rc = check_limit("--samples", o->samples, MAX_SAMPLES, err);
    if (rc || (rc = check_limit("--seq-len", o->seq_len, QN_LONGEST_SAMPLE, err))) return rc;
    return check_limit("--threads", o->threads, QN_MAX_THREADS, err);
}

qn_status qn_job_open_device(qn_device **out, const qn_job *job, qn_error *err) {
    if (job->options.device > QUERN_DEVICE_CUDA)
        return qn_fail(err, QUERN_EUSAGE, "--device: unknown device; choose auto, cpu or cuda");
    return qn_device_open_cpu(out, job->options.threads, err);
}

qn_status qn_job_load_samples(qn_samples *out, qn_job *job, const char *model_folder, size_t vocab_size, qn_sight sight,
                              qn_error *err) {
    const quern_options *o = &job->options;
    if (o->no_pictures) sight = (qn_sight){.why_none = "--no-pictures is given"};
    qn_sample_request request = {.model_folder = model_folder,
                                 .vocab_size = vocab_size,
                                 .files = o->data,
                                 .file_count = o->data_count,
                                 .use = job->use,
                                 .wants_built_in = job->wants_built_in,
                                 .samples = o->samples,
                                 .seq_len = o->seq_len,
                                 .seed = o->seed,
                                 .columns = o->columns,
                                 .column_count = o->column_count,
                                 .most_pixels = o->max_pixels,
                                 .threads = o->threads,
                                 .decode = o->decode,
                                 .sight = sight};
    return qn_samples_load(out, &request, &job->monitor, err);
}
