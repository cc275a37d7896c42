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

/* The most floats that any layer needs for one token, or for `angles` for one position. */
typedef struct {
    size_t work, angles, rounded, expert_input, expert_output, routes, lent[2];
} widths;

static void widen(size_t *width, size_t needed) { *width = qn_max(*width, needed); }

static widths widths_of(const qn_model *model) {
    widths w = {0};
    for (const qn_layer *layer = model->layers; layer < model->layers + model->dims.layers; layer++) {
        const qn_dims *dims = &layer->dims;
        widen(&w.work, qn_decoder_work(dims));
        widen(&w.angles, 2 * layer->rope.pairs);
        if (qn_dims_have(dims, QN_EXPERTS)) widen(&w.expert_input, dims->hidden);
        if (qn_dims_have(dims, QN_EXPERTS)) widen(&w.routes, dims->routing.chosen);
        if (qn_dims_have(dims, QN_EXPERT_NORMS)) widen(&w.expert_output, dims->hidden);
        if (qn_dims_have(dims, QN_LENDS_CACHE)) widen(&w.lent[dims->window != 0], qn_dims_size(dims, QN_DIM_KEYS));
    }
    for (const qn_module *module = model->modules; module < model->modules + model->described_count; module++)
        if (module->scheme && module->scheme->inputs.bits) widen(&w.rounded, module->cols);
    return w;
}

static size_t batch_tokens(size_t tokens, size_t longest) { return qn_min(tokens, qn_max(QN_BATCH_TOKENS, longest)); }

static buffers buffers_of(qn_stream *stream, size_t tokens, size_t longest) {
    const qn_dims *dims = &stream->model->dims;
    widths w = widths_of(stream->model);
    qn_states *s = &stream->states;
    size_t batch = batch_tokens(tokens, longest), stream_floats = qn_mul(tokens, dims->hidden);
    return (buffers){{{&s->hidden, stream_floats},
                      {&stream->embedded, dims->layer_input ? stream_floats : 0},
                      {&s->layer_input, qn_mul(tokens, dims->layer_input)},
                      {&s->expert_input, qn_mul(tokens, w.expert_input)},
                      {&s->expert_output, qn_mul(tokens, w.expert_output)},
                      {&s->keys[0], qn_mul(tokens, w.lent[0])},
                      {&s->values[0], qn_mul(tokens, w.lent[0])},
                      {&s->keys[1], qn_mul(tokens, w.lent[1])},
                      {&s->values[1], qn_mul(tokens, w.lent[1])},
                      {&stream->angles, qn_mul(longest, w.angles)},
                      {&stream->work, qn_mul(batch, w.work)},
                      {&stream->rounded, qn_mul(batch, w.rounded)},
                      {&stream->rehearsed, 0}}, /* allocated by the first rehearsal */
                     qn_mul(tokens, w.routes)};
}

size_t qn_stream_bytes(const qn_model *model, size_t samples, size_t seq_len, bool rehearses) {
    /* A route is on the device, on the host, and sorted. */
    enum { ROUTE_BYTES = 2 * sizeof(qn_route) + sizeof(size_t) + sizeof(float) };
    const qn_dims *dims = &model->dims;
    qn_stream stream = {.model = model};
    size_t tokens = qn_mul(samples, seq_len), floats = 0;
    buffers all = buffers_of(&stream, tokens, seq_len);
    for (size_t i = 0; i < dims->layers; i++) widen(&floats, qn_layer_floats(&model->layers[i]));
    for (size_t i = 0; i < BUFFERS; i++) floats = qn_add(floats, all.items[i].floats);
    if (rehearses) floats = qn_add(floats, qn_mul(tokens, dims->hidden));
    /* The projection for all layers' inputs, and its result for one. */
    floats = qn_add(floats, qn_mul(dims->layer_input, qn_add(dims->layers * dims->hidden, tokens)));
    return qn_add(qn_mul(floats, sizeof(float)), qn_mul(all.routes, ROUTE_BYTES));
}

qn_status qn_stream_allocate(qn_stream *stream, size_t longest_sample, qn_error *err) {
    qn_device *device = stream->device;
    size_t tokens = qn_samples_tokens(stream->samples);
    buffers all = buffers_of(stream, tokens, longest_sample);
    stream->batch_tokens = batch_tokens(tokens, longest_sample);
    bool allocated = !all.routes || (stream->states.routes = device->alloc(device, all.routes, sizeof(qn_route)));
    for (size_t i = 0; allocated && i < BUFFERS; i++)
        allocated =
            !all.items[i].floats || (*all.items[i].at = device->alloc(device, all.items[i].floats, sizeof(float)));
    if (allocated) return QUERN_OK;
    return qn_fail(err, QUERN_ENOMEM,
                   "out of memory for the hidden states of %zu tokens (%zu MiB); lower --samples or --seq-len", tokens,
                   qn_mul(all.items[0].floats, sizeof(float)) >> 20);
}

void qn_stream_release(qn_stream *stream) {
    qn_device *device = stream->device;
    buffers all = buffers_of(stream, 0, 0);
    for (size_t i = 0; i < BUFFERS && all.items[i].at; i++) {
        if (all.items[i].at == &stream->states.hidden || all.items[i].at == &stream->embedded) continue;
        device->release(device, *all.items[i].at);
        *all.items[i].at = NULL;
    }
    device->release(device, stream->states.routes);
    stream->states.routes = NULL;
    qn_layer_unload(&stream->weights);
    qn_layer_unload(&stream->ends);
    qn_dispatch_free(&stream->dispatch);
}
