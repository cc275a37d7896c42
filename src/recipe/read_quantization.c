#include <strings.h>

#include "base/alloc.h"
#include "recipe/modifiers.h"
#include "recipe/presets.h"

static const qn_key modifier_keys[] = {
    {"scheme", QN_KEY_OPTIONAL},
    {"config_groups", QN_KEY_OPTIONAL},
    {"targets", QN_KEY_OPTIONAL},
    {"ignore", QN_KEY_OPTIONAL},
    {"kv_cache_scheme", QN_KEY_OPTIONAL},
    {"observer", QN_KEY_OPTIONAL},
    {"weight_observer", QN_KEY_OPTIONAL},
    {"input_observer", QN_KEY_OPTIONAL},
    {"output_observer", QN_KEY_OPTIONAL},
    {"bypass_divisibility_checks", QN_KEY_NO_EFFECT},
    {"sequential_targets", QN_KEY_NO_EFFECT},
    {"num_calibration_steps", QN_KEY_NO_EFFECT},
    {"disable_quantization_observer_epoch", QN_KEY_NO_EFFECT},
};

static const qn_key group_keys[] = {
    {"targets", QN_KEY_REQUIRED},
    {"weights", QN_KEY_OPTIONAL},
    {"input_activations", QN_KEY_OPTIONAL},
    {"output_activations", QN_KEY_UNSUPPORTED},
    {"format", QN_KEY_OPTIONAL},
};

/* What compressed-tensors has or had beside the storages of quantized weights. */
static const char *const other_formats[] = {"dense", "marlin-24", "sparse-bitmask", "sparse-24-bitmask",
                                            "mixed-precision"};

qn_table qn_quantization_keys(void) { return QN_TABLE(modifier_keys); }

bool qn_names_a_scheme(const qn_yaml *body) {
    return qn_yaml_get(body, "scheme") || qn_yaml_get(body, "config_groups") || qn_yaml_get(body, "kv_cache_scheme");
}

/* Groups */

/* A group as the recipe writes it. */
typedef struct {
    const qn_yaml *name;
    const qn_yaml *targets; /* NULL for the default */
    qn_group group;         /* without place and targets; weights of zero bits stay as they are */
} group_source;

static qn_status add_targets(qn_reader *in, const group_source *source, qn_targets *out) {
    if (source->targets && source->targets->kind == QN_YAML_LIST && !source->targets->count)
        return qn_fail_at(in, source->targets, QUERN_EINPUT, "'%.100s' has no targets; name some, such as Linear",
                          source->name->text);
    if (source->targets) return qn_read_targets(in, source->targets, "targets", out);
    char *place = qn_place_of(in, source->name);
    qn_status rc = place ? qn_targets_add(out, "Linear", place, in->err) : qn_fail_memory(in->err);
    free(place);
    return rc;
}

static qn_status add_unquantized(qn_reader *in, const group_source *source) {
    qn_status rc = add_targets(in, source, &in->recipe->unquantized);
    if (rc || in->recipe->unquantized.count <= QN_MAX_UNQUANTIZED) return rc;
    return qn_fail_at(in, source->name, QUERN_EINPUT, "past the limit of %d unquantized targets; list them in 'ignore'",
                      QN_MAX_UNQUANTIZED);
}

static qn_status add_group(qn_reader *in, const group_source *source) {
    if (!source->group.scheme.weights.bits) return add_unquantized(in, source);
    qn_recipe *recipe = in->recipe;
    if (!qn_reserve(&recipe->groups, &in->group_capacity, recipe->group_count + 1, sizeof *recipe->groups))
        return qn_fail_memory(in->err);
    qn_group *group = &recipe->groups[recipe->group_count++];
    *group = source->group;
    if (!(group->place = qn_place_of(in, source->name))) return qn_fail_memory(in->err);
    qn_status rc = add_targets(in, source, &group->targets);
    /* A repeated target goes to the later group, and matching takes the unquantized ones to be the last. */
    for (size_t i = 0; i < group->targets.count && !rc; i++)
        qn_targets_remove(&recipe->unquantized, group->targets.items[i].text);
    return rc;
}

static qn_status add_preset(qn_reader *in, const qn_yaml *name, const qn_yaml *targets, qn_overrides observers) {
    const qn_preset *preset;
    qn_status rc = qn_expect(in, name, "scheme", QN_YAML_STRING);
    if (rc) return rc;
    if ((rc = qn_preset_find(&preset, name->text, QUERN_EINPUT, in->err))) return qn_blame(in, name, rc);
    if (qn_preset_is_bundle(preset))
        return qn_fail_at(in, name, QUERN_EINPUT,
                          "%s makes a bundle, which no modifier does; pass it as --scheme, or a manifest as --recipe",
                          preset->name);
    group_source source = {.name = name, .targets = targets};
    qn_preset_apply(&source.group, preset, observers.weights, observers.inputs);
    return add_group(in, &source);
}

