/* One list of buffers serves allocating, releasing and the forecast. */
#include "job/stream_memory.h"

#include "model/decoder.h"

enum { BUFFERS = 16 }; /* at most */

typedef struct {
    struct {
        float **at;
        size_t floats; /* zero if it is not needed */
    } items[BUFFERS];
    size_t routes;
} buffers;

/* The most floats that any layer needs for one token, or for `angles` for one position or token. */
typedef struct {
    size_t work, angles, rounded, expert_input, expert_output, routes, lent[2];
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
    widths w = {0};
    for (const qn_layer *layer = stack; layer && qn_layer_in_tower(layer) == qn_layer_in_tower(stack);
         layer = layer->next) {
        const qn_dims *dims = &layer->dims;
        widen(&w.work, qn_decoder_work(dims));
        widen(&w.weights, qn_layer_floats(layer));
        widen_rounded(&w.rounded, layer);
        widen(&w.angles, 2 * layer->rope.pairs);
        if (qn_dims_have(dims, QN_EXPERTS)) widen(&w.expert_input, dims->hidden);
        if (qn_dims_have(dims, QN_EXPERTS)) widen(&w.routes, dims->routing.chosen);
        if (qn_dims_have(dims, QN_EXPERT_NORMS)) widen(&w.expert_output, dims->hidden);
        if (qn_dims_have(dims, QN_LENDS_CACHE)) widen(&w.lent[dims->window != 0], qn_dims_size(dims, QN_DIM_KEYS));
    }
    return w;
}

static size_t merged_floats(const qn_patches *patches, size_t rows) {
    return patches->merge ? qn_mul(rows / patches->merge / patches->merge, patches->token_width) : 0;
}

/* With `placed`, each token has a position of its own. */
static buffers buffers_of(qn_stream *stream, size_t tokens, size_t longest, bool placed) {
    const qn_dims *dims = &stream->stack->dims;
    widths w = widths_of(stream->stack);
    qn_states *s = &stream->states;
    size_t batch = qn_largest_batch(tokens, longest), stream_floats = qn_mul(tokens, dims->hidden);
    return (buffers){{{&s->hidden, stream_floats},
                      {&stream->embedded, dims->layer_input ? stream_floats : 0},
                      {&s->layer_input, qn_mul(tokens, dims->layer_input)},
                      {&s->expert_input, qn_mul(tokens, w.expert_input)},
                      {&s->expert_output, qn_mul(tokens, w.expert_output)},
                      {&s->keys[0], qn_mul(tokens, w.lent[0])},
                      {&s->values[0], qn_mul(tokens, w.lent[0])},
                      {&s->keys[1], qn_mul(tokens, w.lent[1])},
                      {&s->values[1], qn_mul(tokens, w.lent[1])},
                      {&s->merged, merged_floats(&dims->patches, tokens)},
                      {&stream->angles, qn_mul(placed ? tokens : longest, w.angles)},
                      {&stream->work, qn_mul(batch, w.work)},
                      {&stream->rounded, qn_mul(batch, w.rounded)},
                      {&stream->rehearsed, 0}}, /* allocated by the first rehearsal */
                     qn_mul(tokens, w.routes)};
}

static size_t stack_bytes(const qn_layer *stack, size_t samples, size_t seq_len, bool placed, bool rehearses) {
    /* A route is on the device, on the host, and sorted. */
    enum { ROUTE_BYTES = 2 * sizeof(qn_route) + sizeof(size_t) + sizeof(float) };
    const qn_dims *dims = &stack->dims;
    qn_stream stream = {.stack = stack};
    size_t tokens = qn_mul(samples, seq_len), floats = widths_of(stack).weights;
    buffers all = buffers_of(&stream, tokens, seq_len, placed);
    for (size_t i = 0; i < BUFFERS; i++) floats = qn_add(floats, all.items[i].floats);
    if (rehearses) floats = qn_add(floats, qn_mul(tokens, dims->hidden));
    /* The projection for all layers' inputs, and its result for one. */
    floats = qn_add(floats, qn_mul(dims->layer_input, qn_add(dims->layers * dims->hidden, tokens)));
    size_t on_host = qn_add(qn_mul(all.routes, ROUTE_BYTES), placed ? qn_mul(tokens, sizeof(qn_position)) : 0);
    return qn_add(qn_mul(floats, sizeof(float)), on_host);
}

size_t qn_stream_bytes(const qn_model *model, size_t samples, size_t seq_len, size_t picture_tokens, bool rehearses) {
    bool placed = picture_tokens && model->dims.rope.axes;
    size_t text = stack_bytes(model->layers, samples, qn_add(seq_len, picture_tokens), placed, rehearses);
    if (!picture_tokens) return text;
    const qn_patches *patches = &model->tower.dims.patches;
    size_t each = qn_mul(picture_tokens, patches->merge * patches->merge), rows = qn_mul(samples, each);
    size_t tower = stack_bytes(model->tower.layers, samples, each, true, rehearses);
    /* Between the two, the pictures' tokens are held twice. */
    size_t held = qn_mul(samples, qn_add(seq_len, qn_mul(picture_tokens, 2)));
    size_t turning = qn_mul(held, patches->token_width * sizeof(float));
    size_t pixels = qn_mul(rows, 3 * patches->side * patches->side);
    return qn_add(qn_max(tower, qn_max(text, turning)), pixels);
}

size_t qn_stream_picture_tokens(const qn_model *model, const quern_options *options) {
    size_t side = model->tower.sight.patch * model->tower.sight.merge;
    if (!model->tower.layers || !options->data_count || options->no_pictures) return 0;
    return options->max_pixels ? qn_max(1, options->max_pixels / (side * side)) : options->seq_len;
}

qn_status qn_stream_allocate(qn_stream *stream, qn_error *err) {
    qn_device *device = stream->device;
    size_t tokens = qn_samples_tokens(stream->samples), longest_sample = qn_longest_sample(stream->samples);
    buffers all = buffers_of(stream, tokens, longest_sample, stream->arrangement.positions);
    stream->batch_tokens = qn_largest_batch(tokens, longest_sample);
    bool allocated = !all.routes || (stream->states.routes = device->alloc(device, all.routes, sizeof(qn_route)));
    for (size_t i = 0; allocated && i < BUFFERS; i++)
        allocated =
            !all.items[i].floats || (*all.items[i].at = device->alloc(device, all.items[i].floats, sizeof(float)));
    if (allocated) return QUERN_OK;
    bool patches = qn_layer_in_tower(stream->stack);
    return qn_fail(err, QUERN_ENOMEM, "out of memory for the hidden states of %zu %s (%zu MiB); lower --samples or %s",
                   tokens, patches ? "patches" : "tokens", qn_mul(all.items[0].floats, sizeof(float)) >> 20,
                   patches ? "--max-pixels" : "--seq-len");
}

void qn_stream_release(qn_stream *stream) {
    qn_device *device = stream->device;
    buffers all = buffers_of(stream, 0, 0, false);
    for (size_t i = 0; i < BUFFERS && all.items[i].at; i++) {
        float **at = all.items[i].at;
        if (at == &stream->states.hidden || at == &stream->embedded || at == &stream->states.merged) continue;
        device->release(device, *at);
        *at = NULL;
    }
    device->release(device, stream->states.routes);
    stream->states.routes = NULL;
    stream->rope = NULL;
    qn_layer_unload(&stream->weights);
    qn_layer_unload(&stream->ends);
    qn_dispatch_free(&stream->dispatch);
}
