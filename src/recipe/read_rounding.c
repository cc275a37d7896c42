/* The quantizing modifiers that round better than to the nearest code: GPTQModifier and AutoRoundModifier. Without a
 * scheme of its own, either takes over the groups of the QuantizationModifiers before it. */
#include <string.h>

#include "recipe/modifiers.h"

enum { MAX_DAMPENING = 1000 };

static const qn_key gptq_keys[] = {
    {"dampening_frac", QN_KEY_OPTIONAL},
    {"actorder", QN_KEY_OPTIONAL},
    {"block_size", QN_KEY_NO_EFFECT},
    {"offload_hessians", QN_KEY_NO_EFFECT},
    {"batched_quantization", QN_KEY_NO_EFFECT},
    {"sequential_update", QN_KEY_NO_EFFECT},
    {"quantize", QN_KEY_OPTIONAL}, /* up to llm-compressor 0.5.1 */
};

static const qn_key autoround_keys[] = {
    {"iters", QN_KEY_NO_EFFECT},      {"lr", QN_KEY_NO_EFFECT},
    {"batch_size", QN_KEY_NO_EFFECT}, {"enable_torch_compile", QN_KEY_NO_EFFECT},
    {"device_ids", QN_KEY_NO_EFFECT}, {"disable_opt_rtn", QN_KEY_NO_EFFECT},
};

qn_table qn_gptq_keys(void) { return QN_TABLE(gptq_keys); }
qn_table qn_autoround_keys(void) { return QN_TABLE(autoround_keys); }

/* Earlier groups */

static bool targets_every_linear(const qn_yaml *targets) {
    if (targets && targets->kind == QN_YAML_LIST && targets->count == 1) targets = targets->entries[0].value;
    return !targets || (targets->text && !strcmp(targets->text, "Linear"));
}

static bool has_plain_group(const qn_recipe *recipe) {
    for (size_t i = 0; i < recipe->group_count; i++)
        if (!recipe->groups[i].gptq.on) return true;
    return false;
}

static qn_status check_takeover(qn_reader *in, qn_yaml_entry modifier) {
    static const char *const of_a_scheme[] = {"observer", "weight_observer", "input_observer"};
    const qn_yaml *targets = qn_yaml_get(modifier.value, "targets");
    if (!has_plain_group(in->recipe))
        return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                          "%s quantizes nothing; give it a 'scheme' or 'config_groups', or put a QuantizationModifier "
                          "before it",
                          modifier.key->text);
    const char *idle = targets_every_linear(targets) ? NULL : "targets";
    for (size_t i = 0; i < QN_COUNT(of_a_scheme); i++)
        if (qn_yaml_get(modifier.value, of_a_scheme[i])) idle = of_a_scheme[i];
    if (!idle) return qn_check_repeated_ignore(in, modifier);
    return qn_fail_at(in, qn_yaml_get(modifier.value, idle), QUERN_EUNSUPPORTED,
                      "'%s' is not supported in a %s without a scheme; give it a 'scheme' of its own", idle,
                      modifier.key->text);
}

/* Reads the modifier's own groups, or checks that it can take the earlier ones. */
static qn_status read_groups(qn_reader *in, qn_yaml_entry modifier) {
    if (!qn_names_a_scheme(modifier.value)) return check_takeover(in, modifier);
    size_t before = in->recipe->group_count;
    qn_status rc = qn_read_quantization(in, modifier);
    if (rc || in->recipe->group_count > before) return rc;
    return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                      "%s has no weights to round; give it a group that has 'weights', or rename it "
                      "QuantizationModifier",
                      modifier.key->text);
}

/* GPTQ */

/* Unlike most keys, `actorder` means something else when it is null than when it is absent. */
static const qn_yaml *find_key(const qn_yaml *map, const char *key) {
    for (size_t i = 0; i < map->count; i++)
        if (!strcmp(map->entries[i].key->text, key)) return map->entries[i].key;
    return NULL;
}

static bool any_group_orders(const qn_recipe *recipe, qn_quantizer by) {
    for (size_t i = by.first_group; i < by.end_group; i++)
        if (recipe->groups[i].gptq.ordered) return true;
    return false;
}

