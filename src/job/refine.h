/* --refine: a second stream runs through the layers as they are quantized, and each Linear is refitted so that from
 * that stream's input it gives the original's output. */
#ifndef QN_JOB_REFINE_H
#define QN_JOB_REFINE_H

#include "job/rounding.h"
#include "job/stream.h"

/* `original` holds the layer, smoothed, and both streams stand before it. Writes all of its modules, and moves both
 * streams past it. */
qn_status qn_refine_layer(qn_rounding rounding, qn_stream *original, qn_stream *quantized, qn_error *err);
/* What that takes at most, beside the two streams. */
size_t qn_refine_bytes(const qn_plan *plan, const qn_layer *layer, size_t batch_tokens);

#endif
