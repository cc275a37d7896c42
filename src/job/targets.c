/* Doubts about a recipe's targets. */
#include "job/plan.h"

/* One warning for all, since a recipe for a deeper model may have hundreds. */
qn_status qn_plan_check_targets(const qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    const qn_target *first = NULL;
    size_t idle = 0;
    for (size_t g = 0; g < plan->recipe->group_count; g++) {
        const qn_targets *targets = &plan->recipe->groups[g].targets;
        for (const qn_target *target = targets->items; target < targets->items + targets->count; target++) {
            bool matches = false;
            for (size_t i = 0; !matches && i < plan->model->module_count; i++) {
                const qn_module *module = &plan->model->modules[i];
                qn_status rc = module->kind == QN_NORM || module->kind == QN_CACHE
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
