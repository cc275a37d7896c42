/* What vLLM asks of a checkpoint beyond what transformers does. */
#include "job/plan.h"

static qn_status check_fused(const qn_plan *plan, const qn_module *module, qn_error *err) {
    const qn_module *leader = module;
    if (!(module = leader->next_fused)) return QUERN_OK;
    const qn_scheme *first = plan->schemes[leader->index], *second = plan->schemes[module->index];
    if (qn_scheme_equal(first, second)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: %s and %s %s, but vLLM fuses them into one %s; treat them alike, or pass --engine transformers",
                   plan->recipe->place, leader->name, module->name,
                   first && second ? "get different schemes" : "are not both quantized", module->fused_as);
}

/* Marlin and Machete. Other shapes fall to slower kernels, whose limits depend on the GPU. */
static bool has_fast_kernel(const qn_quant_args *args) {
    size_t size = args->group_size;
    return (args->bits == 4 || (args->bits == 8 && args->symmetric)) &&
           (!size || size == 32 || size == 64 || size == 128);
}

qn_status qn_plan_check_serving(qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    if (engine != QUERN_ENGINE_VLLM) return QUERN_OK;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < plan->model->module_count; i++) rc = check_fused(plan, &plan->model->modules[i], err);
    for (size_t i = 0; !rc && i < plan->recipe->group_count; i++) {
        const qn_group *group = &plan->recipe->groups[i];
        if (group->scheme.storage == QN_STORAGE_PACKED && !has_fast_kernel(&group->scheme.weights))
            rc = qn_warn(monitor, err,
                         "%s: vLLM may serve this scheme slowly or not at all; its usual kernels take 4 bits or "
                         "symmetric 8, per channel or in groups of 32, 64 or 128",
                         group->place);
    }
    return rc;
}
