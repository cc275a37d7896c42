/* Where AWQ smooths. The model's description says where it can; a recipe's mappings only choose among those places. */
#include "job/plan.h"

static bool folds_into(const qn_module *consumer, const qn_module *producer) {
    return consumer && consumer->kind == QN_LINEAR && consumer->producer == producer && producer->smoothable;
}

static qn_status choose_site(qn_plan *plan, const qn_module *producer, qn_monitor *monitor, qn_error *err) {
    bool quantized = false, shared = false;
    for (size_t slot = 0; producer->layer && slot < QN_MAX_SLOTS; slot++) {
        const qn_module *consumer = producer->layer->slots[slot];
        if (!folds_into(consumer, producer)) continue;
        quantized |= plan->schemes[consumer->index] != NULL;
        shared |= consumer->cols != producer->rows;
    }
    if (!quantized || plan->smoothed[producer->index]) return QUERN_OK;
    if (shared && plan->strict)
        return qn_warn(monitor, err,
                       "--strict: %s is not smoothed, since llm-compressor skips it where heads are shared",
                       plan->model->family->slots[producer->slot].name);
    plan->smoothed[producer->index] = true;
    plan->smoothed_count++;
    return QUERN_OK;
}

typedef struct {
    bool smooths, balances;
} role;

static qn_status find_roles(role *roles, const qn_model *model, const qn_mapping *mapping, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        if (model->modules[i].kind == QN_CACHE) continue;
        qn_module_id id = qn_module_id_of(&model->modules[i]);
        if (!(rc = qn_target_matches(&mapping->smooth_layer, id, &roles[i].smooths, err)))
            rc = qn_targets_match(&mapping->balance_layers, id, &roles[i].balances, err);
    }
    return rc;
}

/* Whether the mapping names a smooth layer beside `module`. Patterns for balance layers often match in all layers,
 * while the one for the smooth layer picks some. */
static bool smooths_in_layer_of(const role *roles, const qn_model *model, const qn_module *module) {
    if (!module->layer) return module->producer && roles[module->producer->index].smooths;
    for (size_t slot = 0; slot < model->family->slot_count; slot++)
        if (module->layer->slots[slot] && roles[module->layer->slots[slot]->index].smooths) return true;
    return false;
}

static qn_status check_balance_layer(const role *roles, const qn_model *model, const qn_module *module,
                                     const qn_mapping *mapping, qn_error *err) {
    const qn_module *producer = module->producer;
    bool foldable = producer && (folds_into(module, producer) || module == model->head);
    if ((foldable && roles[producer->index].smooths) || !smooths_in_layer_of(roles, model, module)) return QUERN_OK;
    qn_error_set(err, QUERN_EINPUT, "%s: smoothing '%s' against %s would change the model's function",
                 mapping->smooth_layer.place, mapping->smooth_layer.text, module->name);
    if (!foldable) return qn_fail(err, QUERN_EINPUT, "%s; take it out of balance_layers", err->message);
    return qn_fail(err, QUERN_EINPUT, "%s; its smooth_layer is %s", err->message, producer->name);
}

static qn_status take_smooth_layer(qn_plan *plan, const role *roles, const qn_module *producer,
                                   const qn_mapping *mapping, qn_monitor *monitor, qn_error *err) {
    if (!producer->layer && plan->schemes[plan->model->head->index])
        return qn_warn(monitor, err, "%s: %s is not smoothed, since quern smooths only within layers",
                       mapping->smooth_layer.place, producer->name);
    if (!producer->layer) return QUERN_OK;
    const qn_module *named = NULL, *forgotten = NULL;
    for (size_t slot = 0; slot < QN_MAX_SLOTS; slot++) {
        const qn_module *consumer = producer->layer->slots[slot];
        if (folds_into(consumer, producer)) *(roles[consumer->index].balances ? &named : &forgotten) = consumer;
    }
    if (!named)
        return qn_fail(
            err, QUERN_EINPUT,
            "%s: %s feeds none of the balance_layers, so smoothing it would change the model's function; mend "
            "or remove the mapping",
            mapping->smooth_layer.place, producer->name);
    qn_status rc = choose_site(plan, producer, monitor, err);
    if (rc || !forgotten || !plan->smoothed[producer->index]) return rc;
    const qn_slot *slots = plan->model->family->slots;
    return qn_warn(monitor, err, "%s: %s also feeds %s, which the mapping leaves out; it is rescaled too",
                   plan->recipe->place, slots[producer->slot].name, slots[forgotten->slot].name);
}

/* Sets `*used` if the mapping's smooth layer is in the model. */
static qn_status take_mapping(qn_plan *plan, const qn_mapping *mapping, role *roles, bool *used, qn_monitor *monitor,
                              qn_error *err) {
    const qn_model *model = plan->model;
    qn_status rc = find_roles(roles, model, mapping, err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (roles[i].balances) rc = check_balance_layer(roles, model, &model->modules[i], mapping, err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        *used |= roles[i].smooths;
        if (roles[i].smooths) rc = take_smooth_layer(plan, roles, &model->modules[i], mapping, monitor, err);
    }
    return rc;
}

static qn_status take_mappings(qn_plan *plan, const qn_awq_modifier *awq, qn_monitor *monitor, qn_error *err) {
    role *roles = qn_calloc(plan->model->module_count, sizeof *roles);
    const qn_target *first_idle = NULL;
    size_t idle = 0;
    qn_status rc = roles ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < awq->mapping_count; i++) {
        bool used = false;
        rc = take_mapping(plan, &awq->mappings[i], roles, &used, monitor, err);
        if (!used && !idle++) first_idle = &awq->mappings[i].smooth_layer;
    }
    free(roles);
    if (rc || !first_idle) return rc;
    return qn_warn(monitor, err,
                   "%s: the smooth_layer '%s' matches nothing in this model (mappings skipped: %zu of %zu)",
                   first_idle->place, first_idle->text, idle, awq->mapping_count);
}

qn_status qn_plan_choose_sites(qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    if (plan->recipe->awq->mapping_count) return take_mappings(plan, plan->recipe->awq, monitor, err);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < plan->model->module_count; i++)
        rc = choose_site(plan, &plan->model->modules[i], monitor, err);
    return rc;
}
