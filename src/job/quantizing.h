/* What quern_quantize holds, and those of its steps that have files of their own. */
#ifndef QN_JOB_QUANTIZING_H
#define QN_JOB_QUANTIZING_H

#include "job/estimate.h"
#include "job/resume/resume.h"
#include "job/trial.h"

typedef struct {
    qn_preparation base;
    qn_samples samples;
    qn_output output;
    qn_export tensors;
    qn_journal journal;
    qn_trial trial;
    qn_estimate estimate;
    qn_resume resume;
} qn_quantizing;

/* Once the samples are loaded: checks the memory and the disk, fetches the weights, and takes up an earlier run. */
qn_status qn_quantizing_admit(qn_quantizing *r, qn_error *err);
qn_status qn_quantizing_admit_again(qn_quantizing *r,
                                    qn_error *err); /* a mix's choice may take more than its stand-in */
/* The saved recipe, and the source's files that go along. */
qn_status qn_quantizing_write_side_files(qn_quantizing *r, qn_error *err);

#endif
