/* Bundles: static W8A8 in which each Linear stores its own smoothing, listed in a manifest. See docs/bundle.md. */
#ifndef QN_JOB_BUNDLE_H
#define QN_JOB_BUNDLE_H

#include "job/rounding.h"

/* bundle_names.c */

/* Sets by_module[model->module_count] to each Linear's entry, under any spelling, or leaves NULL. The names that match
 * none go into `idle`. */
qn_status qn_bundle_match(const qn_manifest_entry **by_module, qn_strings *idle, const qn_model *model,
                          const qn_recipe *recipe, qn_error *err);
/* Into the order of transformers' named_modules. */
void qn_bundle_sort(const qn_module **modules, size_t count);

/* bundle_plan.c */

/* Refuses options that make no sense with a bundle, or only with one. */
qn_status qn_bundle_check_options(const quern_options *options, const qn_recipe *recipe, qn_error *err);
/* The rest of qn_plan_make, once the plan's arrays are there. */
qn_status qn_bundle_plan(qn_plan *plan, qn_job *job, qn_error *err);

/* bundle_write.c */

/* Writes all of a converted Linear but its bias. */
qn_status qn_bundle_round(const qn_rounding *rounding, const qn_module *module, qn_error *err);
/* Once the tensors are in `folder`. */
qn_status qn_bundle_write_manifest(const char *folder, const qn_plan *plan, const quern_options *options,
                                   qn_error *err);

#endif
