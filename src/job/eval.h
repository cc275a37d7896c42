/* The steps of quern_eval that quern_quantize takes too. */
#ifndef QN_JOB_EVAL_H
#define QN_JOB_EVAL_H

#include "job/job.h"
#include "job/needs.h"

/* Refuses data that the model cannot run, or that leaves nothing to predict. Free `out` even after a failure. */
qn_status qn_eval_load_samples(qn_samples *out, qn_job *job, const qn_model *model, qn_error *err);
/* Of running the model, and perhaps a checkpoint of it. */
qn_needs qn_eval_needs(const qn_model *model, qn_workload load, const qn_room *room, bool compared);
/* Compares a fetched model with the checkpoint of it that was just written to `folder`. Once that is open its config is
 * removed, so that a kill leaves nothing that passes for a checkpoint which has been judged. */
qn_status qn_eval_written(quern_scores *scores, const qn_job *job, qn_room room, qn_device *device, qn_model *model,
                          const qn_samples *samples, const char *folder, qn_error *err);

#endif
