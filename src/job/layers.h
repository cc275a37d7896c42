/* The layer loop: load, forward, smooth, round, write. It holds one layer at a time, and without data not even that. */
#ifndef QN_JOB_LAYERS_H
#define QN_JOB_LAYERS_H

#include "job/export.h"
#include "job/plan.h"

/* Writes every module. `samples` is read only if the plan needs data. */
qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_monitor *monitor,
                             qn_error *err);
/* The most that it holds at once, if the plan needs data. */
size_t qn_layers_bytes(const qn_plan *plan, const quern_options *options);

#endif
