/* One module, from what the plan asks and what calibration found to its tensors: the choice of every scale. */
#ifndef QN_JOB_ROUNDING_H
#define QN_JOB_ROUNDING_H

#include "job/export.h"
#include "job/plan.h"
#include "method/activations.h"
#include "method/hessian.h"

typedef struct {
    qn_export *out;
    const qn_plan *plan;
    qn_monitor *monitor;
    float *global_scales; /* for each module; zero until its fused set has been measured */
    /* Each may be NULL: without `loaded`, weights stream from the source. */
    qn_layer_weights *loaded;
    qn_statistics *statistics;
    const qn_watch *watch;
    qn_hessians *hessians;
    bool keeps_rounded; /* a loaded weight becomes what is written */
} qn_rounding;

qn_status qn_round_module(const qn_rounding *rounding, const qn_module *module, qn_error *err);

/* This reports no progress, but lets the caller stop. */
static inline qn_status qn_round_ask(const qn_rounding *rounding, qn_error *err) {
    return qn_progress(rounding->monitor, "quantizing", QUERN_UNIT_LAYERS, 0, 0, err);
}

#endif
