#include "recipe/recipe.h"

#include <string.h>

#include "base/alloc.h"
#include "recipe/presets.h"

static qn_status fill_from_preset(qn_recipe *recipe, const qn_preset *preset, size_t group_size, qn_error *err) {
    recipe->place = qn_format("--scheme %s", preset->name);
    qn_group *group = recipe->groups = qn_calloc(1, sizeof *group);
    if (!recipe->place || !group) return qn_fail_memory(err);
    recipe->group_count = 1;
    *group = (qn_group){.place = qn_strdup(recipe->place), .scheme = preset->scheme};
    if (!group->place) return qn_fail_memory(err);
    if (group_size) group->scheme.weights.group_size = group_size;
    if (group->scheme.weights.bits < 8) {
        if (!(recipe->awq = qn_calloc(1, sizeof *recipe->awq))) return qn_fail_memory(err);
        *recipe->awq = (qn_awq_modifier){.duo_scaling = QN_DUO_ON, .n_grid = QN_DEFAULT_GRID};
    }
    qn_status rc = qn_targets_add(&group->targets, "Linear", recipe->place, err);
    return rc ? rc : qn_targets_add(&recipe->ignore, "lm_head", recipe->place, err);
}

qn_status qn_recipe_from_preset(qn_recipe **out, const char *name, size_t group_size, qn_error *err) {
    const qn_preset *preset;
    qn_status rc = qn_preset_find(&preset, name, QUERN_EUSAGE, err);
    if (rc) return qn_fail(err, rc, "--scheme: %s", err->message);
    if (!preset->scheme.weights.bits)
        return qn_fail(err, QUERN_EUSAGE, "--scheme: %s quantizes nothing; choose another, such as W4A16",
                       preset->name);
    qn_recipe *recipe = qn_calloc(1, sizeof *recipe);
    if (!recipe) return qn_fail_memory(err);
    if ((rc = fill_from_preset(recipe, preset, group_size, err)))
        qn_recipe_free(recipe);
    else
        *out = recipe;
    return rc;
}

static void free_awq(qn_awq_modifier *awq) {
    if (!awq) return;
    for (size_t i = 0; i < awq->mapping_count; i++) {
        qn_target_free(&awq->mappings[i].smooth_layer);
        qn_targets_free(&awq->mappings[i].balance_layers);
    }
    free(awq->mappings);
    free(awq);
}

void qn_recipe_free(qn_recipe *recipe) {
    if (!recipe) return;
    for (size_t i = 0; i < recipe->group_count; i++) {
        free(recipe->groups[i].place);
        free(recipe->groups[i].observer);
        qn_targets_free(&recipe->groups[i].targets);
    }
    free(recipe->groups);
    free_awq(recipe->awq);
    qn_targets_free(&recipe->ignore);
    qn_targets_free(&recipe->unquantized);
    free(recipe->place);
    free(recipe);
}

/* The strongest claim on a module so far. */
typedef struct {
    qn_match kind;
    const char *text;
    const qn_group *group;
} claim;

/* Among matches of one kind the text that sorts first wins, and among equal texts the one considered last. */
static qn_status consider(claim *best, const qn_targets *targets, const qn_group *group, qn_module_id module,
                          qn_error *err) {
    for (size_t i = 0; i < targets->count; i++) {
        claim next = {.text = targets->items[i].text, .group = group};
        qn_status rc = qn_target_match_kind(&targets->items[i], module, &next.kind, err);
        if (rc) return rc;
        if (next.kind == QN_MATCH_NONE || next.kind < best->kind) continue;
        if (next.kind > best->kind || strcmp(next.text, best->text) <= 0) *best = next;
    }
    return QUERN_OK;
}

qn_status qn_recipe_group_of(const qn_recipe *recipe, qn_module_id module, const qn_group **group, qn_error *err) {
    *group = NULL;
    if (strcmp(module.class_name, "Linear") != 0 && strcmp(module.class_name, "Embedding") != 0) return QUERN_OK;
    bool ignored;
    qn_status rc = qn_targets_match(&recipe->ignore, module, &ignored, err);
    if (rc || ignored) return rc;
    claim best = {.kind = QN_MATCH_NONE, .text = ""};
    for (size_t i = 0; i < recipe->group_count && !rc; i++)
        rc = consider(&best, &recipe->groups[i].targets, &recipe->groups[i], module, err);
    if (!rc) rc = consider(&best, &recipe->unquantized, NULL, module, err);
    if (!rc) *group = best.group;
    return rc;
}

bool qn_group_observes_minmax(const qn_group *group) {
    if (!group->observer) return true;
    const qn_observer *observer = qn_table_find(qn_observers(), group->observer);
    return observer && observer->minmax;
}
