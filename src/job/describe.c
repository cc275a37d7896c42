#include "job/describe.h"

#include "base/file.h"
#include "job/assumed.h"
#include "job/bundle/bundle.h"
#include "model/assumed.h"
#include "model/towers.h"

enum { MAX_PATTERNS = 50000 };

static qn_config_group *group_for(qn_quantization *q, const qn_scheme *scheme) {
    for (size_t i = 0; i < q->group_count; i++)
        if (qn_scheme_equal(&q->groups[i].scheme, scheme)) return &q->groups[i];
    return qn_quantization_add_group(q, scheme);
}

/* In vLLM's Llama the embedding has no name, so only its class finds it. */
static const char *target_of(const qn_module *module) {
    return module->kind == QN_EMBEDDING ? "Embedding" : module->name;
}

static bool describe_module(qn_quantization *q, const qn_module *module, const qn_scheme *scheme) {
    if (scheme && module->kind == QN_CACHE) q->cache = *scheme;
    if (module->kind == QN_CACHE) return true;
    if (!scheme) return module->kind != QN_LINEAR || qn_strings_add(&q->ignore, module->name);
    qn_config_group *group = group_for(q, scheme);
    return group && qn_strings_add(&group->targets, target_of(module));
}

/* To vLLM the head is no Linear, so it and the embedding keep their own targets. */
static bool target_the_class(qn_config_group *group, const qn_plan *plan) {
    const qn_module *ends[] = {plan->model->embedding, plan->model->head};
    qn_strings_free(&group->targets);
    bool added = qn_strings_add(&group->targets, "Linear");
    for (size_t i = 0; i < QN_COUNT(ends); i++)
        if (plan->schemes[ends[i]->index]) added = added && qn_strings_add(&group->targets, target_of(ends[i]));
    return added;
}

/* vLLM respells plain names by each model's own rules, but not patterns. Of experts it looks up only the first. */
static bool add_plain_name(qn_strings *out, const qn_module *module) {
    size_t prefix = qn_experts_prefix(module->name);
    return (prefix && !qn_starts_with(module->name + prefix, "0.")) || qn_strings_add(out, module->name);
}

typedef bool chooser(const qn_plan *plan, const qn_module *module, const qn_scheme *scheme);

static bool has_scheme(const qn_plan *plan, const qn_module *module, const qn_scheme *scheme) {
    return qn_scheme_equal(plan->schemes[module->index], scheme) && (scheme || module->kind == QN_LINEAR);
}

static bool is_no_linear(const qn_plan *plan, const qn_module *module, const qn_scheme *scheme) {
    return has_scheme(plan, module, scheme) && (module->kind == QN_EMBEDDING || module == plan->model->head);
}

static qn_status add_entries(qn_strings *out, const qn_plan *plan, chooser *choose, const qn_scheme *scheme,
                             qn_error *err) {
    const qn_model *model = plan->model;
    bool *chosen = qn_calloc(model->module_count, sizeof *chosen);
    if (!chosen) return qn_fail_memory(err);
    for (size_t i = 0; i < model->module_count; i++) chosen[i] = choose(plan, &model->modules[i], scheme);
    qn_status rc = qn_assumed_patterns(out, model, chosen, err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (chosen[i] && !add_plain_name(out, &model->modules[i])) rc = qn_fail_memory(err);
    free(chosen);
    return rc;
}

/* Loaders rearrange some towers, and may build Linears there that no file has. */
static bool ignore_annexes(qn_strings *ignore, const qn_plan *plan) {
    const qn_model *model = plan->model;
    for (size_t i = 0; i < model->module_count; i++)
        if (plan->schemes[i] && model->modules[i].duty >= QN_DUTY_DRAFT) return true;
    return !model->variant->annexes || qn_strings_add(ignore, qn_annexes_pattern(model->variant).text);
}

/* transformers takes the first group that mentions experts for theirs, and shared experts are mentioned too. */
static bool add_groups(qn_quantization *out, const qn_plan *plan) {
    const qn_model *model = plan->model;
    for (size_t i = 0; i < model->module_count; i++)
        if (plan->schemes[i] && model->modules[i].duty == QN_DUTY_EXPERT && !group_for(out, plan->schemes[i]))
            return false;
    for (size_t i = 0; i < model->module_count; i++) {
        if (plan->schemes[i] && model->modules[i].kind == QN_CACHE)
            out->cache = *plan->schemes[i];
        else if (plan->schemes[i] && !group_for(out, plan->schemes[i]))
            return false;
    }
    return true;
}

/* Without a family the class would also take Linears that quern has not seen. */
static qn_status describe_respelt(qn_quantization *out, const qn_plan *plan, qn_error *err) {
    if (!add_groups(out, plan) || (plan->model->family && !ignore_annexes(&out->ignore, plan)))
        return qn_fail_memory(err);
    bool by_class = plan->model->family && out->group_count == 1;
    if (by_class && !qn_strings_add(&out->groups->targets, "Linear")) return qn_fail_memory(err);
    qn_status rc = add_entries(&out->ignore, plan, has_scheme, NULL, err);
    for (size_t i = 0; !rc && i < out->group_count; i++)
        rc = add_entries(&out->groups[i].targets, plan, by_class ? is_no_linear : has_scheme, &out->groups[i].scheme,
                         err);
    return rc;
}

/* The two engines rank patterns differently, so a recipe's own are never passed on. One scheme targets the class,
 * several list their modules, and every other Linear is ignored by name. */
static qn_status describe_plan(qn_quantization *out, const qn_plan *plan, qn_error *err) {
    if (plan->model->wrappers) return describe_respelt(out, plan, err);
    for (size_t i = 0; i < plan->model->module_count; i++)
        if (!describe_module(out, &plan->model->modules[i], plan->schemes[i])) return qn_fail_memory(err);
    return out->group_count != 1 || target_the_class(out->groups, plan) ? QUERN_OK : qn_fail_memory(err);
}

static qn_status add_targets(qn_targets *targets, const qn_strings *texts, const char *place, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < texts->count; i++) rc = qn_targets_add(targets, texts->items[i], place, err);
    return rc;
}

