#include "job/lane.h"

enum {
    PASSED_ON = 1 << QN_STATE_HIDDEN | 1 << QN_STATE_KEYS | 1 << QN_STATE_VALUES | 1 << QN_STATE_WINDOW_KEYS |
                1 << QN_STATE_WINDOW_VALUES,
    OWNED = PASSED_ON | 1 << QN_STATE_EXPERT_INPUT | 1 << QN_STATE_EXPERT_OUTPUT
};

qn_needs qn_lane_needs(const qn_model *model, qn_rows tokens, const qn_room *room) {
    return qn_stream_states_needs(model, tokens, room, OWNED);
}

qn_status qn_lane_open(qn_lane *lane, const qn_stream *stream, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_state state = 0; !rc && state < QN_STATES; state++)
        if (OWNED >> state & 1 && stream->states.tables[state])
            rc = qn_table_open_like(&lane->own.tables[state], stream->states.tables[state], err);
    return rc;
}

void qn_lane_close(qn_lane *lane) {
    for (qn_state state = 0; state < QN_STATES; state++) qn_table_close(&lane->own.tables[state]);
}

qn_states qn_lane_states(const qn_lane *lane, const qn_stream *stream) {
    qn_states states = stream->states;
    for (qn_state state = 0; state < QN_STATES; state++)
        if (OWNED >> state & 1) states.tables[state] = lane->own.tables[state];
    return states;
}

void qn_lane_blend(qn_lane *lane, float keep, const qn_states *other, float gain) {
    for (qn_state state = 0; state < QN_STATES; state++)
        if (PASSED_ON >> state & 1 && lane->own.tables[state])
            qn_table_blend(lane->own.tables[state], keep, other->tables[state], gain);
}

void qn_lane_copy(qn_lane *lane, const qn_states *from) { qn_lane_blend(lane, 0, from, 1); }

static void final_norm(qn_stream *stream, float *y, const qn_states *states, size_t first, size_t tokens) {
    qn_pass pass = {stream->device, &stream->model->dims, &stream->ends, .tokens = tokens};
    qn_block_norm(&pass, QN_FINAL_NORM, y, qn_table_read(states->tables[QN_STATE_HIDDEN], first, tokens));
}

qn_status qn_lane_distance(double *out, const qn_lane *lane, qn_stream *stream, float *scratch, qn_error *err) {
    qn_device *device = stream->device;
    size_t width = stream->model->dims.hidden, tokens = stream->rows.total;
    double *sums = qn_calloc(QN_MOMENTS * width, sizeof *sums);
    QN_DEV double *running = device->alloc(device, QN_MOMENTS * width, sizeof *running);
    qn_status rc = sums && running ? qn_layer_fetch(&stream->ends, stream->model->ends.places[QN_FINAL_NORM], err)
                                   : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < tokens; first += stream->batch_tokens) {
        size_t rows = qn_min(stream->batch_tokens, tokens - first);
        final_norm(stream, scratch, &lane->own, first, rows);
        final_norm(stream, stream->work, &stream->states, first, rows);
        device->blend(device, scratch, 1, stream->work, -1, rows * width);
        device->add_moments(device, running, scratch, rows, width);
    }
    if (!rc) rc = device->download_bytes(device, sums, running, QN_MOMENTS * width * sizeof *sums, err);
    *out = 0;
    for (size_t j = 0; !rc && j < width; j++) *out += sums[QN_SUM_OF_SQUARES * width + j] / (double)(tokens * width);
    device->release(device, running);
    free(sums);
    return rc;
}
