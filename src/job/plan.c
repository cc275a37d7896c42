/* Which module gets which scheme. */
#include "job/plan.h"

static size_t greatest_common_divisor(size_t a, size_t b) { return b ? greatest_common_divisor(b, a % b) : a; }

/* The largest power of two up to 128 that divides the width of every module with this scheme. */
static size_t fitting_group_size(const qn_plan *plan, const qn_scheme *scheme) {
    size_t size = 128;
    for (size_t i = 0; i < plan->model->module_count; i++)
        if (plan->schemes[i] == scheme) size = greatest_common_divisor(size, plan->model->modules[i].cols);
    return size;
}

static qn_status check_group_size(const qn_plan *plan, const qn_module *module, const qn_group *group, bool from_preset,
                                  qn_error *err) {
    enum { SMALLEST_USEFUL = 8 };
    size_t unit = qn_unit_size(&group->scheme.weights, module->cols);
    if (module->cols % unit == 0) return QUERN_OK;
    size_t fitting = fitting_group_size(plan, &group->scheme);
    qn_error_set(err, QUERN_EINPUT, "%s: groups of %zu do not divide the %zu inputs of %s", group->place, unit,
                 module->cols, module->name);
    if (fitting < SMALLEST_USEFUL)
        return qn_fail(err, QUERN_EINPUT, "%s; use a recipe with strategy: channel, or one that ignores it",
                       err->message);
    return qn_fail(err, QUERN_EINPUT, "%s; %s %zu divides every layer", err->message,
                   from_preset ? "--group-size" : "group_size:", fitting);
}

static qn_status check_module(const qn_plan *plan, const qn_module *module, const qn_group *group, bool from_preset,
                              qn_error *err) {
    if (!module->layer)
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: this would quantize %s, which quern cannot do; add it to 'ignore'",
                       group->place, module->name);
    if (!qn_plan_searches_scales(plan) && !qn_group_observes_minmax(group))
        return qn_fail(
            err, QUERN_EUNSUPPORTED,
            "%s: quern lacks the observer '%s'; use minmax, or AWQ without --strict, which searches scales itself",
            group->place, group->observer);
    return check_group_size(plan, module, group, from_preset, err);
}

static qn_status assign_schemes(qn_plan *plan, bool from_preset, qn_error *err) {
    const qn_model *model = plan->model;
    const qn_group **groups = qn_calloc(model->module_count, sizeof *groups);
    qn_status rc = groups ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        if ((rc = qn_recipe_group_of(plan->recipe, qn_module_id_of(&model->modules[i]), &groups[i], err)) || !groups[i])
            continue;
        plan->schemes[i] = &groups[i]->scheme;
        plan->quantized_count++;
    }
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (groups[i]) rc = check_module(plan, &model->modules[i], groups[i], from_preset, err);
    free(groups);
    if (rc || plan->quantized_count) return rc;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the recipe quantizes nothing in this model; check 'targets' and 'ignore' against names like %s",
                   plan->recipe->place, model->modules[model->final_norm->index - 1].name);
}

/* One warning for all, since a recipe for a deeper model may have hundreds. */
static qn_status warn_of_idle_targets(const qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    const qn_target *first = NULL;
    size_t idle = 0;
    for (size_t g = 0; g < plan->recipe->group_count; g++) {
        const qn_targets *targets = &plan->recipe->groups[g].targets;
        for (const qn_target *target = targets->items; target < targets->items + targets->count; target++) {
            bool matches = false;
            for (size_t i = 0; !matches && i < plan->model->module_count; i++) {
                const qn_module *module = &plan->model->modules[i];
                qn_status rc = module->kind == QN_NORM
                                   ? QUERN_OK
                                   : qn_target_matches(target, qn_module_id_of(module), &matches, err);
                if (rc) return rc;
            }
            if (!matches && !idle++) first = target;
        }
    }
    if (!first) return QUERN_OK;
    return qn_warn(monitor, err, "%s: the target '%s' matches no Linear of this model (such targets: %zu)",
                   first->place, first->text, idle);
}

qn_status qn_plan_make(qn_plan *plan, const qn_model *model, const qn_recipe *recipe, qn_job *job, qn_error *err) {
    *plan = (qn_plan){.model = model, .recipe = recipe, .strict = job->options.strict};
    plan->schemes = qn_calloc(model->module_count, sizeof *plan->schemes);
    plan->smoothed = qn_calloc(model->module_count, sizeof *plan->smoothed);
    if (!plan->schemes || !plan->smoothed) return qn_fail_memory(err);
    qn_status rc = assign_schemes(plan, !job->options.recipe, err);
    if (!rc) rc = warn_of_idle_targets(plan, &job->monitor, err);
    if (!rc && job->options.engine == QUERN_ENGINE_VLLM) rc = qn_plan_check_serving(plan, &job->monitor, err);
    if (!rc && recipe->awq) rc = qn_plan_choose_sites(plan, &job->monitor, err);
    return rc;
}

void qn_plan_free(qn_plan *plan) {
    free(plan->schemes);
    free(plan->smoothed);
    *plan = (qn_plan){0};
}
