/* Holds a plan to the engines' rules, and chooses the format that the engine reads. */
#include "job/plan.h"
#include "job/serving/serving.h"

static qn_status fail_at(const char *place, qn_error *err) {
    return qn_fail(err, err->status, "%s: %s", place, err->message);
}

/* llm-compressor leaves narrow integers unpacked when their inputs are quantized, and vLLM reads them only packed. */
static qn_status choose_format(qn_scheme *written, const qn_group *group, quern_engine engine, qn_monitor *monitor,
                               qn_error *err) {
    if (!qn_serving_check_scheme(written, engine, err)) return QUERN_OK;
    if (group->storage_named || written->storage != QN_STORAGE_INT) return fail_at(group->place, err);
    written->storage = QN_STORAGE_PACKED;
    if (qn_serving_check_scheme(written, engine, err)) return fail_at(group->place, err);
    return qn_warn(monitor, err,
                   "%s: the weights are written as pack-quantized, since vLLM cannot serve llm-compressor's "
                   "int-quantized form of this scheme; --engine transformers keeps that form",
                   group->place);
}

static qn_status check_groups(qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const qn_recipe *recipe = plan->recipe;
    bool *seen = qn_calloc(recipe->group_count, sizeof *seen);
    if (!seen) return qn_fail_memory(err);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < plan->model->module_count; i++) {
        const qn_group *group = plan->groups[i];
        if (!group || group == recipe->cache || seen[group - recipe->groups]) continue;
        seen[group - recipe->groups] = true;
        rc = choose_format(&plan->written[group - recipe->groups], group, engine, monitor, err);
        const char *doubt = !rc && engine == QUERN_ENGINE_VLLM ? qn_serving_doubt(plan->schemes[i]) : NULL;
        if (doubt) rc = qn_warn(monitor, err, "%s: %s", group->place, doubt);
    }
    free(seen);
    return rc;
}

static qn_status check_module(const qn_plan *plan, const qn_module *module, quern_engine engine, qn_monitor *monitor,
                              qn_error *err) {
    if (qn_serving_check_module(module, plan->schemes, engine, err)) return fail_at(plan->recipe->place, err);
    qn_error doubt;
    if (!qn_serving_check_module(module, plan->schemes, QUERN_ENGINE_TRANSFORMERS, &doubt)) return QUERN_OK;
    return qn_warn(monitor, err, "%s: %s", plan->recipe->place, doubt.message);
}

static qn_status check_cache(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const qn_group *cache = plan->recipe->cache;
    if (!cache) return QUERN_OK;
    if (qn_serving_check_scheme(&cache->scheme, engine, err)) return fail_at(cache->place, err);
    if (plan->quantized_count) return QUERN_OK;
    static const char cause[] = "transformers cannot load a KV cache scheme that stands alone";
    if (engine == QUERN_ENGINE_VLLM) return qn_warn(monitor, err, "%s: %s; vLLM can", cache->place, cause);
    return qn_fail(err, QUERN_EINPUT, "%s: %s; quantize some weights too, or pass --engine vllm", cache->place, cause);
}

static qn_status check_model(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const char *place = plan->recipe->place;
    if (qn_serving_check_experts(plan->model, plan->schemes, err)) return fail_at(place, err);
    if (!qn_serving_check_transformers(plan->model, plan->schemes, err)) return QUERN_OK;
    if (engine == QUERN_ENGINE_TRANSFORMERS) return fail_at(place, err);
    return qn_warn(monitor, err, "%s: this checkpoint is for vLLM alone, as %s", place, err->message);
}

qn_status qn_plan_check_serving(qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    qn_status rc = check_groups(plan, engine, monitor, err);
    if (!rc) rc = check_model(plan, engine, monitor, err);
    for (size_t i = 0; !rc && i < plan->model->module_count; i++)
        rc = check_module(plan, &plan->model->modules[i], engine, monitor, err);
    return rc ? rc : check_cache(plan, engine, monitor, err);
}