static size_t count_patterns(const qn_strings *texts) {
    size_t count = 0;
    for (size_t i = 0; i < texts->count; i++) count += qn_starts_with(texts->items[i], "re:");
    return count;
}

static qn_status make_recipe(qn_description *d, const char *place, qn_error *err) {
    const qn_quantization *q = &d->quantization;
    size_t patterns = count_patterns(&q->ignore);
    for (size_t i = 0; i < q->group_count; i++) patterns += count_patterns(&q->groups[i].targets);
    if (patterns > MAX_PATTERNS)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: the quantized modules take more than the limit of %d patterns; treat more of them alike",
                       place, MAX_PATTERNS);
    qn_recipe *recipe = d->recipe = qn_calloc(1, sizeof *recipe);
    if (!recipe || !(recipe->place = qn_strdup(place)) ||
        !(recipe->groups = qn_calloc(q->group_count, sizeof *recipe->groups)))
        return qn_fail_memory(err);
    recipe->group_count = q->group_count;
    qn_status rc = add_targets(&recipe->ignore, &q->ignore, place, err);
    for (size_t i = 0; !rc && i < q->group_count; i++) {
        recipe->groups[i].scheme = q->groups[i].scheme;
        rc = add_targets(&recipe->groups[i].targets, &q->groups[i].targets, place, err);
    }
    if (!rc) qn_recipe_limit_work(recipe);
    return rc;
}

static qn_status match_modules(qn_description *out, const qn_model *model, qn_error *err) {
    qn_status rc = make_recipe(out, model->config.path.text, err);
    if (!rc && !(out->schemes = qn_calloc(model->module_count, sizeof *out->schemes))) rc = qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        const qn_group *group = NULL;
        rc = qn_recipe_group_of(out->recipe, qn_module_id_of(&model->modules[i]), &group, err);
        if (group) out->schemes[i] = &group->scheme;
        if (model->modules[i].kind == QN_CACHE && out->quantization.cache.inputs.bits)
            out->schemes[i] = &out->quantization.cache;
    }
    return rc;
}

static qn_status read_manifest(qn_description *out, const qn_model *model, qn_error *err) {
    qn_path path;
    qn_text text = {0};
    qn_monitor quiet = {0}; /* a key that quern has no use for does a bundle no harm */
    qn_status rc = qn_path_format(&path, err, "%s/" QN_MANIFEST_FILE, qn_source_folder(model->source));
    if (!rc) rc = qn_read_whole(&text, path.text, QN_MANIFEST_MAX_BYTES, err);
    if (!rc)
        rc = qn_recipe_from_manifest(&out->recipe, (qn_span){text.data ? text.data : "", text.length}, path.text,
                                     &quiet, err);
    qn_monitor_free(&quiet);
    qn_text_free(&text);
    return rc;
}

static qn_status match_manifest(qn_description *out, const qn_model *model, qn_error *err) {
    out->schemes = qn_calloc(model->module_count, sizeof *out->schemes);
    out->entries = qn_calloc(model->module_count, sizeof *out->entries);
    qn_status rc = out->schemes && out->entries ? read_manifest(out, model, err) : qn_fail_memory(err);
    if (!rc) rc = qn_bundle_match(out->entries, &out->idle, model, out->recipe, err);
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (out->entries[i]) out->schemes[i] = &out->recipe->groups->scheme;
    return rc;
}

qn_status qn_description_read(qn_description *out, const qn_model *model, qn_error *err) {
    qn_status rc = qn_quantization_read(&out->quantization, &model->config, err);
    if (rc) return rc;
    return out->quantization.bundle ? match_manifest(out, model, err) : match_modules(out, model, err);
}

qn_status qn_description_of_plan(qn_description *out, const qn_plan *plan, qn_error *err) {
    if ((out->quantization.bundle = plan->recipe->bundle != NULL)) return QUERN_OK;
    qn_status rc = describe_plan(&out->quantization, plan, err);
    if (!rc) rc = match_modules(out, plan->model, err);
    for (size_t i = 0; !rc && i < plan->model->module_count; i++)
        if (!qn_scheme_equal(out->schemes[i], plan->schemes[i]))
            rc = qn_fail(err, QUERN_EUNSUPPORTED,
                         "%s: quern finds no names that tell %s from its like in config.json; treat such modules alike "
                         "in the recipe",
                         plan->recipe->place, plan->model->modules[i].name);
    return rc;
}

void qn_description_free(qn_description *description) {
    qn_quantization_free(&description->quantization);
    qn_recipe_free(description->recipe);
    free(description->schemes);
    free(description->entries);
    qn_strings_free(&description->idle);
    *description = (qn_description){0};
}
