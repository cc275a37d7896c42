/* Whether a call runs on the GPU, and what becomes of it when the GPU's memory runs out. */
#ifndef QN_JOB_PLACEMENT_H
#define QN_JOB_PLACEMENT_H

#include "job/job.h"

/* Replaces the CPU by the GPU, if the options ask for that or leave it open. A call that does not run the model is
 * bound by the disk, and stays where it is unless it is told to move. */
qn_status qn_place_job(qn_device **device, qn_job *job, bool runs_model, qn_error *err);

/* After an attempt that ended with `rc`: whether another should follow, for which job->gpu then has less memory or
 * none. A failure that only looks like a lack of memory is put right. `device` may be NULL. */
bool qn_place_again(qn_job *job, qn_device *device, qn_status *rc, qn_error *err);

#endif
