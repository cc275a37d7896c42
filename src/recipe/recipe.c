#include "recipe/recipe.h"

#include "base/alloc.h"
#include "recipe/presets.h"

qn_status qn_recipe_ensure_smoothing(qn_recipe *recipe, qn_error *err) {
    bool is_narrow = false;
    for (size_t i = 0; i < recipe->group_count; i++)
        is_narrow |= recipe->groups[i].scheme.weights.bits && recipe->groups[i].scheme.weights.bits < 8;
    if (!is_narrow || recipe->awq || recipe->smoothquant) return QUERN_OK;
    if (!(recipe->awq = qn_calloc(1, sizeof *recipe->awq))) return qn_fail_memory(err);
    *recipe->awq = (qn_awq_modifier){.duo_scaling = QN_DUO_ON, .n_grid = QN_DEFAULT_GRID};
    return QUERN_OK;
}

/* The recipe has its place, unless memory ran out. */
static qn_status fill_from_preset(qn_recipe *recipe, const qn_preset *preset, size_t group_size, qn_error *err) {
    qn_group *group = recipe->groups = qn_calloc(1, sizeof *group);
    if (!recipe->place || !group) return qn_fail_memory(err);
    recipe->group_count = 1;
    if (!(group->place = qn_strdup(recipe->place))) return qn_fail_memory(err);
    qn_preset_apply(group, preset, NULL, NULL);
    if (qn_preset_is_bundle(preset)) {
        if (!(recipe->bundle = qn_calloc(1, sizeof *recipe->bundle))) return qn_fail_memory(err);
        recipe->bundle->alpha = QN_MANIFEST_ALPHA;
        return QUERN_OK;
    }
    if (group_size) {
        group->scheme.weights.strategy = QN_STRATEGY_GROUP;
        group->scheme.weights.group_size = group_size;
    }
    qn_status rc = qn_recipe_ensure_smoothing(recipe, err);
    if (rc) return rc;
    if (!recipe->awq && preset->inputs.bits && preset->inputs.type == QN_TYPE_INT) {
        if (!(recipe->smoothquant = qn_calloc(1, sizeof *recipe->smoothquant))) return qn_fail_memory(err);
        *recipe->smoothquant = (qn_smoothquant_modifier){.strength = QN_DEFAULT_STRENGTH, .automatic = true};
    }
    rc = qn_targets_add(&group->targets, "Linear", recipe->place, err);
    return rc ? rc : qn_targets_add(&recipe->ignore, "lm_head", recipe->place, err);
}

static qn_status check_group_size(const qn_preset *preset, size_t group_size, qn_error *err) {
    const qn_quant_args *weights = &preset->weights;
    if (group_size > INT32_MAX)
        return qn_fail(err, QUERN_EUSAGE, "--group-size: %zu is too large; use one such as 128", group_size);
    if (!group_size || (weights->type == QN_TYPE_INT && !qn_preset_is_bundle(preset))) return QUERN_OK;
    if (weights->group_size)
        return qn_fail(err, QUERN_EUSAGE,
                       "--group-size: the format of %s fixes its groups at %zu; leave the option out", preset->name,
                       weights->group_size);
    return qn_fail(err, QUERN_EUSAGE, "--group-size: %s has a scale per %s, and no groups; leave the option out",
                   preset->name, qn_strategy_names[weights->strategy]);
}

qn_status qn_recipe_from_preset(qn_recipe **out, const char *name, size_t group_size, qn_error *err) {
    const qn_preset *preset;
    qn_status rc = qn_preset_find(&preset, name, QUERN_EUSAGE, err);
    if (rc) return qn_fail(err, rc, "--scheme: %s", err->message);
    if (!preset->weights.bits)
        return qn_fail(err, QUERN_EUSAGE, "--scheme: %s quantizes nothing; choose another, such as W4A16",
                       preset->name);
    if (group_size == preset->weights.group_size) group_size = 0;
    if ((rc = check_group_size(preset, group_size, err))) return rc;
    qn_recipe *recipe = qn_calloc(1, sizeof *recipe);
    if (!recipe) return qn_fail_memory(err);
    recipe->place = qn_format("--scheme %s", preset->name);
    if ((rc = fill_from_preset(recipe, preset, group_size, err)))
        qn_recipe_free(recipe);
    else
        *out = recipe;
    return rc;
}

qn_status qn_recipe_from_manifest(qn_recipe **out, qn_span text, const char *path, qn_monitor *monitor, qn_error *err) {
    const qn_preset *preset;
    qn_recipe *recipe = qn_calloc(1, sizeof *recipe);
    if (!recipe) return qn_fail_memory(err);
    recipe->place = qn_strdup(path);
    qn_status rc = qn_preset_find(&preset, QN_BUNDLE_PRESET, QUERN_EINTERNAL, err);
    if (!rc) rc = fill_from_preset(recipe, preset, 0, err);
    if (rc || (rc = qn_manifest_parse(recipe->bundle, text, path, monitor, err)))
        qn_recipe_free(recipe);
    else
        *out = recipe;
    return rc;
}

static void free_mappings(qn_mapping *mappings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        qn_target_free(&mappings[i].smooth_layer);
        qn_targets_free(&mappings[i].balance_layers);
    }
    free(mappings);
}

void qn_recipe_drop_smoothing(qn_recipe *recipe) {
    if (recipe->awq) free_mappings(recipe->awq->mappings, recipe->awq->mapping_count);
    if (recipe->smoothquant) {
        free_mappings(recipe->smoothquant->mappings, recipe->smoothquant->mapping_count);
        qn_targets_free(&recipe->smoothquant->ignore);
    }
    free(recipe->awq);
    free(recipe->smoothquant);
    recipe->awq = NULL;
    recipe->smoothquant = NULL;
}

void qn_recipe_free(qn_recipe *recipe) {
    if (!recipe) return;
    for (size_t i = 0; i < recipe->group_count; i++) {
        free(recipe->groups[i].place);
        qn_targets_free(&recipe->groups[i].targets);
    }
    free(recipe->groups);
    for (size_t i = 0; i < recipe->earlier_count; i++) {
        qn_targets_free(&recipe->earlier[i].ignore);
        qn_targets_free(&recipe->earlier[i].unquantized);
    }
    free(recipe->earlier);
    if (recipe->cache) free(recipe->cache->place);
    free(recipe->cache);
    qn_recipe_drop_smoothing(recipe);
    qn_targets_free(&recipe->ignore);
    qn_targets_free(&recipe->unquantized);
    if (recipe->bundle) qn_manifest_free(recipe->bundle);
    free(recipe->bundle);
    free(recipe->place);
    free(recipe);
}
