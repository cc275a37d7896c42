/* The plan: what a recipe means for each module of a model. It needs config.json and at most the headers, so it finds
 * what it can before any weight is fetched or read. */
#ifndef QN_JOB_PLAN_H
#define QN_JOB_PLAN_H

#include "job/job.h"
#include "model/model.h"
#include "recipe/recipe.h"

/* The modifiers that rescale the input which a module produces. */
typedef struct {
    bool awq, smoothquant;
} qn_smoothers;

/* Start from {0}. The arrays have an entry for each module. */
typedef struct {
    const qn_model *model;
    const qn_recipe *recipe;
    bool strict, refine;
    bool needs_data;
    bool calibrates_tower;     /* on pictures, which any --data may have until qn_plan_take_samples has seen it */
    const qn_group **groups;   /* NULL where it stays as it is */
    const qn_scheme **schemes; /* likewise; a group's, in the form in which it is written */
    qn_smoothers *smoothed;
    size_t quantized_count, smoothed_count;
    qn_scheme *written; /* for each of the recipe's groups */
    double *alphas;     /* NULL unless it makes a bundle */
} qn_plan;

/* A preset's recipe is adapted to the model, so that it says what really runs. */
qn_status qn_plan_make(qn_plan *plan, const qn_model *model, qn_recipe *recipe, qn_job *job, qn_error *err);
/* Once the samples are loaded. If they have no picture, a tower is rounded plainly, or refused if it cannot be. */
qn_status qn_plan_take_samples(qn_plan *plan, const qn_samples *samples, qn_monitor *monitor, qn_error *err);
bool qn_plan_quantizes_tower(const qn_plan *plan);
/* For a plan that needs data only to smooth. `recipe` is its own. */
void qn_plan_drop_smoothing(qn_plan *plan, qn_recipe *recipe);
void qn_plan_free(qn_plan *plan);

/* Whether the module runs on the samples, so that its input is seen. */
static inline bool qn_plan_calibrates(const qn_plan *plan, const qn_module *module) {
    return qn_module_in_tower(module) ? plan->calibrates_tower : plan->needs_data && module->slot;
}

static inline bool qn_plan_searches_scales(const qn_plan *plan) {
    return (plan->recipe->awq || plan->recipe->smoothquant) && !plan->strict;
}
/* Whether GPTQ rounds the module. */
static inline bool qn_plan_feeds_back(const qn_plan *plan, const qn_module *module) {
    const qn_group *group = plan->groups[module->index];
    return group && module->kind == QN_LINEAR && qn_plan_calibrates(plan, module) && (plan->refine || group->gptq.on);
}
static inline qn_module_id qn_module_id_of(const qn_module *module) {
    return (qn_module_id){module->name, module->class_name, &module->aliases};
}

/* Steps of qn_plan_make, once the schemes are assigned. */
qn_status qn_plan_choose_sites(qn_plan *plan, qn_monitor *monitor, qn_error *err);
qn_status qn_plan_check_towers(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err);
qn_status qn_plan_check_targets(const qn_plan *plan, qn_monitor *monitor, qn_error *err);
/* It may change the form in which a scheme is written. */
qn_status qn_plan_check_serving(qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err);

#endif
