/* What a recipe may do to a model that no family describes. */
#include "job/assumed.h"

#include <string.h>

#include "model/assumed.h"

static qn_status ignore_all_but_the_decoder(qn_recipe *recipe, const qn_model *model, qn_error *err) {
    bool *chosen = qn_calloc(model->module_count, sizeof *chosen);
    if (!chosen) return qn_fail_memory(err);
    for (size_t i = 0; i < model->module_count; i++) {
        const qn_module *module = &model->modules[i];
        bool wanted =
            (module->duty == QN_DUTY_DECODER || module->duty == QN_DUTY_EXPERT) && !qn_slots[module->slot].delicate;
        chosen[i] = module->kind == QN_LINEAR && !wanted && strcmp(module->name, "lm_head") != 0;
    }
    qn_strings patterns = {0};
    qn_status rc = qn_assumed_patterns(&patterns, model, chosen, err);
    for (size_t i = 0; !rc && i < patterns.count; i++)
        rc = qn_targets_add(&recipe->ignore, patterns.items[i], recipe->place, err);
    qn_strings_free(&patterns);
    free(chosen);
    return rc;
}

qn_status qn_assumed_adapt_preset(qn_recipe *recipe, const qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = ignore_all_but_the_decoder(recipe, model, err);
    const char *method = recipe->awq ? "AWQ" : recipe->smoothquant ? "SmoothQuant" : NULL;
    if (rc || model->family || !method || qn_args_need_data(&recipe->groups[0].scheme.inputs)) return rc;
    qn_recipe_drop_smoothing(recipe);
    return qn_warn(monitor, err,
                   "%s: %s needs a model that quern can run, so the weights are only rounded, which is less accurate",
                   recipe->place, method);
}

static qn_status check_data(const qn_plan *plan, qn_error *err) {
    if (!plan->needs_data && !plan->recipe->cache) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s. So it cannot run the model on data, which %s needs; use a scheme that needs none, such as "
                   "FP8_DYNAMIC, W4A16 or NVFP4A16, without AWQ, GPTQ, SmoothQuant or KV-cache scales",
                   plan->model->why_unknown, plan->recipe->place);
}

/* The class decides whether its head can be untied, and whether a loader can take a quantized embedding. */
static qn_status check_end(const qn_plan *plan, const qn_module *module, qn_error *err) {
    const char *place = plan->groups[module->index]->place;
    if (module->kind == QN_EMBEDDING)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: quern quantizes no embedding of a model that it does not know; add %s to 'ignore'", place,
                       module->name);
    if (module != plan->model->head || !plan->model->dims.tied) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s: the head and the embedding may be tied, and quern cannot untie a model that it does not know; "
                   "add %s to 'ignore', or save the model with both and 'tie_word_embeddings' false",
                   place, module->name);
}

qn_status qn_assumed_check(const qn_plan *plan, qn_error *err) {
    qn_status rc = check_data(plan, err);
    for (size_t i = 0; !rc && i < plan->model->module_count; i++)
        if (plan->schemes[i]) rc = check_end(plan, &plan->model->modules[i], err);
    return rc;
}
