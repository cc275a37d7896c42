/* GPTQ in the layer loop: which Hessians a pass gathers, and those of experts, which are too many to gather at once. */
#ifndef QN_JOB_FEEDBACK_H
#define QN_JOB_FEEDBACK_H

#include "job/rounding.h"
#include "job/stream.h"

/* Begins r->hessians for the layer's inputs outside its experts. */
qn_status qn_feedback_begin(const qn_rounding *r, const qn_layer *layer, qn_error *err);
/* Rounds every module of the stream's layer, after its last pass. `smoothed_since` says that this came before
 * smoothing. */
qn_status qn_feedback_round_layer(const qn_rounding *r, qn_stream *stream, bool smoothed_since, qn_error *err);

/* Warns if the samples have too few tokens for the widest input. */
qn_status qn_feedback_check_tokens(const qn_plan *plan, size_t tokens, qn_monitor *monitor, qn_error *err);
size_t qn_feedback_bytes(const qn_plan *plan, const qn_layer *layer); /* of its Hessians, at most */

#endif
