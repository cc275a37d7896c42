#include "job/stream.h"

#include "model/matrix.h"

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

static qn_status embed_quantized(qn_stream *stream, qn_error *err) {
    const qn_module *table = stream->model->embedding;
    qn_coding coding = qn_coding_of(&table->scheme->weights, table->cols, 0, table->dtype);
    qn_matrix matrix = qn_matrix_of_module(stream->device, table, &coding);
    qn_status rc = QUERN_OK;
    for (size_t first = 0; !rc && first < table->rows; first += matrix.band) {
        const float *band;
        rc = qn_matrix_band(&band, &matrix, first, err);
        for (size_t t = 0; !rc && t < qn_samples_tokens(stream->samples); t++) {
            size_t id = (size_t)stream->samples->ids[t];
            if (id >= first && id - first < matrix.band)
                stream->device->copy(stream->device, stream->hidden + t * table->cols,
                                     band + (id - first) * table->cols, table->cols);
        }
    }
    qn_matrix_close(&matrix);
    return rc;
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

/* The width of the widest input that the model itself quantizes. */
static size_t widest_rounded(const qn_model *model) {
    size_t widest = 0;
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++)
        if (module->scheme && module->scheme->inputs.bits) widest = qn_max(widest, module->cols);
    return widest;
}

size_t qn_stream_bytes(const qn_model *model, size_t samples, size_t seq_len) {
    const qn_dims *dims = &model->dims;
    size_t tokens = samples * seq_len, batch = qn_min(tokens, qn_max(BATCH_TOKENS, seq_len)), largest = 0, layer = 0;
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++) {
        if (!module->layer) continue;
        if (module == model->modules || module->layer != module[-1].layer) layer = 0;
        largest = qn_max(largest, layer += module->rows * module->cols);
    }
    size_t buffers = seq_len * dims->head_dim + batch * model->family->work_per_token(dims);
    return qn_mul(qn_add(qn_mul(tokens, dims->hidden), largest + buffers), sizeof(float));
}

qn_status qn_stream_open(qn_stream *stream, qn_device *device, const qn_model *model, const qn_samples *samples,
                         qn_monitor *monitor, const char *task, qn_error *err) {
    const qn_dims *dims = &model->dims;
    size_t tokens = qn_samples_tokens(samples), longest = longest_sample(samples);
    size_t batch = qn_min(tokens, qn_max(BATCH_TOKENS, longest));
    *stream = (qn_stream){
        .device = device, .model = model, .samples = samples, .batch_tokens = batch, .monitor = monitor, .task = task};
    stream->hidden = device->alloc(device, qn_mul(tokens, dims->hidden), sizeof(float));
    stream->angles = device->alloc(device, longest * dims->head_dim, sizeof(float));
    stream->work = device->alloc(device, batch * model->family->work_per_token(dims), sizeof(float));
    stream->rounded = device->alloc(device, batch * widest_rounded(model), sizeof(float));
    if (!stream->hidden || !stream->angles || !stream->work || !stream->rounded)
        return qn_fail(err, QUERN_ENOMEM,
                       "out of memory for the hidden states of %zu tokens (%zu MiB); lower --samples or --seq-len",
                       tokens, qn_mul(tokens, dims->hidden * sizeof(float)) >> 20);
    qn_status rc = fill_angles(stream, longest, err);
    return rc ? rc : model->embedding->weight ? embed(stream, err) : embed_quantized(stream, err);
}

static qn_batch batch_from(const qn_samples *samples, size_t first) {
    qn_batch batch = {samples->starts + first, 1};
    while (first + batch.count < samples->count && batch.starts[batch.count + 1] - batch.starts[0] <= BATCH_TOKENS)
        batch.count++;
    return batch;
}

qn_status qn_stream_load(qn_stream *stream, const qn_layer *layer, qn_error *err) {
    return qn_layer_load(&stream->weights, stream->device, layer, err);
}

