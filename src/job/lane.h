/* A lane: other hidden states of a stream's samples, which go through the layers beside the stream's own. */
#ifndef QN_JOB_LANE_H
#define QN_JOB_LANE_H

#include "job/stream.h"

/* Start from {0}. Of its states, the routes and the layer's inputs are the stream's. */
typedef struct {
    qn_states states;
} qn_lane;

/* What a lane allocates for each token. */
size_t qn_lane_floats(const qn_model *model);
bool qn_lane_open(qn_lane *lane, const qn_stream *stream); /* false if memory runs out; close it even then */
void qn_lane_close(qn_lane *lane, const qn_stream *stream);

/* Of all that passes from one layer to the next: lane = keep * lane + gain * other. */
void qn_lane_blend(qn_lane *lane, float keep, const qn_states *other, float gain, const qn_stream *stream);
void qn_lane_copy(qn_lane *lane, const qn_states *from, const qn_stream *stream);

/* Applies the final norm, which must have been fetched into the stream's `ends`, as it must for the next. */
void qn_lane_finish(qn_lane *lane, qn_stream *stream);
/* How far the lane is from the stream: the mean squared difference of their hidden states after the final norm. So a
 * token with huge activations counts no more than another, and a channel that the head ignores not at all.
 * The hidden states of `scratch` are lost. */
qn_status qn_lane_distance(double *out, const qn_lane *lane, qn_stream *stream, qn_lane *scratch, qn_error *err);

#endif
