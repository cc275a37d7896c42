/* The buffers of a stream, for the stream's own files. */
#ifndef QN_JOB_STREAM_MEMORY_H
#define QN_JOB_STREAM_MEMORY_H

#include "job/stream.h"

/* For its `stack` and its `samples`, but for the angles. Also sets `rows` and `batch_tokens`. */
qn_status qn_stream_allocate(qn_stream *stream, qn_error *err);
/* Releases all but the states that are named by their bits in `kept`. */
void qn_stream_release(qn_stream *stream, unsigned kept);

#endif
