/* Where AWQ smooths. The model's description says where it can; a recipe's mappings only choose among those places. */
#include "job/plan.h"

static const char *slot_name(const qn_plan *plan, const qn_module *module) {
    return qn_module_slot_name(plan->model, module);
}

static qn_status choose_site(qn_plan *plan, const qn_module *producer, qn_monitor *monitor, qn_error *err) {
    bool quantized = false;
    for (const qn_module *consumer = producer->consumers; consumer; consumer = consumer->next_consumer)
        quantized |= plan->schemes[consumer->index] != NULL;
    if (!producer->layer || !producer->smoothable || !quantized || plan->smoothed[producer->index]) return QUERN_OK;
    if (!qn_plan_calibrates(plan, producer)) return QUERN_OK;
    if (plan->strict && producer->consumers->cols > producer->rows)
        return qn_warn(monitor, err,
                       "--strict: %s is not smoothed, since llm-compressor skips it where heads are shared",
                       slot_name(plan, producer));
    plan->smoothed[producer->index] = true;
    plan->smoothed_count++;
    return QUERN_OK;
}

typedef struct {
    bool smooths, balances;
} role;

/* Patterns for the decoder often match in a tower too. That matters only where it is calibrated and quantized. */
static bool may_have_role(const qn_plan *plan, const qn_module *module) {
    if (module->kind == QN_CACHE || module->kind == QN_PARAMETER) return false;
    if (!qn_module_in_tower(module)) return true;
    for (size_t i = 0; plan->runs_tower && i < module->layer->place_count; i++)
        if (module->layer->places[i] && plan->schemes[module->layer->places[i]->index]) return true;
    return false;
}

static qn_status find_roles(role *roles, const qn_plan *plan, const qn_mapping *mapping, qn_error *err) {
    const qn_model *model = plan->model;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        if (!may_have_role(plan, &model->modules[i])) continue;
        qn_module_id id = qn_module_id_of(&model->modules[i]);
        if (!(rc = qn_target_matches(&mapping->smooth_layer, id, &roles[i].smooths, err)))
            rc = qn_targets_match(&mapping->balance_layers, id, &roles[i].balances, err);
    }
    return rc;
}

/* Whether the mapping gives a role to a module beside this one. Patterns for one role often match in all layers, while
 * those for the other pick some. */
static role roles_in(const role *roles, const qn_layer *layer) {
    role any = {0};
    for (size_t i = 0; i < layer->place_count; i++) {
        if (!layer->places[i]) continue;
        any.smooths |= roles[layer->places[i]->index].smooths;
        any.balances |= roles[layer->places[i]->index].balances;
    }
    return any;
}

static qn_status check_balance_layer(const role *roles, const qn_model *model, const qn_module *module,
                                     const qn_mapping *mapping, qn_error *err) {
    const qn_module *producer = module->producer;
    bool foldable = module->kind == QN_LINEAR && producer && producer->smoothable;
    if (!module->slot || (foldable && roles[producer->index].smooths) ||
        !roles_in(roles, module->layer ? module->layer : &model->ends).smooths)
        return QUERN_OK;
    qn_error_set(err, QUERN_EINPUT, "%s: smoothing '%s' against %s would change the model's function",
                 mapping->smooth_layer.place, mapping->smooth_layer.text, module->name);
    if (foldable) return qn_fail(err, QUERN_EINPUT, "%s; its smooth_layer is %s", err->message, producer->name);
    return qn_fail(err, QUERN_EINPUT, "%s, since %s; take it out of balance_layers, or remove the mapping",
                   err->message,
                   module->kind != QN_LINEAR ? "that is no Linear"
                   : producer                ? "a bound, an activation or a norm stands between that and what feeds it"
                                             : "no weight before that can take the inverse scale");
}

static qn_status skip_outside(const qn_plan *plan, const qn_module *producer, const qn_mapping *mapping,
                              qn_monitor *monitor, qn_error *err) {
    const qn_model *model = plan->model;
    const char *place = mapping->smooth_layer.place;
    if (producer != model->head->producer) return QUERN_OK;
    if (plan->schemes[model->head->index])
        return qn_warn(monitor, err, "%s: %s is not smoothed, since quern smooths only within layers", place,
                       producer->name);
    if (!model->dims.tied) return QUERN_OK;
    return qn_warn(monitor, err,
                   "%s: %s is not smoothed, since the head is not quantized, and rescaling it would corrupt the "
                   "embedding that it is tied to",
                   place, producer->name);
}

static const qn_module *find_consumer(const role *roles, const qn_module *producer, bool balancing) {
    const qn_module *consumer = producer->smoothable ? producer->consumers : NULL;
    while (consumer && roles[consumer->index].balances != balancing) consumer = consumer->next_consumer;
    return consumer;
}

/* A pattern that fits some layers may also match a module in layers of another kind. */
static bool fits_elsewhere(const role *roles, const qn_model *model, const qn_module *producer) {
    if (roles_in(roles, producer->layer).balances) return false;
    for (const qn_layer *layer = qn_model_first_layer(model, true); layer; layer = layer->next) {
        const qn_module *like = layer->places[producer->slot];
        if (like && roles[like->index].smooths && find_consumer(roles, like, true)) return true;
    }
    return false;
}

static qn_status take_smooth_layer(qn_plan *plan, const role *roles, const qn_module *producer,
                                   const qn_mapping *mapping, qn_monitor *monitor, qn_error *err) {
    const char *place = mapping->smooth_layer.place;
    if (!producer->layer) return skip_outside(plan, producer, mapping, monitor, err);
    bool named = find_consumer(roles, producer, true);
    if (!named && fits_elsewhere(roles, plan->model, producer))
        return qn_warn(monitor, err, "%s: this mapping is skipped in the layers that have none of its balance_layers",
                       place);
    if (!named)
        return qn_fail(
            err, QUERN_EINPUT,
            "%s: %s feeds none of the balance_layers, so smoothing it would change the model's function; mend "
            "or remove the mapping",
            place, producer->name);
    const qn_module *forgotten = find_consumer(roles, producer, false);
    qn_status rc = choose_site(plan, producer, monitor, err);
    if (rc || !forgotten || !plan->smoothed[producer->index]) return rc;
    return qn_warn(monitor, err, "%s: %s also feeds %s%s, which the mapping leaves out; it is rescaled too",
                   plan->recipe->place, slot_name(plan, producer),
                   forgotten->duty == QN_DUTY_EXPERT ? "an expert's " : "", slot_name(plan, forgotten));
}

/* Sets `*used` if the mapping's smooth layer is in the model. */
static qn_status take_mapping(qn_plan *plan, const qn_mapping *mapping, role *roles, bool *used, qn_monitor *monitor,
                              qn_error *err) {
    const qn_model *model = plan->model;
    qn_status rc = find_roles(roles, plan, mapping, err);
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
