/* One list of widths serves allocating and the forecast. */
#include "job/stream_memory.h"

#include "model/decoder.h"

/* The most floats that any layer of a stack needs for one row. */
typedef struct {
    size_t states[QN_STATES]; /* zero where there is no use for one */
    size_t work, rounded, routes;
    size_t weights; /* of a whole layer */
} widths;

static void widen(size_t *width, size_t needed) { *width = qn_max(*width, needed); }

static void widen_rounded(size_t *width, const qn_layer *layer) {
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        if (module && (qn_module_is_clipped(module) || (module->scheme && module->scheme->inputs.bits)))
            widen(width, module->cols);
    }
}

static widths widths_of(const qn_layer *stack) {
    widths w = {.states = {[QN_STATE_HIDDEN] = stack->dims.hidden,
                           [QN_STATE_EMBEDDED] = stack->dims.layer_input ? stack->dims.hidden : 0,
                           [QN_STATE_LAYER_INPUT] = stack->dims.layer_input,
                           [QN_STATE_MERGED] = stack->dims.patches.merge ? stack->dims.patches.token_width : 0}};
    for (const qn_layer *layer = stack; layer && qn_layer_in_tower(layer) == qn_layer_in_tower(stack);
         layer = layer->next) {
        const qn_dims *dims = &layer->dims;
        widen(&w.work, qn_decoder_work(dims));
        widen(&w.weights, qn_layer_floats(layer));
        widen_rounded(&w.rounded, layer);
        widen(&w.states[QN_STATE_ANGLES], 2 * layer->rope.pairs);
        if (qn_dims_have(dims, QN_EXPERTS)) w.states[QN_STATE_EXPERT_INPUT] = dims->hidden;
        if (qn_dims_have(dims, QN_EXPERTS)) widen(&w.routes, dims->routing.chosen);
        if (qn_dims_have(dims, QN_EXPERT_NORMS)) w.states[QN_STATE_EXPERT_OUTPUT] = dims->hidden;
        if (qn_dims_have(dims, QN_LENDS_CACHE))
            w.states[qn_lent_keys(dims)] = w.states[qn_lent_values(dims)] = qn_dims_size(dims, QN_DIM_KEYS);
    }
    return w;
}

/* A tower's result has a row for each square of patches, and so has its window. */
static size_t rows_per_row(qn_state state, const qn_layer *stack) {
    return state == QN_STATE_MERGED ? qn_max(1, stack->dims.patches.merge * stack->dims.patches.merge) : 1;
}

static qn_needs state_needs(qn_state state, const qn_layer *stack, const widths *w, qn_rows rows, const qn_room *room) {
    size_t width = qn_ceil_div(w->states[state], rows_per_row(state, stack));
    return qn_needs_of_table(rows, width, room, state < QN_LASTING_STATES);
}

/* With `placed`, each token has a position of its own. */
static qn_needs stack_needs(const qn_layer *stack, qn_rows rows, const qn_room *room, bool placed, bool rehearses) {
    /* A route is on the device, on the host, and sorted. */
    enum { ROUTE_BYTES = 2 * sizeof(qn_route) + sizeof(size_t) + sizeof(float) };
    const qn_dims *dims = &stack->dims;
    widths w = widths_of(stack);
    size_t floats = qn_add(w.weights, qn_mul(qn_largest_batch(rows, room), w.work + w.rounded + dims->layer_input));
    floats =
        qn_add(floats, dims->layer_input * dims->layers * dims->hidden); /* the projection for all layers' inputs */
    size_t each = w.routes * ROUTE_BYTES + (placed ? sizeof(qn_position) : 0);
    qn_needs needs = qn_needs_memory(qn_add(qn_mul(floats, sizeof(float)), qn_mul(rows.total, each)));
    for (qn_state state = 0; state < QN_STATES; state++) {
        qn_rows own = state == QN_STATE_ANGLES && !placed ? (qn_rows){rows.longest, rows.longest} : rows;
        needs = qn_needs_sum(needs, state_needs(state, stack, &w, own, room));
    }
    return rehearses ? qn_needs_sum(needs, qn_needs_of_table(rows, dims->hidden, room, false)) : needs;
}

