#include "job/stream.h"

#include "job/stream_memory.h"
#include "model/decoder.h"
#include "model/embedding.h"

static qn_tokens tokens_of(const qn_stream *stream) {
    return (qn_tokens){stream->samples->ids, qn_samples_tokens(stream->samples)};
}

/* Rounds all tokens' inputs of a Linear outside the layers, if the checkpoint says so. */
static qn_status round_inputs(const qn_stream *stream, const qn_module *module, float *x, qn_error *err) {
    qn_input_rounding rounding = {0};
    qn_status rc = qn_input_rounding_load(&rounding, module, err);
    qn_batch all = {stream->samples->starts, stream->samples->count};
    if (!rc && rounding.active) qn_input_rounding_apply(&rounding, stream->device, x, x, all, module->cols);
    qn_input_rounding_free(&rounding);
    return rc;
}

static qn_status enter_tower(qn_stream *stream, qn_error *err) {
    qn_status rc = qn_arrange_patches(&stream->arrangement, stream->samples, &stream->model->tower, err);
    stream->samples = &stream->arrangement.pictures;
    return rc ? rc : qn_stream_allocate(stream, err);
}

/* The tower made each picture's tokens tile by tile, and the text has them row by row. */
static void insert_pictures(const qn_stream *stream, const qn_arrangement *patches) {
    size_t merge = stream->model->tower.dims.patches.merge, width = stream->model->dims.hidden;
    for (size_t i = 0; i < patches->pictures.count; i++) {
        const qn_sample_picture *picture = &stream->samples->pictures[i];
        for (size_t t = patches->token_starts[i]; t < patches->token_starts[i + 1]; t++) {
            const size_t *along = patches->positions[t * merge * merge].along;
            size_t at = picture->first_token + along[QN_HEIGHT] / merge * picture->cols + along[QN_WIDTH] / merge;
            stream->device->copy(stream->device, stream->states.hidden + at * width, stream->states.merged + t * width,
                                 width);
        }
    }
}

static void let_go(const qn_stream *stream, float **buffer) {
    stream->device->release(stream->device, *buffer);
    *buffer = NULL;
}

/* `patches` is that of the tower, if it ran. */
static qn_status enter_decoder(qn_stream *stream, const qn_arrangement *patches, qn_error *err) {
    const qn_model *model = stream->model;
    qn_status rc = qn_arrange_tokens(&stream->arrangement, stream->samples, &model->dims, err);
    if (!rc) rc = qn_stream_allocate(stream, err);
    if (!rc) rc = qn_layer_begin(&stream->ends, &model->ends, err);
    if (!rc) rc = qn_embed_tokens(stream->states.hidden, &stream->ends, tokens_of(stream), err);
    if (!rc && patches) insert_pictures(stream, patches);
    let_go(stream, &stream->states.merged);
    if (rc || !stream->embedded) return rc;
    stream->device->copy(stream->device, stream->embedded, stream->states.hidden,
                         qn_samples_tokens(stream->samples) * model->dims.hidden);
    return round_inputs(stream, model->ends.places[QN_INPUT_PROJECTION], stream->embedded, err);
}

static qn_status leave_tower(qn_stream *stream, qn_error *err) {
    qn_arrangement patches = stream->arrangement;
    qn_stream_release(stream);
    let_go(stream, &stream->states.hidden);
    stream->samples = patches.samples;
    stream->stack = stream->model->layers;
    qn_status rc = enter_decoder(stream, &patches, err);
    qn_arrangement_free(&patches);
    return rc;
}

qn_status qn_stream_open(qn_stream *stream, qn_device *device, const qn_model *model, const qn_samples *samples,
                         qn_monitor *monitor, const char *task, qn_error *err) {
    *stream = (qn_stream){device, model, samples, .monitor = monitor, .task = task};
    stream->ends.device = stream->weights.device = device;
    stream->states.arrangement = &stream->arrangement;
    stream->stack = stream->first = qn_model_first_layer(model, samples->picture_count);
    return qn_layer_in_tower(stream->first) ? enter_tower(stream, err) : enter_decoder(stream, NULL, err);
}

