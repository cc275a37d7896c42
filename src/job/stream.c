#include "job/stream.h"

#include "job/stream_memory.h"
#include "model/decoder.h"
#include "model/embedding.h"

static qn_batch batch_from(const qn_stream *stream, size_t first) {
    const qn_samples *samples = stream->samples;
    qn_batch batch = {samples->starts + first, 1};
    while (first + batch.count < samples->count &&
           batch.starts[batch.count + 1] - batch.starts[0] <= stream->room->batch_tokens)
        batch.count++;
    return batch;
}

bool qn_stream_next_batch(const qn_stream *stream, qn_batch *batch) {
    size_t first = batch->starts ? (size_t)(batch->starts - stream->samples->starts) + batch->count : 0;
    if (first < stream->samples->count) *batch = batch_from(stream, first);
    return first < stream->samples->count;
}

static qn_tokens tokens_of(const qn_stream *stream, qn_batch batch) {
    return (qn_tokens){stream->samples->ids + batch.starts[0], qn_batch_tokens(batch)};
}

static qn_table *table_of(const qn_stream *stream, qn_state state) { return stream->states.tables[state]; }

/* Rounds all tokens' inputs of a Linear outside the layers, if the checkpoint says so. */
static qn_status round_inputs(const qn_stream *stream, const qn_module *module, qn_state state, qn_error *err) {
    qn_input_rounding rounding = {0};
    qn_status rc = qn_input_rounding_load(&rounding, module, err);
    for (qn_batch batch = {0}; !rc && rounding.active && qn_stream_next_batch(stream, &batch);) {
        float *x = qn_table_edit(table_of(stream, state), batch.starts[0], qn_batch_tokens(batch));
        qn_input_rounding_apply(&rounding, stream->device, x, x, batch, module->cols);
    }
    qn_input_rounding_free(&rounding);
    return rc;
}

static qn_status enter_tower(qn_stream *stream, qn_error *err) {
    qn_status rc = qn_arrange_patches(&stream->arrangement, stream->samples, &stream->model->tower, err);
    stream->samples = &stream->arrangement.pictures;
    stream->stack = stream->model->tower.layers;
    return rc ? rc : qn_stream_allocate(stream, err);
}

static qn_status enter_decoder(qn_stream *stream, qn_error *err) {
    stream->stack = stream->model->layers;
    qn_status rc = qn_arrange_tokens(&stream->arrangement, stream->samples, &stream->model->dims, err);
    if (!rc) rc = qn_stream_allocate(stream, err);
    return rc ? rc : qn_layer_begin(&stream->ends, &stream->model->ends, err);
}

/* The tower made each picture's tokens tile by tile, and the text has them row by row. */
static void insert_pictures(const qn_stream *stream, const qn_arrangement *patches) {
    size_t merge = stream->model->tower.dims.patches.merge, width = stream->model->dims.hidden;
    for (size_t i = 0; i < patches->pictures.count; i++) {
        const qn_sample_picture *picture = &stream->samples->pictures[i];
        size_t first = patches->token_starts[i], count = patches->token_starts[i + 1] - first;
        const float *from = qn_table_read(table_of(stream, QN_STATE_MERGED), first, count);
        float *to = qn_table_overwrite(table_of(stream, QN_STATE_HIDDEN), picture->first_token, count);
        for (size_t t = 0; t < count; t++) {
            const size_t *along = patches->positions[(first + t) * merge * merge].along;
            size_t at = along[QN_HEIGHT] / merge * picture->cols + along[QN_WIDTH] / merge;
            stream->device->copy(stream->device, to + at * width, from + t * width, width);
        }
    }
}

/* `patches` is that of the tower, if it ran. */
static qn_status embed(qn_stream *stream, const qn_arrangement *patches, qn_error *err) {
    qn_table *hidden = table_of(stream, QN_STATE_HIDDEN), *embedded = table_of(stream, QN_STATE_EMBEDDED);
    qn_status rc = QUERN_OK;
    for (qn_batch batch = {0}; !rc && qn_stream_next_batch(stream, &batch);)
        rc = qn_embed_tokens(qn_table_overwrite(hidden, batch.starts[0], qn_batch_tokens(batch)), &stream->ends,
                             tokens_of(stream, batch), err);
    if (!rc && patches) insert_pictures(stream, patches);
    qn_table_close(&stream->states.tables[QN_STATE_MERGED]);
    if (rc || !embedded) return rc;
    qn_table_blend(embedded, 0, hidden, 1);
    return round_inputs(stream, stream->model->ends.places[QN_INPUT_PROJECTION], QN_STATE_EMBEDDED, err);
}

