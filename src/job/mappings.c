/* Where AWQ and SmoothQuant smooth. The model's description says where they can; a recipe's mappings only choose among
 * those places. */
#include "job/plan.h"

typedef struct {
    bool smooths, balances; /* by the mapping in hand */
    bool ignored;
} role;

/* One modifier's choice of sites. */
typedef struct {
    qn_plan *plan;
    const qn_smoothquant_modifier *smoothquant; /* NULL for AWQ */
    role *roles;                                /* for each module */
    qn_monitor *monitor;
} choice;

static const char *slot_name(const qn_plan *plan, const qn_module *module) {
    return qn_module_slot_name(plan->model, module);
}

static bool is_chosen(const choice *c, const qn_module *producer) {
    const qn_smoothers by = c->plan->smoothed[producer->index];
    return c->smoothquant ? by.smoothquant : by.awq;
}

static bool feeds_quantized(const qn_plan *plan, const qn_module *producer) {
    for (const qn_module *consumer = producer->consumers; consumer; consumer = consumer->next_consumer)
        if (plan->schemes[consumer->index]) return true;
    return false;
}

static qn_status choose_site(const choice *c, const qn_module *producer, qn_error *err) {
    qn_plan *plan = c->plan;
    bool like_the_original = c->smoothquant && plan->strict; /* which looks at no scheme */
    if (!producer->layer || !producer->smoothable || is_chosen(c, producer)) return QUERN_OK;
    if (!qn_plan_calibrates(plan, producer)) return QUERN_OK;
    if ((!like_the_original || qn_module_in_tower(producer)) && !feeds_quantized(plan, producer)) return QUERN_OK;
    if (plan->strict && producer->consumers->cols > producer->rows)
        return qn_warn(c->monitor, err,
                       "--strict: %s is not smoothed, since llm-compressor skips it where heads are shared",
                       slot_name(plan, producer));
    qn_smoothers *by = &plan->smoothed[producer->index];
    plan->smoothed_count += !by->awq && !by->smoothquant;
    *(c->smoothquant ? &by->smoothquant : &by->awq) = true;
    if (!like_the_original || producer->kind != QN_LINEAR) return QUERN_OK;
    return qn_warn(c->monitor, err,
                   "--strict: SmoothQuant goes by the input of %s, where llm-compressor takes the output of %s",
                   slot_name(plan, producer->consumers), slot_name(plan, producer));
}

/* SmoothQuant's `ignore` */

typedef enum { NONE_IGNORED, SOME_IGNORED, ALL_IGNORED } coverage;

static qn_status find_ignored(const choice *c, qn_error *err) {
    const qn_model *model = c->plan->model;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && c->smoothquant && i < model->module_count; i++)
        rc = qn_targets_match(&c->smoothquant->ignore, qn_module_id_of(&model->modules[i]), &c->roles[i].ignored, err);
    return rc;
}

/* Of the producer and its balance layers. */
static coverage coverage_of(const role *roles, const qn_module *producer) {
    bool any = roles[producer->index].ignored, all = any;
    for (const qn_module *consumer = producer->consumers; consumer; consumer = consumer->next_consumer) {
        if (!roles[consumer->index].balances) continue;
        any |= roles[consumer->index].ignored;
        all &= roles[consumer->index].ignored;
    }
    return all ? ALL_IGNORED : any ? SOME_IGNORED : NONE_IGNORED;
}

static qn_status choose_unless_ignored(const choice *c, const qn_module *producer, qn_error *err) {
    coverage ignored = coverage_of(c->roles, producer);
    qn_status rc = ignored == ALL_IGNORED ? QUERN_OK : choose_site(c, producer, err);
    if (rc || !c->smoothquant || ignored != SOME_IGNORED || !is_chosen(c, producer)) return rc;
    return qn_warn(c->monitor, err,
                   "%s: %s is smoothed all the same, since SmoothQuant skips a mapping only if all its layers are in "
                   "'ignore'",
                   c->smoothquant->ignore.items[0].place, slot_name(c->plan, producer));
}

/* Given mappings */

