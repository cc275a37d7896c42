/* The memory and the disk that a quantization will take, and the rooms in which it fits. `plan` prints these, and
 * `quantize` keeps to them. */
#ifndef QN_JOB_ESTIMATE_H
#define QN_JOB_ESTIMATE_H

#include "job/budget.h"
#include "job/prepare.h"

typedef struct {
    qn_room trial_room; /* that of the layers is the job's */
    qn_needs layers;
    size_t memory; /* at the peak; above the job's if nothing fits */
    /* On the output's disk. The states to resume from are not in `disk`, since a run can do without. */
    size_t tensor_bytes, disk, resume_disk;
    size_t streamed; /* the part of `disk` in which streamed weights wait, at least */
    size_t download; /* into the hub's cache */
} qn_estimate;

/* A workload without samples stands for a part that does not run. The job's room is only ever tightened. */
qn_status qn_estimate_run(qn_estimate *out, qn_preparation *p, qn_workload calibration, qn_workload evaluation,
                          qn_error *err);

#endif
