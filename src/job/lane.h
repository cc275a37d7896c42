/* A lane: other hidden states of a stream's samples, which go through the decoder beside the stream's own. */
#ifndef QN_JOB_LANE_H
#define QN_JOB_LANE_H

#include "job/stream.h"

/* Start from {0}. */
typedef struct {
    qn_states own; /* only the tables that differ from the stream's */
} qn_lane;

qn_needs qn_lane_needs(const qn_model *model, qn_rows tokens, const qn_room *room);
qn_status qn_lane_open(qn_lane *lane, const qn_stream *stream, qn_error *err); /* close it even if this fails */
void qn_lane_close(qn_lane *lane);
/* For a pass. The routes, the angles and the layer's inputs are the stream's. */
qn_states qn_lane_states(const qn_lane *lane, const qn_stream *stream);

/* Of all that passes from one layer to the next: lane = keep * lane + gain * other. */
void qn_lane_blend(qn_lane *lane, float keep, const qn_states *other, float gain);
void qn_lane_copy(qn_lane *lane, const qn_states *from);

/* How far the lane is from the stream: the mean squared difference of their hidden states after the final norm. So a
 * token with huge activations counts no more than another, and a channel that the head ignores not at all.
 * `scratch` has room for a batch of them. */
qn_status qn_lane_distance(double *out, const qn_lane *lane, qn_stream *stream, QN_DEV float *scratch, qn_error *err);

#endif
