/* The buffers of a stream, for the stream's own files. */
#ifndef QN_JOB_STREAM_MEMORY_H
#define QN_JOB_STREAM_MEMORY_H

#include "job/stream.h"

/* Enough to make BLAS's copying of the weights negligible. A longer sample is a batch of its own. */
enum { QN_BATCH_TOKENS = 2048 };

static inline size_t qn_largest_batch(size_t tokens, size_t longest) {
    return qn_min(tokens, qn_max(QN_BATCH_TOKENS, longest));
}

static inline size_t qn_longest_sample(const qn_samples *samples) {
    size_t longest = 0;
    for (size_t i = 0; i < samples->count; i++) longest = qn_max(longest, samples->starts[i + 1] - samples->starts[i]);
    return longest;
}

/* For its `stack` and its `samples`. Also sets `batch_tokens`. */
qn_status qn_stream_allocate(qn_stream *stream, qn_error *err);
/* Releases all but the hidden states, `embedded` and `merged`. */
void qn_stream_release(qn_stream *stream);

#endif