static qn_status report(const qn_stream *stream, double layers_done, qn_error *err) {
    return qn_progress(stream->monitor, stream->task, QUERN_UNIT_LAYERS, layers_done,
                       (double)stream->model->dims.layers, err);
}

qn_status qn_stream_pass(qn_stream *stream, qn_tap tap, qn_pass_kind kind, qn_error *err) {
    qn_device *device = stream->device;
    const qn_dims *dims = &stream->model->dims;
    if (kind == QN_REHEARSE && !stream->rehearsed &&
        !(stream->rehearsed = device->alloc(device, stream->batch_tokens * dims->hidden, sizeof(float))))
        return qn_fail_memory(err);
    qn_pass pass = {
        device,    dims, &stream->weights, .work = stream->work, .rounded = stream->rounded, .angles = stream->angles,
        .tap = tap};
    for (size_t first = 0; first < stream->samples->count; first += pass.batch.count) {
        pass.batch = batch_from(stream->samples, first);
        pass.tokens = qn_batch_tokens(pass.batch);
        pass.hidden = stream->hidden + pass.batch.starts[0] * dims->hidden;
        double share =
            kind == QN_REHEARSE ? 0 : (double)pass.batch.starts[0] / (double)qn_samples_tokens(stream->samples);
        qn_status rc = report(stream, (double)stream->weights.layer->index + share, err);
        if (rc) return rc;
        if (kind == QN_REHEARSE) {
            device->copy(device, stream->rehearsed, pass.hidden, pass.tokens * dims->hidden);
            pass.hidden = stream->rehearsed;
        }
        stream->model->family->forward(&pass);
    }
    return QUERN_OK;
}

static void release_layer(qn_stream *stream) {
    float **buffers[] = {&stream->angles, &stream->work, &stream->rounded, &stream->rehearsed};
    qn_layer_unload(&stream->weights, stream->device);
    for (size_t i = 0; i < QN_COUNT(buffers); i++) {
        stream->device->release(stream->device, *buffers[i]);
        *buffers[i] = NULL;
    }
}

qn_status qn_stream_finish(qn_stream *stream, qn_error *err) {
    qn_device *device = stream->device;
    const qn_model *model = stream->model;
    const qn_dims *dims = &model->dims;
    qn_batch all = {stream->samples->starts, stream->samples->count};
    qn_input_rounding rounding = {0};
    float *gain = stream->work;
    qn_status rc = qn_module_load_rows(gain, device, model->final_norm, 0, dims->hidden, err);
    if (!rc) rc = qn_input_rounding_load(&rounding, model->head, err);
    if (!rc)
        device->rms_norm(device, stream->hidden, qn_rows_of(stream->hidden, dims->hidden), qn_batch_tokens(all),
                         dims->hidden, (qn_norm){gain, 0, dims->norm_epsilon});
    if (!rc && rounding.active)
        qn_input_rounding_apply(&rounding, device, stream->hidden, stream->hidden, all, dims->hidden);
    qn_input_rounding_free(&rounding);
    release_layer(stream);
    return rc ? rc : report(stream, (double)dims->layers, err);
}

void qn_stream_show(const qn_stream *stream, qn_tap tap) {
    qn_batch batch;
    for (size_t first = 0; first < stream->samples->count; first += batch.count) {
        batch = batch_from(stream->samples, first);
        tap.see(tap.context, stream->model->head, stream->hidden + batch.starts[0] * stream->model->dims.hidden, batch);
    }
}

qn_status qn_stream_run(qn_stream *stream, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < stream->model->dims.layers; i++)
        if (!(rc = qn_stream_load(stream, &stream->model->layers[i], err)))
            rc = qn_stream_pass(stream, (qn_tap){0}, QN_ADVANCE, err);
    return rc ? rc : qn_stream_finish(stream, err);
}

void qn_stream_close(qn_stream *stream) {
    if (!stream->device) return;
    release_layer(stream);
    stream->device->release(stream->device, stream->hidden);
    *stream = (qn_stream){0};
}
