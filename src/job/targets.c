/* Doubts about a recipe's targets. Each kind gets one warning, since a recipe for a deeper model may have hundreds. */
#include <string.h>

#include "base/misspelling.h"
#include "job/plan.h"

enum { MOST_SPELLING_CHECKS = 4, MOST_NAMED = 8 };

/* What a plain entry can match, sorted, so that a long list of names costs little. */
typedef struct {
    const qn_model *model;
    bool with_norms;
    const char **names;
    size_t count;
} candidates;

/* The entries that match nothing. */
typedef struct {
    const qn_target *first[MOST_NAMED], *example;
    const char *meant; /* what the example may be a misspelling of */
    size_t count, spelling_checks;
} idlers;

static bool is_candidate(const candidates *c, const qn_module *module) {
    return c->with_norms ? module->kind != QN_CACHE
                         : !strcmp(module->class_name, "Linear") || !strcmp(module->class_name, "Embedding");
}

static bool list_candidates(candidates *c) {
    const qn_model *model = c->model;
    size_t most = 1;
    for (size_t i = 0; i < model->module_count; i++) most += 2 + model->modules[i].aliases.count;
    if (!(c->names = qn_calloc(most, sizeof *c->names))) return false;
    const char *last_class = c->names[c->count++] = "Module";
    for (const qn_module *module = model->modules; module < model->modules + model->module_count; module++) {
        if (!is_candidate(c, module)) continue;
        c->names[c->count++] = module->name;
        for (size_t i = 0; i < module->aliases.count; i++) c->names[c->count++] = module->aliases.items[i];
        if (module->class_name != last_class) last_class = c->names[c->count++] = module->class_name;
    }
    qsort(c->names, c->count, sizeof *c->names, qn_compare_strings);
    return true;
}

static qn_status matches_any(bool *matches, const candidates *c, const qn_target *target, qn_error *err) {
    const qn_module *module = c->model->modules, *end = module + c->model->module_count;
    qn_status rc = QUERN_OK;
    *matches = !target->regex && bsearch(&target->text, c->names, c->count, sizeof *c->names, qn_compare_strings);
    for (; target->regex && !rc && !*matches && module < end; module++)
        if (is_candidate(c, module)) rc = qn_target_matches(target, qn_module_id_of(module), matches, err);
    return rc;
}

static qn_status find_idlers(idlers *idle, const candidates *c, const qn_targets *targets, qn_error *err) {
    for (size_t i = 0; i < targets->count; i++) {
        const qn_target *target = &targets->items[i];
        bool matches;
        qn_status rc = matches_any(&matches, c, target, err);
        if (rc) return rc;
        /* Nearly every recipe ignores the head, which a tied model need not have on disk. */
        if (matches || (c->with_norms && !strcmp(target->text, "lm_head"))) continue;
        if (idle->count < MOST_NAMED) idle->first[idle->count] = target;
        if (!idle->count++) idle->example = target;
        if (!idle->meant && !target->regex && idle->spelling_checks++ < MOST_SPELLING_CHECKS &&
            (idle->meant = qn_nearest(target->text, c->names, c->count)))
            idle->example = target;
    }
    return QUERN_OK;
}

static bool is_parent(const candidates *c, const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < c->count; i++)
        if (!strncmp(c->names[i], name, length) && c->names[i][length] == '.') return true;
    return false;
}

static qn_status warn_of_idlers(const idlers *idle, const candidates *c, qn_monitor *monitor, qn_error *err) {
    if (!idle->count) return QUERN_OK;
    const char *text = idle->example->text;
    qn_text message = {0};
    if (c->with_norms)
        qn_text_printf(&message, "the 'ignore' entry '%.300s' matches nothing in this model", text);
    else
        qn_text_printf(&message, "the target '%.300s' matches no Linear of this model", text);
    if (idle->count > 1) qn_text_printf(&message, " (one of %zu such", idle->count);
    for (size_t i = 0, named = 0; i < qn_min(idle->count, MOST_NAMED); i++)
        if (idle->first[i] != idle->example)
            qn_text_printf(&message, ", %s'%.100s'", named++ ? "" : "with ", idle->first[i]->text);
    if (idle->count > 1) qn_text_printf(&message, ")");
    if (is_parent(c, text))
        qn_text_printf(&message, "; for the modules inside it write 're:%.300s[.]'", text);
    else if (idle->meant)
        qn_text_printf(&message, "; did you mean '%.300s'?", idle->meant);
    else if (!idle->example->regex && strchr(text, '*'))
        qn_text_printf(&message, "; a pattern starts with 're:'");
    qn_status rc =
        message.failed ? qn_fail_memory(err) : qn_warn(monitor, err, "%s: %s", idle->example->place, message.data);
    qn_text_free(&message);
    return rc;
}

/* Checks the groups' targets, or else `ignore`, in which a norm is no mistake. */
static qn_status check_entries(const qn_plan *plan, bool of_ignore, qn_monitor *monitor, qn_error *err) {
    const qn_recipe *recipe = plan->recipe;
    candidates c = {.model = plan->model, .with_norms = of_ignore};
    if (!list_candidates(&c)) return qn_fail_memory(err);
    idlers idle = {0};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && !of_ignore && i < recipe->group_count; i++)
        rc = find_idlers(&idle, &c, &recipe->groups[i].targets, err);
    for (size_t i = 0; !rc && i <= recipe->earlier_count; i++) {
        qn_quantizer by = qn_recipe_quantizer(recipe, i);
        rc = find_idlers(&idle, &c, of_ignore ? &by.ignore : &by.unquantized, err);
    }
    if (!rc && of_ignore && recipe->smoothquant) rc = find_idlers(&idle, &c, &recipe->smoothquant->ignore, err);
    if (!rc) rc = warn_of_idlers(&idle, &c, monitor, err);
    free(c.names);
    return rc;
}

static qn_status check_overlap(const qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    const qn_group *first_loser = NULL;
    size_t first = 0, count = 0;
    for (size_t i = 0; plan->recipe->group_count > 1 && i < plan->model->module_count; i++) {
        const qn_group *winner, *loser;
        if (!plan->groups[i]) continue;
        qn_status rc = qn_recipe_rivals(plan->recipe, qn_module_id_of(&plan->model->modules[i]), &winner, &loser, err);
        if (rc) return rc;
        if (!loser || count++) continue;
        first = i;
        first_loser = loser;
    }
    if (!first_loser) return QUERN_OK;
    return qn_warn(monitor, err,
                   "%s: this group overlaps the one at %s, which gets %s (modules that several groups match: %zu); "
                   "make their targets disjoint if that is not meant",
                   first_loser->place, plan->groups[first]->place, plan->model->modules[first].name, count);
}

qn_status qn_plan_check_targets(const qn_plan *plan, qn_monitor *monitor, qn_error *err) {
    qn_status rc = check_entries(plan, false, monitor, err);
    if (!rc) rc = check_entries(plan, true, monitor, err);
    return rc ? rc : check_overlap(plan, monitor, err);
}
