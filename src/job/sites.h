/* Runs the recipe's smoothing modifiers where the plan put them. */
#ifndef QN_JOB_SITES_H
#define QN_JOB_SITES_H

#include "job/plan.h"
#include "method/statistics.h"

/* Whether the statistics must keep tokens for that. */
static inline bool qn_sites_need_tokens(const qn_plan *plan) {
    return plan->recipe->smoothquant && plan->recipe->smoothquant->automatic;
}

/* Smooths the input that a module of the loaded layer produces, with each modifier that has it, in their order. */
qn_status qn_sites_smooth(const qn_plan *plan, const qn_module *producer, qn_layer_weights *weights,
                          qn_statistics *statistics, qn_error *err);
size_t qn_sites_bytes(const qn_plan *plan, const qn_layer *layer); /* that smoothing takes at most */

#endif
