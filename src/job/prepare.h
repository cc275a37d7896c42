/* The first steps of quern_quantize and quern_plan: every check that needs neither weights nor data. */
#ifndef QN_JOB_PREPARE_H
#define QN_JOB_PREPARE_H

#include "job/describe.h"
#include "job/mix/mix.h"

/* Start from {0}, with `job` begun. It must not move afterwards. */
typedef struct {
    qn_job job;
    qn_mix mix;
    qn_recipe *recipe; /* that of a mix is a stand-in, until qn_prepare_mix */
    qn_device *device;
    qn_model *model; /* bound to its tensors' headers */
    qn_plan plan;
    qn_description description; /* of the checkpoint to come */
} qn_preparation;

qn_status qn_prepare(qn_preparation *p, qn_source_need need, qn_error *err);
/* Measures and chooses the mix, if there is one, and plans anew. The weights must have been fetched. */
qn_status qn_prepare_mix(qn_preparation *p, const qn_samples *samples, struct qn_resume *resume, qn_error *err);
void qn_preparation_free(qn_preparation *p);

#endif