static qn_status leave_tower(qn_stream *stream, qn_error *err) {
    qn_arrangement patches = stream->arrangement;
    qn_stream_release(stream, 1u << QN_STATE_MERGED);
    stream->samples = patches.samples;
    qn_status rc = enter_decoder(stream, err);
    if (!rc) rc = embed(stream, &patches, err);
    qn_arrangement_free(&patches);
    return rc;
}

qn_status qn_stream_open(qn_stream *stream, qn_stream_setting setting, const qn_model *model, const qn_samples *samples,
                         size_t passed, qn_error *err) {
    *stream =
        (qn_stream){setting.device, setting.room, model, samples, .monitor = setting.monitor, .task = setting.task};
    stream->ends.device = stream->weights.device = setting.device;
    stream->states.arrangement = &stream->arrangement;
    stream->next = stream->first = qn_model_first_layer(model, samples->picture_count);
    bool in_tower = qn_layer_in_tower(stream->first) && passed <= model->tower.layer_count;
    for (size_t i = 0; i < passed && stream->next; i++) stream->next = stream->next->next;
    if (in_tower) return enter_tower(stream, err);
    qn_status rc = enter_decoder(stream, err);
    return rc || passed ? rc : embed(stream, NULL, err);
}

static qn_status fill_angles(qn_stream *stream, const qn_rope *rope, qn_error *err) {
    enum { ROWS_AT_ONCE = 64 };
    if (!rope->pairs || (stream->rope && qn_rope_equal(stream->rope, rope))) return QUERN_OK;
    const qn_position *own = stream->arrangement.positions;
    size_t rows = own ? stream->rows.total : stream->rows.longest, width = 2 * rope->pairs;
    qn_table **table = &stream->states.tables[QN_STATE_ANGLES];
    qn_table_close(table);
    stream->rope = NULL;
    float *angles = qn_calloc(ROWS_AT_ONCE * width, sizeof *angles);
    qn_status rc = angles ? qn_table_open(table, stream->device, stream->room, rows, width, stream->batch_tokens, err)
                          : qn_fail_memory(err);
    for (size_t first = 0, step = qn_min(ROWS_AT_ONCE, stream->batch_tokens); !rc && first < rows; first += step) {
        size_t count = qn_min(step, rows - first);
        for (size_t row = first; row < first + count; row++)
            qn_rope_angles(angles + (row - first) * width, rope, own ? own[row] : (qn_position){{row, row, row}});
        stream->device->upload(stream->device, qn_table_overwrite(*table, first, count), angles, QN_F32, count * width);
    }
    if (!rc) stream->rope = rope;
    free(angles);
    return rc;
}

static qn_status fill_layer_inputs(qn_stream *stream, const qn_layer *layer, qn_error *err) {
    qn_table *inputs = table_of(stream, QN_STATE_LAYER_INPUT), *embedded = table_of(stream, QN_STATE_EMBEDDED);
    qn_status rc = QUERN_OK;
    for (qn_batch batch = {0}; !rc && inputs && qn_stream_next_batch(stream, &batch);) {
        qn_tokens tokens = tokens_of(stream, batch);
        rc = qn_embed_layer_input(qn_table_overwrite(inputs, batch.starts[0], tokens.count), &stream->ends,
                                  layer->index, tokens, qn_table_read(embedded, batch.starts[0], tokens.count), err);
    }
    return rc;
}

qn_status qn_stream_load(qn_stream *stream, qn_error *err) {
    const qn_layer *layer = stream->next;
    stream->next = layer->next;
    qn_status rc = qn_layer_in_tower(stream->stack) && !qn_layer_in_tower(layer) ? leave_tower(stream, err) : QUERN_OK;
    if (!rc) rc = qn_layer_load(&stream->weights, layer, err);
    if (!rc) rc = fill_angles(stream, &layer->rope, err);
    return rc ? rc : fill_layer_inputs(stream, layer, err);
}

qn_status qn_stream_advance(qn_stream *stream, qn_error *err) {
    qn_status rc = qn_stream_load(stream, err);
    return rc ? rc : qn_stream_pass(stream, (qn_tap){0}, QN_ADVANCE, err);
}

qn_status qn_stream_dispatch(qn_stream *stream, qn_pass pass, qn_error *err) {
    qn_table *output = pass.states->tables[QN_STATE_EXPERT_OUTPUT];
    if (output) qn_table_blend(output, 0, NULL, 0);
    return qn_dispatch_make(&stream->dispatch, &pass, stream->rows.total, err);
}

qn_status qn_stream_run_expert(qn_stream *stream, qn_pass pass, size_t expert, qn_error *err) {
    return qn_expert_run(pass, &stream->dispatch, expert, stream->batch_tokens, err);
}