static qn_status read_scheme(qn_reader *in, const qn_yaml *body, qn_overrides observers) {
    const qn_yaml *scheme = qn_yaml_get(body, "scheme");
    if (scheme->kind != QN_YAML_MAP) return add_preset(in, scheme, qn_yaml_get(body, "targets"), observers);
    qn_status rc = QUERN_OK;
    for (size_t i = 0; i < scheme->count && !rc; i++)
        rc = add_preset(in, scheme->entries[i].key, scheme->entries[i].value, observers);
    return rc;
}

static qn_status read_format(qn_reader *in, const qn_yaml *body, qn_group *group) {
    qn_scheme *scheme = &group->scheme;
    const qn_yaml *node = qn_yaml_get(body, "format");
    scheme->storage = qn_default_storage(scheme);
    if (!node) return QUERN_OK;
    const char *usual = scheme->weights.bits ? qn_storage_names[scheme->storage] : "dense";
    const void *row = NULL;
    qn_status rc = qn_expect(in, node, "format", QN_YAML_STRING);
    if (!rc && !qn_table_find_any_case(QN_TABLE(other_formats), node->text))
        rc = qn_read_choice(in, body, "format", QN_TABLE(qn_storage_names), &row);
    if (rc) return rc;
    if (row) scheme->storage = (qn_storage)((const char *const *)row - qn_storage_names);
    group->storage_named = true;
    if (scheme->weights.bits ? row && qn_storage_fits(scheme->storage, &scheme->weights)
                             : !strcasecmp(node->text, usual))
        return QUERN_OK;
    return qn_fail_at(in, node, QUERN_EUNSUPPORTED, "'format: %s' is not supported for this group; use '%s' or null",
                      node->text, usual);
}

static qn_status read_group(qn_reader *in, qn_yaml_entry entry, qn_overrides observers) {
    group_source source = {.name = entry.key, .targets = qn_yaml_get(entry.value, "targets")};
    qn_group *group = &source.group;
    const qn_block weights = {qn_yaml_get(entry.value, "weights"), QN_ROLE_WEIGHTS, observers.weights};
    const qn_block inputs = {qn_yaml_get(entry.value, "input_activations"), QN_ROLE_INPUTS, observers.inputs};
    qn_status rc = qn_check_keys(in, entry.value, entry.key->text, &QN_TABLE(group_keys), 1);
    if (!rc && inputs.node && !weights.node)
        return qn_fail_at(in, entry.key, QUERN_EUNSUPPORTED,
                          "'input_activations' without 'weights' is not supported; give '%.100s' weights, or use "
                          "'kv_cache_scheme' for attention",
                          entry.key->text);
    if (!rc && weights.node) rc = qn_read_arguments(in, weights, &group->scheme.weights, &group->weight_observer);
    if (!rc) rc = qn_read_ordering(in, weights.node, &group->gptq.ordered); /* for a GPTQModifier to settle */
    if (!rc && inputs.node) rc = qn_read_arguments(in, inputs, &group->scheme.inputs, &group->input_observer);
    if (!rc) rc = read_format(in, entry.value, group);
    return rc ? rc : add_group(in, &source);
}

static qn_status read_groups(qn_reader *in, const qn_yaml *groups, qn_overrides observers) {
    qn_status rc = qn_expect(in, groups, "config_groups", QN_YAML_MAP);
    for (size_t i = 0; i < groups->count && !rc; i++) rc = read_group(in, groups->entries[i], observers);
    return rc;
}

/* The modifier */

/* It replaces that of an earlier modifier, and the overrides of observers pass it by. */
static qn_status read_cache(qn_reader *in, const qn_yaml *node) {
    if (!node) return QUERN_OK;
    if (!in->recipe->cache && !(in->recipe->cache = qn_calloc(1, sizeof(qn_group)))) return qn_fail_memory(in->err);
    qn_group *cache = in->recipe->cache;
    free(cache->place);
    if (!(cache->place = qn_place_of(in, node))) return qn_fail_memory(in->err);
    return qn_read_arguments(in, (qn_block){node, QN_ROLE_CACHE, NULL}, &cache->scheme.inputs, &cache->input_observer);
}