qn_needs qn_stream_needs(const qn_model *model, qn_workload load, const qn_room *room, bool rehearses) {
    bool pictures = load.patches.total;
    qn_needs text = stack_needs(model->layers, load.tokens, room, pictures && model->dims.rope.axes, rehearses);
    if (!pictures) return text;
    /* Between the two, the tower's result lies beside the decoder's states, and no layer is loaded. */
    widths w = widths_of(model->tower.layers);
    qn_needs turning = qn_needs_sum(text, state_needs(QN_STATE_MERGED, model->tower.layers, &w, load.patches, room));
    turning.memory = qn_add(turning.memory, qn_mul(load.patches.total, sizeof(qn_position)));
    turning.memory -= qn_min(turning.memory, qn_mul(widths_of(model->layers).weights, sizeof(float)));
    turning.saved = 0;
    qn_needs tower = stack_needs(model->tower.layers, load.patches, room, true, rehearses);
    return qn_needs_most(qn_needs_most(tower, turning), text);
}

qn_needs qn_stream_states_needs(const qn_model *model, qn_rows tokens, const qn_room *room, unsigned states) {
    widths w = widths_of(model->layers);
    qn_needs needs = {0};
    for (qn_state state = 0; state < QN_STATES; state++)
        if (states >> state & 1) needs = qn_needs_sum(needs, state_needs(state, model->layers, &w, tokens, room));
    return needs;
}

qn_status qn_stream_allocate(qn_stream *stream, qn_error *err) {
    qn_device *device = stream->device;
    widths w = widths_of(stream->stack);
    stream->rows = qn_workload_of(stream->samples, stream->model).tokens;
    size_t total = stream->rows.total, batch = stream->batch_tokens = qn_largest_batch(stream->rows, stream->room);
    qn_status rc = QUERN_OK;
    for (qn_state state = 0; !rc && state < QN_STATES; state++) {
        size_t each = rows_per_row(state, stream->stack);
        if (w.states[state] && state != QN_STATE_ANGLES)
            rc = qn_table_open(&stream->states.tables[state], device, stream->room, total / each, w.states[state],
                               qn_ceil_div(batch, each), err);
    }
    if (rc) return rc;
    stream->work = device->alloc(device, qn_mul(batch, w.work), sizeof(float));
    if (w.rounded) stream->rounded = device->alloc(device, qn_mul(batch, w.rounded), sizeof(float));
    if (w.routes) stream->states.routes = device->alloc(device, qn_mul(total, w.routes), sizeof(qn_route));
    if (stream->work && (stream->rounded || !w.rounded) && (stream->states.routes || !w.routes)) return QUERN_OK;
    return qn_fail(err, QUERN_ENOMEM, "out of memory for a batch of %zu %s; give a lower --memory, or a lower %s",
                   batch, qn_layer_in_tower(stream->stack) ? "patches" : "tokens",
                   qn_layer_in_tower(stream->stack) ? "--max-pixels" : "--seq-len");
}

void qn_stream_release(qn_stream *stream, unsigned kept) {
    qn_device *device = stream->device;
    for (qn_state state = 0; state < QN_STATES; state++)
        if (!(kept >> state & 1)) qn_table_close(&stream->states.tables[state]);
    qn_table_close(&stream->rehearsed);
    device->release(device, stream->work);
    device->release(device, stream->rounded);
    device->release(device, stream->states.routes);
    stream->work = stream->rounded = NULL;
    stream->states.routes = NULL;
    stream->rope = NULL;
    qn_layer_unload(&stream->weights);
    qn_layer_unload(&stream->ends);
    qn_dispatch_free(&stream->dispatch);
}