static qn_status fill_angles(qn_stream *stream, const qn_rope *rope, qn_error *err) {
    if (!rope->pairs || (stream->rope && qn_rope_equal(stream->rope, rope))) return QUERN_OK;
    const qn_position *own = stream->arrangement.positions;
    size_t rows = own ? qn_samples_tokens(stream->samples) : qn_longest_sample(stream->samples),
           width = 2 * rope->pairs;
    float *angles = qn_calloc(width, sizeof *angles);
    if (!angles) return qn_fail_memory(err);
    for (size_t row = 0; row < rows; row++) {
        qn_rope_angles(angles, rope, own ? own[row] : (qn_position){{row, row, row}});
        stream->device->upload(stream->device, stream->angles + row * width, angles, QN_F32, width);
    }
    stream->rope = rope;
    free(angles);
    return QUERN_OK;
}

/* From the one after the loaded layer up to, but without, `end`. */
static qn_status run_layers(qn_stream *stream, const qn_layer *end, qn_error *err) {
    const qn_layer *layer = stream->weights.layer ? stream->weights.layer->next : stream->first;
    qn_status rc = QUERN_OK;
    for (; !rc && layer != end; layer = layer->next)
        if (!(rc = qn_stream_load(stream, layer, err))) rc = qn_stream_pass(stream, (qn_tap){0}, QN_ADVANCE, err);
    return rc;
}

qn_status qn_stream_load(qn_stream *stream, const qn_layer *layer, qn_error *err) {
    qn_status rc = QUERN_OK;
    if (qn_layer_in_tower(stream->stack) && !qn_layer_in_tower(layer) && !(rc = run_layers(stream, layer, err)))
        rc = leave_tower(stream, err);
    if (!rc) rc = qn_layer_load(&stream->weights, layer, err);
    if (!rc) rc = fill_angles(stream, &layer->rope, err);
    if (rc || !stream->embedded) return rc;
    return qn_embed_layer_input(stream->states.layer_input, &stream->ends, layer->index, tokens_of(stream),
                                stream->embedded, err);
}

static qn_batch batch_from(const qn_samples *samples, size_t first) {
    qn_batch batch = {samples->starts + first, 1};
    while (first + batch.count < samples->count && batch.starts[batch.count + 1] - batch.starts[0] <= QN_BATCH_TOKENS)
        batch.count++;
    return batch;
}

bool qn_stream_next_batch(const qn_stream *stream, qn_batch *batch) {
    size_t first = batch->starts ? (size_t)(batch->starts - stream->samples->starts) + batch->count : 0;
    if (first < stream->samples->count) *batch = batch_from(stream->samples, first);
    return first < stream->samples->count;
}

static float *expert_output(const qn_pass *pass) {
    return pass->states->expert_output ? pass->states->expert_output : pass->states->hidden;
}

qn_status qn_stream_dispatch(qn_stream *stream, qn_pass pass, qn_error *err) {
    size_t tokens = qn_samples_tokens(stream->samples);
    if (pass.states->expert_output)
        stream->device->blend(stream->device, pass.states->expert_output, 0, NULL, 0, tokens * pass.dims->hidden);
    return qn_dispatch_make(&stream->dispatch, &pass, tokens, err);
}

qn_status qn_stream_run_expert(qn_stream *stream, qn_pass pass, size_t expert, qn_error *err) {
    return qn_expert_run(pass, &stream->dispatch, expert, expert_output(&pass), stream->batch_tokens, err);
}

/* `layers_done` are those of the present stack. */
static qn_status report(const qn_stream *stream, double layers_done, qn_error *err) {
    size_t in_tower = qn_layer_in_tower(stream->first) ? stream->model->tower.layer_count : 0;
    if (stream->stack != stream->first) layers_done += (double)in_tower;
    return qn_progress(stream->monitor, stream->task, QUERN_UNIT_LAYERS, layers_done,
                       (double)(in_tower + stream->model->dims.layers), err);
}

/* The part of a layer's progress that a step spans. */
typedef struct {
    double from, to;
} span;

static qn_status report_within(const qn_stream *stream, span s, size_t done, size_t total, qn_error *err) {
    return report(
        stream,
        (double)(stream->weights.layer - stream->stack) + s.from + (s.to - s.from) * (double)done / (double)total, err);
}

static qn_status run_batches(const qn_stream *stream, qn_pass pass, void (*step)(const qn_pass *), span s,
                             qn_error *err) {
    for (qn_batch batch = {0}; qn_stream_next_batch(stream, &batch);) {
        pass.batch = batch;
        pass.tokens = qn_batch_tokens(batch);
        qn_status rc = report_within(stream, s, batch.starts[0], qn_samples_tokens(stream->samples), err);
        if (rc) return rc;
        step(&pass);
    }
    return QUERN_OK;
}

