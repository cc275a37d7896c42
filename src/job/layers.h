/* The layer loop: load, forward, smooth, round, write. It holds one layer at a time, and without data not even that. */
#ifndef QN_JOB_LAYERS_H
#define QN_JOB_LAYERS_H

#include "job/resume/resume.h"

/* Writes the tensors from `resume->start` on, and saves after each layer. `samples` is read only if the plan needs
 * data. */
qn_status qn_layers_quantize(qn_export *out, const qn_plan *plan, const qn_samples *samples, qn_job *job,
                             qn_resume *resume, qn_error *err);
qn_precision qn_layers_precision(const qn_plan *plan); /* of the calibration */
/* The most that it holds at once, if the plan needs data. */
qn_needs qn_layers_needs(const qn_plan *plan, qn_workload load, const qn_room *room);

#endif