/* `layers_done` are those of the present stack. */
static qn_status report(const qn_stream *stream, double layers_done, qn_error *err) {
    size_t in_tower = qn_layer_in_tower(stream->first) ? stream->model->tower.layer_count : 0;
    if (stream->stack != stream->first) layers_done += (double)in_tower;
    qn_status rc = qn_progress(stream->monitor, stream->task, QUERN_UNIT_LAYERS, layers_done,
                               (double)(in_tower + stream->model->dims.layers), err);
    return qn_room_status(stream->room, rc, err);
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
        qn_status rc = report_within(stream, s, batch.starts[0], stream->rows.total, err);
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

static void up_to_last_input(const qn_pass *pass) {
    qn_pass stopping = *pass;
    stopping.stop = &(qn_stop){.module = pass->weights->slots[QN_DOWN].module};
    both_halves(&stopping);
}

qn_pass qn_stream_pass_of(qn_stream *stream) {
    return (qn_pass){stream->device,
                     &stream->weights.layer->dims,
                     &stream->weights,
                     &stream->states,
                     .work = stream->work,
                     .rounded = stream->rounded,
                     .longest = stream->rows.longest};
}

qn_status qn_stream_sweep(const qn_stream *stream, qn_pass pass, void (*step)(const qn_pass *), qn_error *err) {
    return run_batches(stream, pass, step, (span){1, 1}, err);
}

qn_status qn_stream_pass(qn_stream *stream, qn_tap tap, qn_pass_kind kind, qn_error *err) {
    const qn_dims *dims = &stream->weights.layer->dims;
    qn_states states = stream->states;
    qn_pass pass = qn_stream_pass_of(stream);
    pass.states = &states;
    pass.tap = tap;
    if (kind == QN_REHEARSE) {
        qn_table *hidden = table_of(stream, QN_STATE_HIDDEN);
        qn_status rc = stream->rehearsed ? QUERN_OK : qn_table_open_like(&stream->rehearsed, hidden, err);
        if (rc) return rc;
        qn_table_blend(states.tables[QN_STATE_HIDDEN] = stream->rehearsed, 0, hidden, 1);
    }
    double end = kind == QN_REHEARSE ? 0 : 1;
    if (!qn_dims_have(dims, QN_EXPERTS)) {
        bool ends_early = kind == QN_ONLY_SHOW && !qn_dims_have(dims, QN_LAYER_INPUTS);
        return run_batches(stream, pass, ends_early ? up_to_last_input : both_halves, (span){0, end}, err);
    }
    qn_status rc = run_batches(stream, pass, qn_decoder_first_half, (span){0, 0.3 * end}, err);
    if (!rc) rc = run_experts(stream, pass, (span){0.3 * end, 0.9 * end}, err);
    return rc ? rc : run_batches(stream, pass, qn_decoder_second_half, (span){0.9 * end, end}, err);
}

qn_status qn_stream_norm_finally(qn_stream *stream, qn_table *hidden, qn_error *err) {
    qn_status rc = qn_layer_fetch(&stream->ends, stream->model->ends.places[QN_FINAL_NORM], err);
    for (qn_batch batch = {0}; !rc && qn_stream_next_batch(stream, &batch);) {
        qn_pass pass = {stream->device, &stream->model->dims, &stream->ends, .tokens = qn_batch_tokens(batch)};
        float *x = qn_table_edit(hidden, batch.starts[0], pass.tokens);
        qn_block_norm(&pass, QN_FINAL_NORM, x, x);
    }
    return rc;
}

qn_status qn_stream_finish(qn_stream *stream, qn_error *err) {
    qn_status rc = qn_stream_norm_finally(stream, table_of(stream, QN_STATE_HIDDEN), err);
    if (!rc) rc = round_inputs(stream, stream->model->head, QN_STATE_HIDDEN, err);
    qn_stream_release(stream, QN_FINAL_STATES);
    return rc ? rc : report(stream, (double)stream->model->dims.layers, err);
}

void qn_stream_show(const qn_stream *stream, qn_tap tap) {
    const qn_model *model = stream->model;
    qn_table *hidden = table_of(stream, QN_STATE_HIDDEN), *embedded = table_of(stream, QN_STATE_EMBEDDED);
    for (qn_batch batch = {0}; qn_stream_next_batch(stream, &batch);) {
        size_t first = batch.starts[0], count = qn_batch_tokens(batch);
        tap.see(tap.context, model->head, qn_table_read(hidden, first, count), batch);
        if (embedded)
            tap.see(tap.context, model->ends.places[QN_INPUT_PROJECTION], qn_table_read(embedded, first, count), batch);
    }
}

qn_status qn_stream_run(qn_stream *stream, qn_error *err) {
    qn_status rc = QUERN_OK;
    while (!rc && stream->next) rc = qn_stream_advance(stream, err);
    return rc ? rc : qn_stream_finish(stream, err);
}

void qn_stream_close(qn_stream *stream) {
    if (!stream->device) return;
    qn_stream_release(stream, 0);
    qn_arrangement_free(&stream->arrangement);
    *stream = (qn_stream){0};
}