/* Patterns for the decoder often match in a tower too. That matters only where it is calibrated and quantized. */
static bool may_have_role(const qn_plan *plan, const qn_module *module) {
    if (module->kind == QN_CACHE || module->kind == QN_PARAMETER) return false;
    if (!qn_module_in_tower(module)) return true;
    for (size_t i = 0; plan->calibrates_tower && i < module->layer->place_count; i++)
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
        role one = roles[layer->places[i]->index];
        any.smooths |= one.smooths && !one.ignored;
        any.balances |= one.balances;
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

static qn_status take_smooth_layer(const choice *c, const qn_module *producer, const qn_mapping *mapping,
                                   qn_error *err) {
    const qn_plan *plan = c->plan;
    const role *roles = c->roles;
    qn_monitor *monitor = c->monitor;
    const char *place = mapping->smooth_layer.place;
    if (coverage_of(roles, producer) == ALL_IGNORED) return QUERN_OK;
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
    qn_status rc = choose_unless_ignored(c, producer, err);
    if (rc || !forgotten || !is_chosen(c, producer)) return rc;
    return qn_warn(monitor, err, "%s: %s also feeds %s%s, which the mapping leaves out; it is rescaled too",
                   plan->recipe->place, slot_name(plan, producer),
                   forgotten->duty == QN_DUTY_EXPERT ? "an expert's " : "", slot_name(plan, forgotten));
}

/* Sets `*used` if the mapping's smooth layer is in the model. */
static qn_status take_mapping(const choice *c, const qn_mapping *mapping, bool *used, qn_error *err) {
    const qn_model *model = c->plan->model;
    role *roles = c->roles;
    qn_status rc = find_roles(roles, c->plan, mapping, err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (roles[i].balances) rc = check_balance_layer(roles, model, &model->modules[i], mapping, err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        *used |= roles[i].smooths;
        if (roles[i].smooths) rc = take_smooth_layer(c, &model->modules[i], mapping, err);
    }
    return rc;
}

static qn_status take_mappings(const choice *c, const qn_mapping *mappings, size_t count, qn_error *err) {
    const qn_target *first_idle = NULL;
    size_t idle = 0;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++) {
        bool used = false;
        rc = take_mapping(c, &mappings[i], &used, err);
        if (!used && !idle++) first_idle = &mappings[i].smooth_layer;
    }
    if (rc || !first_idle) return rc;
    return qn_warn(c->monitor, err,
                   "%s: the smooth_layer '%s' matches nothing in this model (mappings skipped: %zu of %zu)",
                   first_idle->place, first_idle->text, idle, count);
}

/* Default mappings */

/* llm-compressor's SmoothQuant has only norms, and none before experts or a delta rule. */
static bool is_strict_default(const qn_module *producer) {
    for (const qn_module *consumer = producer->consumers; consumer; consumer = consumer->next_consumer)
        if (consumer->duty != QN_DUTY_DECODER || consumer->slot == QN_DELTA_QKV) return false;
    return producer->kind == QN_NORM;
}

/* Rescaling rows that share a scale of integers would cost the producer what its consumer gains. */
static bool has_free_rows(const qn_plan *plan, const qn_module *producer) {
    const qn_scheme *scheme = plan->schemes[producer->index];
    return !scheme || scheme->weights.type == QN_TYPE_FLOAT ||
           (scheme->weights.strategy != QN_STRATEGY_TENSOR && scheme->weights.strategy != QN_STRATEGY_BLOCK);
}

/* A recipe's author does not expect a Linear to be a smooth layer, so ignoring any part of such a site is enough. */
static bool is_default(const choice *c, const qn_module *producer) {
    if (!c->smoothquant) return true;
    if (c->plan->strict) return is_strict_default(producer);
    return producer->kind != QN_LINEAR ||
           (has_free_rows(c->plan, producer) && coverage_of(c->roles, producer) == NONE_IGNORED);
}

static qn_status take_defaults(const choice *c, qn_error *err) {
    const qn_model *model = c->plan->model;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < model->module_count; i++) c->roles[i].balances = model->modules[i].duty != QN_DUTY_ROUTER;
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (is_default(c, &model->modules[i])) rc = choose_unless_ignored(c, &model->modules[i], err);
    return rc;
}

static qn_status choose_sites(choice c, const qn_mapping *mappings, size_t count, qn_error *err) {
    if (!(c.roles = qn_calloc(c.plan->model->module_count, sizeof *c.roles))) return qn_fail_memory(err);
    qn_status rc = find_ignored(&c, err);
    if (!rc) rc = count ? take_mappings(&c, mappings, count, err) : take_defaults(&c, err);
    free(c.roles);
    return rc;
}

qn_status qn_plan_choose_sites(qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    const qn_awq_modifier *awq = plan->recipe->awq;
    choice c = {plan, .monitor = monitor};
    qn_status rc = awq ? choose_sites(c, awq->mappings, awq->mapping_count, err) : QUERN_OK;
    if (rc || !(c.smoothquant = plan->recipe->smoothquant)) return rc;
    return choose_sites(c, c.smoothquant->mappings, c.smoothquant->mapping_count, err);
}
