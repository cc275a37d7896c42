/* Planning for a model that no family describes. */
#ifndef QN_JOB_ASSUMED_H
#define QN_JOB_ASSUMED_H

#include "job/plan.h"

/* Makes a preset's recipe one that needs no forward pass and keeps to the decoder, if the scheme allows. */
qn_status qn_assumed_adapt_preset(qn_recipe *recipe, const qn_model *model, qn_monitor *monitor, qn_error *err);
/* Once the schemes are assigned: refuses what needs data or would load wrong. */
qn_status qn_assumed_check(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err);

/* Patterns that match the chosen modules and no others of the model, however a loader spells their names. */
qn_status qn_assumed_patterns(qn_strings *out, const qn_model *model, const bool *chosen, qn_error *err);

#endif
