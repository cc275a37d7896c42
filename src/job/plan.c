/* Which module gets which scheme. */
#include "job/plan.h"

#include "job/assumed.h"
#include "job/bundle/bundle.h"

static size_t greatest_common_divisor(size_t a, size_t b) { return b ? greatest_common_divisor(b, a % b) : a; }

/* The largest power of two up to 128 that divides the width of every module with this scheme. */
static size_t fitting_group_size(const qn_plan *plan, const qn_scheme *scheme) {
    size_t size = 128;
    for (size_t i = 0; i < plan->model->module_count; i++)
        if (plan->schemes[i] == scheme) size = greatest_common_divisor(size, plan->model->modules[i].cols);
    return size;
}

static qn_status check_group_size(const qn_plan *plan, const qn_module *module, const qn_quant_args *args,
                                  bool from_preset, qn_error *err) {
    enum { SMALLEST_USEFUL = 8 };
    const qn_scheme *scheme = plan->schemes[module->index];
    if (!args->group_size || module->cols % args->group_size == 0) return QUERN_OK;
    size_t fitting = fitting_group_size(plan, scheme);
    qn_error_set(err, QUERN_EINPUT, "%s: groups of %zu do not divide the %zu inputs of %s",
                 plan->groups[module->index]->place, args->group_size, module->cols, module->name);
    if (fitting < SMALLEST_USEFUL || args->scale_type != QN_SCALE_REAL || args != &scheme->weights)
        return qn_fail(err, QUERN_EINPUT,
                       "%s; use a scheme without groups, such as FP8_DYNAMIC, or a recipe that ignores it",
                       err->message);
    return qn_fail(err, QUERN_EINPUT, "%s; %s %zu divides every layer%s", err->message,
                   from_preset ? "--group-size" : "group_size:", fitting,
                   from_preset ? "" : " (it goes under 'weights' in 'config_groups', in place of any 'scheme')");
}

static qn_status check_module(const qn_plan *plan, const qn_module *module, bool from_preset, qn_error *err) {
    const qn_scheme *scheme = plan->schemes[module->index];
    if (module->kind == QN_EMBEDDING && scheme->inputs.bits)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: the input of %s is token ids, which cannot be quantized; give it a group with weights only",
                       plan->groups[module->index]->place, module->name);
    qn_status rc = check_group_size(plan, module, &scheme->weights, from_preset, err);
    return rc ? rc : check_group_size(plan, module, &scheme->inputs, from_preset, err);
}

static qn_status assign_scheme(qn_plan *plan, const qn_module *module, qn_job *job, qn_error *err) {
    const qn_recipe *recipe = plan->recipe;
    const qn_group *group = recipe->cache;
    qn_status rc =
        module->kind == QN_CACHE ? QUERN_OK : qn_recipe_group_of(recipe, qn_module_id_of(module), &group, err);
    if (rc || !group) return rc;
    if (module->slot && module->duty == QN_DUTY_ROUTER)
        return qn_warn(&job->monitor, err, "%s: %s stays as it is in every layer, since vLLM takes no quantized router",
                       group->place, qn_slot_name(plan->model->family, module->slot));
    plan->groups[module->index] = group;
    plan->schemes[module->index] = group == recipe->cache ? &group->scheme : &plan->written[group - recipe->groups];
    plan->quantized_count += module->kind != QN_CACHE;
    plan->needs_data |= recipe->awq || recipe->smoothquant || group->gptq.on || plan->refine ||
                        qn_args_need_data(&group->scheme.inputs) ||
                        (module->kind == QN_LINEAR && group->weight_observer.kind == QN_OBSERVE_IMATRIX);
    return QUERN_OK;
}

static qn_status assign_schemes(qn_plan *plan, qn_job *job, qn_error *err) {
    const qn_model *model = plan->model;
    const char *example = "model.layers.0.mlp.up_proj";
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        rc = assign_scheme(plan, &model->modules[i], job, err);
        if (model->modules[i].kind == QN_LINEAR && model->modules[i].duty <= QN_DUTY_EXPERT)
            example = model->modules[i].name;
    }
    if (rc || plan->quantized_count || !plan->recipe->group_count) return rc;
    if (model->has_conv1d)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: the recipe quantizes nothing, since this model's layers are of Conv1D modules, which "
                       "compressed-tensors cannot hold; serve it unquantized",
                       plan->recipe->groups[0].place);
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the recipe quantizes nothing in this model; check 'targets' and 'ignore' against names like %s",
                   plan->recipe->groups[0].place, example);
}

