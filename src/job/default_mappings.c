#include "job/default_mappings.h"

#include <string.h>

#include "job/assumed.h"

/* llm-compressor cannot smooth across shared heads. It skips that before an o_proj, and fails before another name. */
static bool suits_both_tools(const qn_module *producer, const qn_module *consumer) {
    return consumer->cols <= producer->rows || qn_ends_with(consumer->name, ".o_proj");
}

static bool is_site(const qn_module *module) {
    if (!module->layer || !module->smoothable || qn_module_in_tower(module)) return false;
    const qn_module *fed = module->consumers;
    while (fed && fed->duty == QN_DUTY_ROUTER) fed = fed->next_consumer;
    return fed && suits_both_tools(module, fed);
}

/* Sites share a mapping only if they feed the same slots, since llm-compressor wants all balance layers at each. */
static bool are_alike(const qn_module *a, const qn_module *b) {
    if (a->slot != b->slot) return false;
    for (a = a->consumers, b = b->consumers; a && b && a->slot == b->slot;) a = a->next_consumer, b = b->next_consumer;
    return !a && !b;
}

/* A smooth_layer is one target, however many patterns its modules need. */
static qn_status join_patterns(qn_target *out, const qn_strings *patterns, const char *place, qn_error *err) {
    qn_text text = {0};
    for (size_t i = 0; i < patterns->count; i++)
        qn_text_printf(&text, "%s%s", i ? "|" : "re:", patterns->items[i] + strlen("re:"));
    qn_status rc = text.failed ? qn_fail_memory(err) : qn_target_init(out, text.data, place, err);
    qn_text_free(&text);
    return rc;
}

/* `smooths` and `balances` have a flag for each module. */
static qn_status spell_mapping(qn_mapping *out, const qn_model *model, const bool *smooths, const bool *balances,
                               const char *place, qn_error *err) {
    char wrapper[] = "model";
    qn_model wrapped = *model; /* patterns keep the mappings few, also where names would do */
    if (!wrapped.wrappers) wrapped.wrappers = wrapper;
    qn_strings producers = {0}, consumers = {0};
    qn_status rc = qn_assumed_patterns(&producers, &wrapped, smooths, err);
    if (!rc) rc = qn_assumed_patterns(&consumers, &wrapped, balances, err);
    if (!rc) rc = join_patterns(&out->smooth_layer, &producers, place, err);
    for (size_t i = 0; !rc && i < consumers.count; i++)
        rc = qn_targets_add(&out->balance_layers, consumers.items[i], place, err);
    qn_strings_free(&producers);
    qn_strings_free(&consumers);
    return rc;
}

/* For `first` and the sites like it, which it marks as `covered`. */
static qn_status add_mapping(qn_awq_modifier *awq, const qn_model *model, const qn_module *first, bool *covered,
                             const char *place, qn_error *err) {
    bool *smooths = qn_calloc(model->module_count, 2 * sizeof *smooths);
    if (!smooths) return qn_fail_memory(err);
    bool *balances = smooths + model->module_count;
    for (const qn_module *site = first; site < model->modules + model->module_count; site++) {
        if (!is_site(site) || !are_alike(first, site)) continue;
        covered[site->index] = smooths[site->index] = true;
        for (const qn_module *fed = site->consumers; fed; fed = fed->next_consumer) balances[fed->index] = true;
    }
    qn_status rc = spell_mapping(&awq->mappings[awq->mapping_count++], model, smooths, balances, place, err);
    free(smooths);
    return rc;
}

qn_status qn_spell_default_mappings(qn_awq_modifier *awq, const qn_model *model, const char *place, qn_error *err) {
    bool *covered = qn_calloc(model->module_count, sizeof *covered);
    awq->mappings = qn_calloc(qn_mul(model->dims.layers, QN_SLOTS), sizeof *awq->mappings);
    qn_status rc = covered && awq->mappings ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (is_site(&model->modules[i]) && !covered[i])
            rc = add_mapping(awq, model, &model->modules[i], covered, place, err);
    free(covered);
    return rc;
}
