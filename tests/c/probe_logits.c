/* probe_logits MODEL DATA OUTPUT: writes the logits of every token of the data, as raw float32. */
#include <stdio.h>

#include "job/describe.h"
#include "job/placement.h"
#include "job/stream.h"

static qn_status write_logits(const qn_stream *stream, const char *path, qn_error *err) {
    qn_device *device = stream->device;
    const qn_module *head = stream->model->head;
    size_t tokens = qn_samples_tokens(stream->samples), count = tokens * head->rows;
    float *w = device->alloc(device, head->rows * head->cols + count, sizeof *w),
          *logits = qn_calloc(count, sizeof *logits);
    qn_status rc = w && logits ? qn_module_load_rows(w + count, device, head, 0, head->rows, err) : qn_fail_memory(err);
    const float *hidden = qn_table_read(stream->states.tables[QN_STATE_HIDDEN], 0, tokens);
    if (!rc) device->linear(device, w, hidden, w + count, NULL, tokens, head->rows, head->cols, false);
    if (!rc && stream->model->dims.logit_cap > 0) device->soft_cap(device, w, stream->model->dims.logit_cap, count);
    if (!rc) rc = device->download(device, logits, QN_F32, w, count, err);
    if (!rc) rc = qn_write_whole(path, logits, count * sizeof *logits, err);
    device->release(device, w);
    free(logits);
    return rc;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    const char *data = argv[2];
    quern_options options = {.size = sizeof options, .model = argv[1], .data = &data, .data_count = 1, .seq_len = 4096};
    qn_error err;
    qn_job job;
    qn_device *device = NULL;
    qn_model *model = NULL;
    qn_samples samples = {0};
    qn_stream stream = {0};
    qn_description description = {0};
    qn_status rc = qn_job_begin(&job, &options, QN_FOR_CALIBRATION, &err);
    if (!rc) rc = qn_job_open_device(&device, &job, &err);
    if (!rc) rc = qn_place_job(&device, &job, true, &err);
    if (!rc) rc = qn_model_open(&model, options.model, &job.monitor, &err);
    if (!rc && qn_config_is_quantized(&model->config)) rc = qn_description_read(&description, model, &err);
    if (!rc) rc = qn_model_bind(model, description.schemes, &job.monitor, &err);
    if (!rc) rc = qn_model_fetch(model, &job.monitor, &err);
    if (!rc) rc = qn_job_load_samples(&samples, &job, options.model, model->dims.vocab, model->tower.sight, &err);
    if (!rc)
        rc = qn_stream_open(&stream, (qn_stream_setting){device, &job.room, &job.monitor, "running"}, model, &samples,
                            0, &err);
    if (!rc) rc = qn_stream_run(&stream, &err);
    if (!rc) rc = write_logits(&stream, argv[3], &err);
    if (rc) fprintf(stderr, "%s\n", err.message);
    qn_stream_close(&stream);
    qn_samples_free(&samples);
    qn_model_close(model);
    qn_description_free(&description);
    qn_device_close(device);
    qn_monitor_free(&job.monitor);
    return rc != QUERN_OK;
}