static qn_status prepare_refining(const qn_plan *plan, qn_recipe *recipe, bool by_option, qn_error *err) {
    if (plan->strict && by_option)
        return qn_fail(err, QUERN_EUSAGE,
                       "--strict keeps to llm-compressor's rounding and --refine replaces it; give one of them");
    if (plan->strict)
        return qn_fail(err, QUERN_EUSAGE,
                       "--strict: %s has an AutoRoundModifier, which runs as --refine and not as in llm-compressor; "
                       "leave the option out",
                       recipe->place);
    if (recipe->bundle)
        return qn_fail(err, QUERN_EUSAGE,
                       "--refine: %s makes a bundle, whose manifest fixes the rounding; leave the option out, or use "
                       "--scheme W8A8",
                       recipe->place);
    if (!plan->model->family)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s. So it cannot run the model on data, which %s needs; leave that out",
                       plan->model->why_unknown, by_option ? "--refine" : "an AutoRoundModifier");
    return qn_recipe_ensure_smoothing(recipe, err);
}

/* Of what a recipe seems to ask for, and only an option gives. */
static qn_status warn_of_options(const qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    const qn_recipe *recipe = plan->recipe;
    if (recipe->saved_with_refine && !plan->refine && !plan->strict)
        return qn_warn(monitor, err, "%s: it was saved by a run with --refine; give that again for the same accuracy",
                       recipe->place);
    for (const qn_group *g = recipe->groups; g && !plan->strict && g < recipe->groups + recipe->group_count; g++)
        if (g->gptq.on && (g->gptq.dampening_frac != QN_DEFAULT_DAMPENING || !g->gptq.ordered))
            return qn_warn(monitor, err,
                           "%s: quern chooses GPTQ's damping and order itself; 'dampening_frac' and 'actorder' apply "
                           "only with --strict",
                           recipe->place);
    return QUERN_OK;
}

qn_status qn_plan_make(qn_plan *plan, const qn_model *model, qn_recipe *recipe, qn_job *job, qn_error *err) {
    *plan = (qn_plan){.model = model,
                      .recipe = recipe,
                      .strict = job->options.strict,
                      .refine = job->options.refine || recipe->refine};
    plan->schemes = qn_calloc(model->module_count, sizeof *plan->schemes);
    plan->smoothed = qn_calloc(model->module_count, sizeof *plan->smoothed);
    plan->groups = qn_calloc(model->module_count, sizeof *plan->groups);
    plan->written = qn_calloc(recipe->group_count, sizeof *plan->written);
    if (!plan->schemes || !plan->smoothed || !plan->groups || !plan->written) return qn_fail_memory(err);
    for (size_t i = 0; i < recipe->group_count; i++) plan->written[i] = recipe->groups[i].scheme;
    qn_status rc = plan->refine ? prepare_refining(plan, recipe, job->options.refine, err) : QUERN_OK;
    if (rc || (rc = warn_of_options(plan, &job->monitor, err))) return rc;
    if (recipe->bundle) return qn_bundle_plan(plan, job, err);
    bool from_preset = !job->options.recipe;
    if (from_preset && model->wrappers) rc = qn_assumed_adapt_preset(recipe, model, &job->monitor, err);
    if (!rc) rc = assign_schemes(plan, job, err);
    plan->calibrates_tower = plan->needs_data && model->tower.layers && job->options.data_count;
    if (!rc) rc = qn_plan_check_towers(plan, job->options.engine, &job->monitor, err);
    if (!rc && !model->family) rc = qn_assumed_check(plan, err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (plan->schemes[i]) rc = check_module(plan, &model->modules[i], from_preset, err);
    if (!rc) rc = qn_plan_check_targets(plan, &job->monitor, err);
    if (!rc) rc = qn_plan_check_serving(plan, job->options.engine, &job->monitor, err);
    if (!rc) rc = qn_plan_choose_sites(plan, &job->monitor, err);
    return rc;
}

void qn_plan_drop_smoothing(qn_plan *plan, qn_recipe *recipe) {
    qn_recipe_drop_smoothing(recipe);
    for (size_t i = 0; i < plan->model->module_count; i++) plan->smoothed[i] = (qn_smoothers){0};
    plan->smoothed_count = 0;
    plan->needs_data = false;
}

void qn_plan_free(qn_plan *plan) {
    free(plan->schemes);
    free(plan->smoothed);
    free(plan->groups);
    free(plan->written);
    free(plan->alphas);
    *plan = (qn_plan){0};
}
