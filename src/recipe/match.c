/* Which group of a recipe gets a module. */
#include <string.h>

#include "recipe/recipe.h"

typedef struct {
    qn_hit hit;
    const qn_group *group; /* NULL if it is to stay unquantized */
} claim;

qn_quantizer qn_recipe_quantizer(const qn_recipe *recipe, size_t index) {
    if (index < recipe->earlier_count) return recipe->earlier[index];
    return (qn_quantizer){index ? recipe->earlier[index - 1].end_group : 0, recipe->group_count, recipe->ignore,
                          recipe->unquantized};
}

/* Among matches of one kind the text that sorts first wins, and among equal texts the one considered last. */
static qn_status consider(claim *best, const qn_targets *targets, const qn_group *group, qn_module_id module,
                          qn_error *err) {
    qn_hit hit;
    qn_status rc = qn_targets_best(targets, module, &hit, err);
    if (rc || hit.kind == QN_MATCH_NONE || hit.kind < best->hit.kind) return rc;
    if (hit.kind > best->hit.kind || strcmp(hit.text, best->hit.text) <= 0) *best = (claim){hit, group};
    return QUERN_OK;
}

static qn_status find_claim(const qn_recipe *recipe, qn_quantizer by, qn_module_id module, claim *best, qn_error *err) {
    bool ignored;
    qn_status rc = qn_targets_match(&by.ignore, module, &ignored, err);
    if (rc || ignored) return rc;
    for (size_t i = by.first_group; i < by.end_group && !rc; i++)
        rc = consider(best, &recipe->groups[i].targets, &recipe->groups[i], module, err);
    return rc ? rc : consider(best, &by.unquantized, NULL, module, err);
}

qn_status qn_recipe_group_of(const qn_recipe *recipe, qn_module_id module, const qn_group **group, qn_error *err) {
    *group = NULL;
    if (strcmp(module.class_name, "Linear") != 0 && strcmp(module.class_name, "Embedding") != 0) return QUERN_OK;
    claim best = {.hit = {QN_MATCH_NONE, ""}};
    qn_status rc = QUERN_OK;
    /* Each modifier replaces the schemes that those before it attached. */
    for (size_t left = recipe->earlier_count + 1; left && !rc && best.hit.kind == QN_MATCH_NONE; left--)
        rc = find_claim(recipe, qn_recipe_quantizer(recipe, left - 1), module, &best, err);
    if (!rc) *group = best.group;
    return rc;
}

/* A class is the usual catch-all, and losing a module to a closer match is what it is for. */
static bool meant_it(qn_hit hit, const qn_group *winner) {
    return hit.kind > QN_MATCH_CLASS || (hit.kind == QN_MATCH_CLASS && qn_targets_contain(&winner->targets, hit.text));
}

static qn_status find_loser(const qn_recipe *recipe, qn_quantizer by, qn_module_id module, const qn_group *winner,
                            const qn_group **loser, qn_error *err) {
    bool ignored;
    qn_status rc = qn_targets_match(&by.ignore, module, &ignored, err);
    for (size_t i = by.first_group; i < by.end_group && !rc && !ignored && !*loser; i++) {
        const qn_group *group = &recipe->groups[i];
        if (qn_scheme_equal(&group->scheme, &winner->scheme)) continue;
        qn_hit hit;
        rc = qn_targets_best(&group->targets, module, &hit, err);
        if (!rc && meant_it(hit, winner)) *loser = group;
    }
    return rc;
}

qn_status qn_recipe_rivals(const qn_recipe *recipe, qn_module_id module, const qn_group **winner,
                           const qn_group **loser, qn_error *err) {
    *loser = NULL;
    qn_status rc = qn_recipe_group_of(recipe, module, winner, err);
    for (size_t i = 0; i <= recipe->earlier_count && !rc && *winner && !*loser; i++)
        rc = find_loser(recipe, qn_recipe_quantizer(recipe, i), module, *winner, loser, err);
    return rc;
}

static void share_work(const qn_targets *targets, size_t *work) {
    for (size_t i = 0; i < targets->count; i++) targets->items[i].work = work;
}

static void share_among_mappings(qn_mapping *mappings, size_t count, size_t *work) {
    for (size_t i = 0; i < count; i++) {
        mappings[i].smooth_layer.work = work;
        share_work(&mappings[i].balance_layers, work);
    }
}

void qn_recipe_limit_work(qn_recipe *recipe) {
    size_t *work = &recipe->work;
    for (size_t i = 0; i < recipe->group_count; i++) share_work(&recipe->groups[i].targets, work);
    for (size_t i = 0; i <= recipe->earlier_count; i++) {
        qn_quantizer by = qn_recipe_quantizer(recipe, i);
        share_work(&by.ignore, work);
        share_work(&by.unquantized, work);
    }
    if (recipe->awq) share_among_mappings(recipe->awq->mappings, recipe->awq->mapping_count, work);
    if (!recipe->smoothquant) return;
    share_among_mappings(recipe->smoothquant->mappings, recipe->smoothquant->mapping_count, work);
    share_work(&recipe->smoothquant->ignore, work);
}
