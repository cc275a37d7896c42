#include "job/stream.h"

/* Enough to make BLAS's copying of the weights negligible. A longer sample is a batch of its own. */
enum { BATCH_TOKENS = 2048 };

static size_t longest_sample(const qn_samples *samples) {
    size_t longest = 0;
    for (size_t i = 0; i < samples->count; i++) longest = qn_max(longest, samples->starts[i + 1] - samples->starts[i]);
    return longest;
}

qn_status qn_stream_check(const qn_model *model, const qn_samples *samples, qn_monitor *monitor, qn_error *err) {
    size_t longest = longest_sample(samples), positions = model->dims.positions;
    if (longest > model->rope.longest)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: quern lacks dynamic RoPE beyond max_position_embeddings; use --seq-len %zu or less",
                       model->config.path.text, model->rope.longest);
    if (longest <= positions) return QUERN_OK;
    return qn_warn(monitor, err,
                   "samples of %zu tokens are longer than the %zu that the model was made for; lower --seq-len",
                   longest, positions);
}

static qn_status fill_angles(qn_stream *stream, size_t positions, qn_error *err) {
    size_t width = stream->model->dims.head_dim;
    float *angles = qn_calloc(positions * width, sizeof *angles);
    if (!angles) return qn_fail_memory(err);
    for (size_t position = 0; position < positions; position++)
        qn_rope_angles(angles + position * width, &stream->model->rope, position);
    stream->device->upload(stream->device, stream->angles, angles, QN_F32, positions * width);
    free(angles);
    return QUERN_OK;
}

/* Reads only the rows that the samples use. */
static qn_status embed(qn_stream *stream, qn_error *err) {
    qn_device *device = stream->device;
    const qn_tensor *table = stream->model->embedding->weight;
    size_t width = stream->model->dims.hidden, row_bytes = width * qn_dtype_size(table->dtype);
    size_t tokens = qn_samples_tokens(stream->samples);
    char *rows = qn_alloc_aligned(BATCH_TOKENS, row_bytes);
    qn_status rc = rows ? QUERN_OK : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < tokens; first += BATCH_TOKENS) {
        size_t count = qn_min(BATCH_TOKENS, tokens - first);
        for (size_t i = 0; !rc && i < count; i++)
            rc = qn_tensor_read_finite(rows + i * row_bytes, device, table,
                                       (size_t)stream->samples->ids[first + i] * width, width, err);
        if (!rc) device->upload(device, stream->hidden + first * width, rows, table->dtype, count * width);
    }
    free(rows);
    return rc;
}

qn_status qn_stream_open(qn_stream *stream, qn_device *device, const qn_model *model, const qn_samples *samples,
                         qn_error *err) {
    const qn_dims *dims = &model->dims;
    size_t tokens = qn_samples_tokens(samples), longest = longest_sample(samples);
    size_t batch = qn_min(tokens, qn_max(BATCH_TOKENS, longest));
    *stream = (qn_stream){.device = device, .model = model, .samples = samples};
    stream->hidden = device->alloc(device, qn_mul(tokens, dims->hidden), sizeof(float));
    stream->angles = device->alloc(device, longest * dims->head_dim, sizeof(float));
    stream->work = device->alloc(device, batch * model->family->work_per_token(dims), sizeof(float));
    if (!stream->hidden || !stream->angles || !stream->work) return qn_fail_memory(err);
    qn_status rc = fill_angles(stream, longest, err);
    return rc ? rc : embed(stream, err);
}

static qn_batch batch_from(const qn_samples *samples, size_t first) {
    qn_batch batch = {samples->starts + first, 1};
    while (first + batch.count < samples->count && batch.starts[batch.count + 1] - batch.starts[0] <= BATCH_TOKENS)
        batch.count++;
    return batch;
}

qn_status qn_stream_advance(qn_stream *stream, const qn_layer *layer, qn_tap tap, qn_monitor *monitor, const char *task,
                            qn_error *err) {
    const qn_dims *dims = &stream->model->dims;
    qn_pass pass = {.device = stream->device,
                    .dims = dims,
                    .weights = &stream->weights,
                    .work = stream->work,
                    .angles = stream->angles,
                    .tap = tap};
    qn_status rc = qn_layer_load(&stream->weights, stream->device, layer, err);
    for (size_t first = 0; !rc && first < stream->samples->count; first += pass.batch.count) {
        pass.batch = batch_from(stream->samples, first);
        pass.tokens = qn_batch_tokens(pass.batch);
        pass.hidden = stream->hidden + pass.batch.starts[0] * dims->hidden;
        double done = (double)layer->index + (double)pass.batch.starts[0] / (double)qn_samples_tokens(stream->samples);
        if (!(rc = qn_progress(monitor, task, QUERN_UNIT_LAYERS, done, (double)dims->layers, err)))
            stream->model->family->forward(&pass);
    }
    return rc;
}

static void release_layer(qn_stream *stream) {
    qn_layer_unload(&stream->weights, stream->device);
    stream->device->release(stream->device, stream->angles);
    stream->device->release(stream->device, stream->work);
    stream->angles = stream->work = NULL;
}

qn_status qn_stream_run(qn_stream *stream, qn_monitor *monitor, const char *task, qn_error *err) {
    const qn_model *model = stream->model;
    const qn_dims *dims = &model->dims;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < dims->layers; i++)
        rc = qn_stream_advance(stream, &model->layers[i], (qn_tap){0}, monitor, task, err);
    float *gain = stream->work;
    if (rc || (rc = qn_module_load_rows(gain, stream->device, model->final_norm, 0, dims->hidden, err))) return rc;
    stream->device->rms_norm(stream->device, stream->hidden, stream->hidden, gain, qn_samples_tokens(stream->samples),
                             dims->hidden, dims->norm_epsilon);
    release_layer(stream);
    return qn_progress(monitor, task, QUERN_UNIT_LAYERS, (double)dims->layers, (double)dims->layers, err);
}

void qn_stream_close(qn_stream *stream) {
    if (!stream->device) return;
    release_layer(stream);
    stream->device->release(stream->device, stream->hidden);
    *stream = (qn_stream){0};
}
