/* The few tokens on which a mix is measured. */
#ifndef QN_JOB_MIX_SAMPLES_H
#define QN_JOB_MIX_SAMPLES_H

#include "job/needs.h"

/* The starts of some samples, evenly spread. Pictures stay whole, and are borrowed. Free it even if this fails. */
qn_status qn_mix_samples_pick(qn_samples *out, const qn_samples *all, qn_error *err);
void qn_mix_samples_free(qn_samples *picked);

qn_workload qn_mix_samples_workload(qn_workload all); /* about what is picked */

#endif