static qn_status run_experts(qn_stream *stream, qn_pass pass, span s, qn_error *err) {
    size_t experts = pass.dims->routing.experts;
    qn_status rc = qn_stream_dispatch(stream, pass, err);
    for (size_t e = 0; !rc && e < experts; e++)
        if (!(rc = report_within(stream, s, stream->dispatch.starts[e], stream->dispatch.starts[experts], err)))
            rc = qn_stream_run_expert(stream, pass, e, err);
    return rc;
}

static void both_halves(const qn_pass *pass) {
    qn_decoder_first_half(pass);
    qn_decoder_second_half(pass);
}

qn_pass qn_stream_pass_of(qn_stream *stream) {
    return (qn_pass){stream->device,       &stream->weights.layer->dims, &stream->weights,        &stream->states,
                     .work = stream->work, .rounded = stream->rounded,   .angles = stream->angles};
}

qn_status qn_stream_sweep(const qn_stream *stream, qn_pass pass, void (*step)(const qn_pass *), qn_error *err) {
    return run_batches(stream, pass, step, (span){1, 1}, err);
}

qn_status qn_stream_pass(qn_stream *stream, qn_tap tap, qn_pass_kind kind, qn_error *err) {
    qn_device *device = stream->device;
    const qn_dims *dims = &stream->weights.layer->dims;
    qn_states states = stream->states;
    qn_pass pass = qn_stream_pass_of(stream);
    pass.states = &states;
    pass.tap = tap;
    if (kind == QN_REHEARSE) {
        size_t floats = qn_samples_tokens(stream->samples) * dims->hidden;
        if (!stream->rehearsed && !(stream->rehearsed = device->alloc(device, floats, sizeof(float))))
            return qn_fail_memory(err);
        device->copy(device, states.hidden = stream->rehearsed, stream->states.hidden, floats);
    }
    double end = kind == QN_REHEARSE ? 0 : 1;
    if (!qn_dims_have(dims, QN_EXPERTS)) return run_batches(stream, pass, both_halves, (span){0, end}, err);
    qn_status rc = run_batches(stream, pass, qn_decoder_first_half, (span){0, 0.3 * end}, err);
    if (!rc) rc = run_experts(stream, pass, (span){0.3 * end, 0.9 * end}, err);
    return rc ? rc : run_batches(stream, pass, qn_decoder_second_half, (span){0.9 * end, end}, err);
}

qn_status qn_stream_finish(qn_stream *stream, qn_error *err) {
    const qn_model *model = stream->model;
    const qn_samples *samples = stream->samples;
    qn_pass all = {stream->device, &model->dims, &stream->ends, .tokens = qn_samples_tokens(samples)};
    qn_status rc = qn_layer_fetch(&stream->ends, model->ends.places[QN_FINAL_NORM], err);
    if (!rc) qn_block_norm(&all, QN_FINAL_NORM, stream->states.hidden, stream->states.hidden);
    if (!rc) rc = round_inputs(stream, model->head, stream->states.hidden, err);
    qn_stream_release(stream);
    return rc ? rc : report(stream, (double)model->dims.layers, err);
}

void qn_stream_show(const qn_stream *stream, qn_tap tap) {
    const qn_model *model = stream->model;
    for (qn_batch batch = {0}; qn_stream_next_batch(stream, &batch);) {
        size_t at = batch.starts[0] * model->dims.hidden;
        tap.see(tap.context, model->head, stream->states.hidden + at, batch);
        if (stream->embedded)
            tap.see(tap.context, model->ends.places[QN_INPUT_PROJECTION], stream->embedded + at, batch);
    }
}

qn_status qn_stream_run(qn_stream *stream, qn_error *err) {
    qn_status rc = run_layers(stream, NULL, err);
    return rc ? rc : qn_stream_finish(stream, err);
}

void qn_stream_close(qn_stream *stream) {
    if (!stream->device) return;
    qn_stream_release(stream);
    let_go(stream, &stream->states.hidden);
    let_go(stream, &stream->states.merged);
    let_go(stream, &stream->embedded);
    qn_arrangement_free(&stream->arrangement);
    *stream = (qn_stream){0};
}
