/* Planning for what no family describes, and for names that loaders respell. */
#ifndef QN_JOB_ASSUMED_H
#define QN_JOB_ASSUMED_H

#include "job/plan.h"

/* Keeps a preset's recipe to the decoder. Without a family it also drops the forward pass, if the scheme allows. */
qn_status qn_assumed_adapt_preset(qn_recipe *recipe, const qn_model *model, qn_monitor *monitor, qn_error *err);
/* For a model without a family, once the schemes are assigned: refuses what needs data or would load wrong. */
qn_status qn_assumed_check(const qn_plan *plan, qn_error *err);

/* Patterns that match the chosen modules and no others of the model, however a loader spells their names. */
qn_status qn_assumed_patterns(qn_strings *out, const qn_model *model, const bool *chosen, qn_error *err);

#endif
