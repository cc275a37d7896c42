/* Whether samples for evaluation repeat the text of those for calibration. */
#ifndef QN_JOB_OVERLAP_H
#define QN_JOB_OVERLAP_H

#include "data/samples.h"

/* Counts the `samples` of which more than half stands somewhere in `seen`, however the two were cut. */
qn_status qn_count_overlap(size_t *out, const qn_samples *samples, const qn_samples *seen, qn_error *err);

#endif
