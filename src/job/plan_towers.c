/* What becomes of a tower that a recipe takes in. That depends on whether the data has pictures. */
#include "job/plan.h"
#include "model/assumed.h"
#include "model/towers.h"

static bool is_quantized_annex(const qn_plan *plan, const qn_module *module) {
    return plan->model->family && module->duty >= QN_DUTY_DRAFT && plan->schemes[module->index];
}

static qn_status refuse(const qn_plan *plan, const qn_module *module, const char *fault, qn_error *err) {
    if (plan->recipe->bundle)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: this takes in %s, but %s, or leave the tower as it is with --keep-towers",
                       plan->recipe->place, module->name, fault);
    return qn_fail(
        err, QUERN_EINPUT, "%s: this takes in %s, but %s; to keep all towers as they are, add '%s' to 'ignore'",
        plan->groups[module->index]->place, module->name, fault, qn_annexes_pattern(plan->model->variant).text);
}

static const char *shape_fault(const qn_module *module, const qn_scheme *scheme, quern_engine engine) {
    const qn_quant_args *sides[] = {&scheme->weights, &scheme->inputs};
    for (size_t i = 0; i < QN_COUNT(sides); i++)
        if (sides[i]->group_size && module->cols % sides[i]->group_size) return "the groups do not divide its inputs";
    return module->plain_in_vllm && engine == QUERN_ENGINE_VLLM ? "vLLM takes it only unquantized" : NULL;
}

/* The cause, and any remedy. */
static qn_error why_uncalibrated(const qn_plan *plan, const qn_module *module) {
    const qn_model *model = plan->model;
    qn_error why;
    if (qn_module_in_tower(module))
        qn_error_set(&why, QUERN_EINPUT, "%s",
                     plan->needs_data ? "the data has no picture; give --data with pictures"
                                      : "the recipe has no method that uses data");
    else if (model->tower.why_absent &&
             qn_word_among(qn_word_at(qn_core_name(model, module->name)), model->family->tower->words))
        qn_error_set(&why, QUERN_EINPUT, "%s", model->tower.why_absent);
    else
        qn_error_set(&why, QUERN_EINPUT, "quern cannot run this tower");
    return why;
}

static qn_status check_uncalibrated(const qn_plan *plan, const qn_module *module, qn_monitor *monitor, qn_error *err) {
    const qn_group *group = plan->groups[module->index];
    qn_error why = why_uncalibrated(plan, module), fault;
    bool weighs_inputs = module->kind == QN_LINEAR && group->weight_observer.kind == QN_OBSERVE_IMATRIX;
    if (qn_args_need_data(&group->scheme.inputs) || weighs_inputs) {
        qn_error_set(&fault, QUERN_EINPUT, "its inputs need %s, and %s",
                     qn_args_need_data(&group->scheme.inputs) ? "calibrating" : "measuring for the observer",
                     why.message);
        return refuse(plan, module, fault.message, err);
    }
    qn_word tower = qn_word_at(qn_core_name(plan->model, module->name));
    return qn_warn(monitor, err,
                   "%s: this quantizes %.*s too, by plain rounding, since %s; to keep all towers as they are, add '%s' "
                   "to 'ignore'",
                   group->place, (int)tower.length, tower.text, why.message,
                   qn_annexes_pattern(plan->model->variant).text);
}

qn_status qn_plan_check_towers(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const qn_model *model = plan->model;
    qn_status rc = QUERN_OK;
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++) {
        if (!is_quantized_annex(plan, module)) continue;
        const char *fault = shape_fault(module, plan->schemes[module->index], engine);
        if (fault) return refuse(plan, module, fault, err);
        if (!qn_plan_calibrates(plan, module)) rc = check_uncalibrated(plan, module, monitor, err);
    }
    return rc;
}

bool qn_plan_quantizes_tower(const qn_plan *plan) {
    for (const qn_module *module = plan->model->modules; qn_module_in_tower(module); module++) /* they come first */
        if (plan->schemes[module->index]) return true;
    return false;
}

qn_status qn_plan_take_samples(qn_plan *plan, const qn_samples *samples, qn_monitor *monitor, qn_error *err) {
    const qn_model *model = plan->model;
    if (!plan->calibrates_tower || (samples->picture_count && qn_plan_quantizes_tower(plan))) return QUERN_OK;
    plan->calibrates_tower = false;
    qn_status rc = QUERN_OK;
    for (const qn_module *module = model->modules; !rc && qn_module_in_tower(module); module++) {
        plan->smoothed_count -= plan->smoothed[module->index].awq || plan->smoothed[module->index].smoothquant;
        plan->smoothed[module->index] = (qn_smoothers){0};
        if (plan->schemes[module->index]) rc = check_uncalibrated(plan, module, monitor, err);
    }
    return rc;
}
