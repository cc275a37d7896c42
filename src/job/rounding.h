/* One module, from what the plan asks and what calibration found to its tensors: the choice of every scale. */
#ifndef QN_JOB_ROUNDING_H
#define QN_JOB_ROUNDING_H

#include "job/export.h"
#include "job/plan.h"
#include "method/activations.h"

typedef struct {
    qn_export *out;
    const qn_plan *plan;
    qn_monitor *monitor;
    float *global_scales; /* for each module; zero until its fused set has been measured */
    /* Each may be NULL: without `loaded`, weights stream from the source. */
    qn_layer_weights *loaded;
    qn_statistics *statistics;
    const qn_watch *watch;
} qn_rounding;

qn_status qn_round_module(const qn_rounding *rounding, const qn_module *module, qn_error *err);

#endif
