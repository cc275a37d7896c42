/* quern_tokenize. Only pictures need the model's family, so it serves any model whose tokenizer quern can read. */
#include "base/alloc.h"
#include "checkpoint/config.h"
#include "checkpoint/source.h"
#include "job/job.h"
#include "model/vision.h"

typedef struct {
    quern_samples view; /* first, so that the caller's pointer is one to the whole */
    qn_samples owned;
} result;

static qn_status load(qn_samples *out, qn_job *job, const char *folder, qn_error *err) {
    qn_config config = {0};
    qn_status rc = qn_config_read(&config, folder, err);
    if (!rc) {
        const qn_json *text = qn_json_get(config.json, "text_config"); /* where models with pictures have it */
        qn_settings settings = {config.path.text, qn_json_get(text, "vocab_size") ? text : config.json, err, QUERN_OK};
        size_t vocab_size = qn_setting_size(&settings, "vocab_size", QN_REQUIRED);
        if (!(rc = settings.status))
            rc = qn_job_load_samples(out, job, folder, vocab_size, qn_vision_sight(&config), err);
    }
    qn_config_free(&config);
    return rc;
}

quern_status quern_tokenize(quern_samples **out, const quern_options *options, quern_error *err) {
    qn_job job;
    qn_source *source = NULL;
    result *r = NULL;
    qn_status rc = qn_job_begin(&job, options, QN_FOR_CALIBRATION, err);
    if (!rc) rc = qn_source_open(&source, job.options.model, &job.monitor, err);
    if (!rc && !(r = qn_calloc(1, sizeof *r))) rc = qn_fail_memory(err);
    if (rc || (rc = load(&r->owned, &job, qn_source_folder(source), err))) goto done;
    const qn_samples *s = &r->owned;
    r->view = (quern_samples){s->count,    s->starts, s->ids,         s->rows_read,    s->rows_used,
                              s->rows_cut, s->text,   s->text_starts, s->picture_count};
    *out = &r->view;
    r = NULL;
done:
    free(r);
    qn_source_close(source);
    qn_monitor_free(&job.monitor);
    return rc;
}

void quern_samples_free(quern_samples *samples) {
    if (samples) qn_samples_free(&((result *)samples)->owned);
    free(samples);
}