static qn_status apply_to_own(qn_reader *in, const qn_yaml *actorder, qn_gptq gptq) {
    qn_recipe *recipe = in->recipe;
    qn_quantizer by = qn_recipe_quantizer(recipe, recipe->earlier_count);
    if (!gptq.ordered && any_group_orders(recipe, by))
        return qn_fail_at(in, actorder, QUERN_EINPUT,
                          "'actorder' is off here and on in one of the groups; remove one of the two");
    for (size_t i = by.first_group; i < by.end_group; i++) recipe->groups[i].gptq = gptq;
    return QUERN_OK;
}

/* As in llm-compressor, the groups say whether columns are ordered. A saved modifier can say so only for all its own.
 */
static qn_status apply_to_earlier(qn_reader *in, const qn_yaml *actorder, qn_quantizer by, qn_gptq gptq) {
    bool asked = gptq.ordered;
    gptq.ordered = any_group_orders(in->recipe, by);
    qn_status rc = QUERN_OK;
    for (qn_group *group = in->recipe->groups + by.first_group; !rc && group < in->recipe->groups + by.end_group;
         group++) {
        if (group->gptq.on) continue;
        if (actorder && asked != gptq.ordered)
            rc = qn_warn(in->monitor, in->err,
                         "%s:%zu: 'actorder' has no effect in a GPTQModifier without a scheme; set it in the 'weights' "
                         "of the groups",
                         in->recipe->place, actorder->line);
        if (!rc && gptq.ordered && !group->gptq.ordered)
            rc = qn_warn(in->monitor, in->err, "%s: this group takes the 'actorder' of the others in its modifier",
                         group->place);
        group->gptq = gptq;
    }
    return rc;
}

/* `quantize` was a switch, or held the QuantizationModifier that gave the scheme. */
static qn_status read_nested(qn_reader *in, const qn_yaml *body) {
    static const qn_key nested_keys[] = {{"QuantizationModifier", QN_KEY_REQUIRED}};
    const qn_yaml *node = qn_yaml_get(body, "quantize");
    bool on;
    if (!node || node->kind != QN_YAML_MAP) return qn_read_bool(in, body, "quantize", &on);
    if (qn_names_a_scheme(body))
        return qn_fail_at(in, node, QUERN_EINPUT, "'quantize' gives GPTQModifier a second scheme; keep one");
    qn_status rc = qn_check_keys(in, node, "quantize", &QN_TABLE(nested_keys), 1);
    return rc ? rc : qn_read_modifier(in, node->entries[0]);
}

qn_status qn_read_gptq(qn_reader *in, qn_yaml_entry modifier) {
    const qn_yaml *body = modifier.value, *actorder = find_key(body, "actorder");
    qn_gptq gptq = {.on = true, .dampening_frac = QN_DEFAULT_DAMPENING, .ordered = true};
    qn_status rc = qn_read_real(in, body, "dampening_frac", 0, MAX_DAMPENING, &gptq.dampening_frac);
    if (!rc && actorder) rc = qn_read_ordering(in, body, &gptq.ordered);
    if (!rc) rc = read_nested(in, body);
    if (!rc) rc = read_groups(in, modifier);
    if (!rc && qn_names_a_scheme(body)) return apply_to_own(in, actorder ? actorder : modifier.key, gptq);
    for (size_t i = 0; !rc && i <= in->recipe->earlier_count; i++)
        rc = apply_to_earlier(in, actorder, qn_recipe_quantizer(in->recipe, i), gptq);
    return rc;
}

/* AutoRound */

qn_status qn_read_autoround(qn_reader *in, qn_yaml_entry modifier) {
    qn_status rc = read_groups(in, modifier);
    if (rc || in->recipe->refine) return rc;
    in->recipe->refine = true;
    return qn_warn(in->monitor, in->err,
                   "%s:%zu: AutoRoundModifier runs as --refine, which takes no gradients, so its keys for training "
                   "have no effect",
                   in->recipe->place, modifier.key->line);
}
