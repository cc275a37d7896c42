/* The buffers of a stream, for stream.c alone. */
#ifndef QN_JOB_STREAM_MEMORY_H
#define QN_JOB_STREAM_MEMORY_H

#include "job/stream.h"

/* Enough to make BLAS's copying of the weights negligible. A longer sample is a batch of its own. */
enum { QN_BATCH_TOKENS = 2048 };

/* For its `stack` and its `samples`. Also sets `batch_tokens`. */
qn_status qn_stream_allocate(qn_stream *stream, size_t longest_sample, qn_error *err);
/* Releases all but the hidden states, `embedded` and `merged`. */
void qn_stream_release(qn_stream *stream);

#endif