/* Files away the lists of the modifier before this one. Before the first group they bear on nothing. */
static qn_status start_quantizer(qn_reader *in, qn_yaml_entry modifier) {
    qn_recipe *recipe = in->recipe;
    in->quantizer = modifier;
    in->waiting_gatherer = NULL;
    if (!recipe->group_count) {
        qn_targets_free(&recipe->ignore);
        qn_targets_free(&recipe->unquantized);
        return QUERN_OK;
    }
    if (recipe->earlier_count + 1 == QN_MAX_QUANTIZERS)
        return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                          "past the limit of %d quantizing modifiers; give one several groups", QN_MAX_QUANTIZERS);
    if (!qn_reserve(&recipe->earlier, &in->earlier_capacity, recipe->earlier_count + 1, sizeof *recipe->earlier))
        return qn_fail_memory(in->err);
    qn_quantizer previous = qn_recipe_quantizer(recipe, recipe->earlier_count);
    recipe->earlier[recipe->earlier_count++] = previous;
    recipe->ignore = recipe->unquantized = (qn_targets){0};
    return QUERN_OK;
}

static bool is_absent_or_empty(const qn_yaml *node) { return !node || (node->kind == QN_YAML_MAP && !node->count); }

static qn_status check_outline(qn_reader *in, qn_yaml_entry modifier) {
    const qn_yaml *groups = qn_yaml_get(modifier.value, "config_groups"),
                  *scheme = qn_yaml_get(modifier.value, "scheme");
    if (groups && scheme)
        return qn_fail_at(in, scheme, QUERN_EINPUT, "'scheme' and 'config_groups' exclude each other; keep one");
    if (!is_absent_or_empty(groups ? groups : scheme)) return QUERN_OK;
    if (!qn_yaml_get(modifier.value, "kv_cache_scheme"))
        return qn_fail_at(in, modifier.key, QUERN_EINPUT,
                          "%s quantizes nothing; give it a 'scheme', 'config_groups' or a 'kv_cache_scheme'",
                          modifier.key->text);
    if (!in->recipe->group_count) return QUERN_OK;
    return qn_fail_at(in, modifier.key, QUERN_EUNSUPPORTED,
                      "a 'kv_cache_scheme' alone after another modifier is not supported, since llm-compressor would "
                      "drop the schemes of the weights; move it into the %s of line %zu",
                      in->quantizer.key->text, in->quantizer.key->line);
}

qn_status qn_read_quantization(qn_reader *in, qn_yaml_entry modifier) {
    const qn_yaml *body = modifier.value, *groups = qn_yaml_get(body, "config_groups");
    qn_overrides observers = {0};
    qn_status rc = check_outline(in, modifier);
    if (!rc) rc = start_quantizer(in, modifier);
    if (!rc) rc = qn_read_overrides(in, body, &observers);
    if (!rc && groups) rc = read_groups(in, groups, observers);
    if (!rc && qn_yaml_get(body, "scheme")) rc = read_scheme(in, body, observers);
    if (!rc) rc = read_cache(in, qn_yaml_get(body, "kv_cache_scheme"));
    if (!rc) rc = qn_read_targets(in, qn_yaml_get(body, "ignore"), "ignore", &in->recipe->ignore);
    if (rc || in->recipe->group_count || in->recipe->cache) return rc;
    return qn_fail_at(in, modifier.key, QUERN_EINPUT, "%s quantizes nothing; give it a group that has 'weights'",
                      modifier.key->text);
}

static bool is_ignored(const qn_recipe *recipe, const char *text) {
    for (size_t i = 0; i <= recipe->earlier_count; i++) {
        qn_quantizer by = qn_recipe_quantizer(recipe, i);
        if (qn_targets_contain(&by.ignore, text)) return true;
    }
    return false;
}

qn_status qn_check_repeated_ignore(qn_reader *in, qn_yaml_entry modifier) {
    qn_targets own = {0};
    qn_status rc = qn_read_targets(in, qn_yaml_get(modifier.value, "ignore"), "ignore", &own);
    for (size_t i = 0; i < own.count && !rc; i++)
        if (!is_ignored(in->recipe, own.items[i].text))
            rc = qn_fail(in->err, QUERN_EUNSUPPORTED,
                         "%s: to 'ignore' '%.100s' in %s alone is not supported; ignore it in the %s too, or "
                         "in neither",
                         own.items[i].place, own.items[i].text, modifier.key->text, in->quantizer.key->text);
    qn_targets_free(&own);
    return rc;
}
