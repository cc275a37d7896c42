#include "job/lane.h"

enum { LASTING = 5, BUFFERS = 7 }; /* the first of them outlast a layer */

typedef struct {
    struct {
        float **at;
        size_t width; /* zero if the model has no use for it */
    } items[BUFFERS];
} buffers;

static buffers buffers_of(qn_states *s, const qn_model *model) {
    size_t lent[2] = {0}, hidden = model->dims.hidden;
    bool experts = false, normed = false;
    for (const qn_layer *layer = model->layers; layer < model->layers + model->dims.layers; layer++) {
        const qn_dims *dims = &layer->dims;
        size_t *width = &lent[dims->window != 0];
        if (qn_dims_have(dims, QN_LENDS_CACHE)) *width = qn_max(*width, qn_dims_size(dims, QN_DIM_KEYS));
        experts |= qn_dims_have(dims, QN_EXPERTS);
        normed |= qn_dims_have(dims, QN_EXPERT_NORMS);
    }
    return (buffers){{{&s->hidden, hidden},
                      {&s->keys[0], lent[0]},
                      {&s->values[0], lent[0]},
                      {&s->keys[1], lent[1]},
                      {&s->values[1], lent[1]},
                      {&s->expert_input, experts ? hidden : 0},
                      {&s->expert_output, normed ? hidden : 0}}};
}

size_t qn_lane_floats(const qn_model *model) {
    qn_states states;
    buffers all = buffers_of(&states, model);
    size_t floats = 0;
    for (size_t i = 0; i < BUFFERS; i++) floats += all.items[i].width;
    return floats;
}

bool qn_lane_open(qn_lane *lane, const qn_stream *stream) {
    qn_device *device = stream->device;
    size_t tokens = qn_samples_tokens(stream->samples);
    lane->states = stream->states;
    buffers all = buffers_of(&lane->states, stream->model);
    bool allocated = true;
    for (size_t i = 0; i < BUFFERS; i++) {
        size_t width = all.items[i].width;
        *all.items[i].at = width ? device->alloc(device, qn_mul(tokens, width), sizeof(float)) : NULL;
        allocated &= !width || *all.items[i].at;
    }
    return allocated;
}

void qn_lane_close(qn_lane *lane, const qn_stream *stream) {
    if (!stream->device) return;
    buffers all = buffers_of(&lane->states, stream->model);
    for (size_t i = 0; i < BUFFERS; i++) stream->device->release(stream->device, *all.items[i].at);
    *lane = (qn_lane){0};
}

void qn_lane_blend(qn_lane *lane, float keep, const qn_states *other, float gain, const qn_stream *stream) {
    qn_states source = *other;
    buffers to = buffers_of(&lane->states, stream->model), from = buffers_of(&source, stream->model);
    for (size_t i = 0; i < LASTING; i++)
        if (to.items[i].width)
            stream->device->blend(stream->device, *to.items[i].at, keep, *from.items[i].at, gain,
                                  qn_samples_tokens(stream->samples) * to.items[i].width);
}

void qn_lane_copy(qn_lane *lane, const qn_states *from, const qn_stream *stream) {
    qn_lane_blend(lane, 0, from, 1, stream);
}

static void final_norm(qn_stream *stream, float *y, const float *x, size_t tokens) {
    qn_pass pass = {stream->device, &stream->model->dims, &stream->ends, .tokens = tokens};
    qn_block_norm(&pass, QN_FINAL_NORM, y, x);
}

void qn_lane_finish(qn_lane *lane, qn_stream *stream) {
    final_norm(stream, lane->states.hidden, lane->states.hidden, qn_samples_tokens(stream->samples));
}

qn_status qn_lane_distance(double *out, const qn_lane *lane, qn_stream *stream, qn_lane *scratch, qn_error *err) {
    qn_device *device = stream->device;
    size_t width = stream->model->dims.hidden, tokens = qn_samples_tokens(stream->samples);
    double *sums = qn_calloc(QN_MOMENTS * width, sizeof *sums);
    QN_DEV double *running = device->alloc(device, QN_MOMENTS * width, sizeof *running);
    qn_status rc = sums && running ? QUERN_OK : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < tokens; first += stream->batch_tokens) {
        size_t rows = qn_min(stream->batch_tokens, tokens - first);
        float *difference = scratch->states.hidden;
        final_norm(stream, difference, lane->states.hidden + first * width, rows);
        final_norm(stream, stream->work, stream->states.hidden + first * width, rows);
        device->blend(device, difference, 1, stream->work, -1, rows * width);
        device->add_moments(device, running, difference, rows, width);
    }
    if (!rc) rc = device->download_bytes(device, sums, running, QN_MOMENTS * width * sizeof *sums, err);
    *out = 0;
    for (size_t j = 0; !rc && j < width; j++) *out += sums[QN_SUM_OF_SQUARES * width + j] / (double)(tokens * width);
    device->release(device, running);
    free(sums);
    return rc;
}
