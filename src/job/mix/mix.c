/* From the options to a mix's schemes, and from its sets' costs to a choice and a recipe. */
#include "job/mix/mix.h"

#include <math.h>

#include "job/assumed.h"
#include "job/default_mappings.h"
#include "job/serving/serving.h"
#include "method/knapsack.h"
#include "recipe/presets.h"

static qn_status check_call(const quern_options *o, qn_error *err) {
    if (!(o->bits >= 0) || isinf(o->bits))
        return qn_fail(err, QUERN_EUSAGE, "--bits: %g is no width; give a positive number, such as 6.5", o->bits);
    if (o->bits > 0 && o->recipe)
        return qn_fail(err, QUERN_EUSAGE, "--bits: a recipe fixes the widths; give two or more --scheme in its place");
    if (o->bits > 0 && o->scheme_count < 2)
        return qn_fail(err, QUERN_EUSAGE,
                       "--bits: a mix needs two or more schemes; give them as in --scheme NVFP4 --scheme FP8_DYNAMIC");
    if (o->bits == 0 && o->scheme_count > 1 && !o->recipe)
        return qn_fail(err, QUERN_EUSAGE,
                       "--scheme: several are mixed to a mean width; give that with --bits, or keep one scheme");
    if (o->bits > 0 && o->scheme_count > QN_MAX_MIXED)
        return qn_fail(err, QUERN_EUSAGE, "--scheme: %zu are too many to mix; give at most %d", o->scheme_count,
                       QN_MAX_MIXED);
    return QUERN_OK;
}

static bool takes_group_size(const qn_quant_args *weights) {
    return weights->type == QN_TYPE_INT && weights->group_size;
}

/* As the plan will have it: vLLM reads narrow integers only packed. */
static qn_status choose_format(qn_mix_scheme *s, quern_engine engine, qn_error *err) {
    s->written = s->preset->groups->scheme;
    if (s->written.storage == QN_STORAGE_INT && qn_serving_check_scheme(&s->written, engine, err))
        s->written.storage = QN_STORAGE_PACKED;
    qn_status rc = qn_serving_check_scheme(&s->written, engine, err);
    return rc ? qn_fail(err, rc, "%s: %s", s->preset->place, err->message) : QUERN_OK;
}

static qn_status add_scheme(qn_mix *mix, const char *name, const quern_options *o, qn_error *err) {
    const qn_preset *preset;
    qn_status rc = qn_preset_find(&preset, name, QUERN_EUSAGE, err);
    if (rc) return qn_fail(err, rc, "--scheme: %s", err->message);
    if (qn_preset_is_bundle(preset))
        return qn_fail(err, QUERN_EUSAGE, "--scheme: %s makes a bundle, which holds one scheme; mix W8A8 in its place",
                       preset->name);
    qn_mix_scheme s = {.name = preset->name, .bits = (size_t)preset->weights.bits};
    if ((rc = qn_recipe_from_preset(&s.preset, name, takes_group_size(&preset->weights) ? o->group_size : 0, err)))
        return rc;
    rc = choose_format(&s, o->engine, err);
    for (size_t k = 0; !rc && k < mix->scheme_count; k++)
        if (qn_scheme_equal(&mix->schemes[k].written, &s.written))
            rc = qn_fail(err, QUERN_EUSAGE, "--scheme: %s repeats %s; give each scheme once", s.name,
                         mix->schemes[k].name);
    size_t at = mix->scheme_count++;
    for (; at && mix->schemes[at - 1].bits > s.bits; at--) mix->schemes[at] = mix->schemes[at - 1];
    mix->schemes[at] = s;
    return rc;
}

static qn_status check_schemes(const qn_mix *mix, size_t group_size, qn_error *err) {
    if (mix->schemes->bits == mix->schemes[mix->scheme_count - 1].bits)
        return qn_fail(err, QUERN_EUSAGE,
                       "--scheme: these all have %zu bits, so --bits has nothing to trade; keep one, or add one of "
                       "another width",
                       mix->schemes->bits);
    bool taken = !group_size;
    for (size_t k = 0; k < mix->scheme_count; k++) taken |= mix->schemes[k].written.weights.group_size == group_size;
    if (taken) return QUERN_OK;
    return qn_fail(err, QUERN_EUSAGE, "--group-size: none of these schemes has groups of a free size; leave it out");
}

qn_status qn_mix_begin(qn_mix *mix, const quern_options *options, qn_error *err) {
    qn_status rc = check_call(options, err);
    if (rc || options->bits == 0) return rc;
    mix->budget = options->bits;
    mix->experts_alike = options->engine == QUERN_ENGINE_TRANSFORMERS;
    for (size_t i = 0; !rc && i < options->scheme_count; i++) rc = add_scheme(mix, options->schemes[i], options, err);
    return rc ? rc : check_schemes(mix, options->group_size, err);
}

/* Until it is measured, each further bit is taken to quarter a weight's harm. */
static double cost_of(const qn_mix *mix, const qn_mix_set *set, size_t k) {
    if (!set->offered[k]) return INFINITY;
    return mix->measured_tokens ? set->kl[k] : ldexp((double)set->weights, -2 * (int)mix->schemes[k].bits);
}

/* An item of the knapsack is a set, or all sets of experts. */
static size_t list_items(qn_option *options, size_t *item_of, const qn_mix *mix) {
    size_t items = 0, experts = SIZE_MAX;
    for (size_t i = 0; i < mix->set_count; i++) {
        const qn_mix_set *set = &mix->sets[i];
        bool tied = mix->experts_alike && set->first->duty == QN_DUTY_EXPERT;
        item_of[i] = tied && experts != SIZE_MAX ? experts : items++;
        if (tied) experts = item_of[i];
        for (size_t k = 0; k < mix->scheme_count; k++) {
            qn_option *option = &options[item_of[i] * mix->scheme_count + k];
            option->size = qn_add(option->size, qn_mul(set->weights, mix->schemes[k].bits));
            option->cost += cost_of(mix, set, k);
        }
    }
    return items;
}

/* The most bits whose mean, in the arithmetic that reports it, is within the budget. */
static size_t capacity_of(const qn_mix *mix) {
    size_t bits = (size_t)(mix->budget * (double)mix->weights) + 1;
    while ((double)bits / (double)mix->weights > mix->budget) bits--;
    return bits;
}

qn_status qn_mix_choose(qn_mix *mix, qn_error *err) {
    qn_option *options = qn_calloc(mix->set_count * mix->scheme_count, sizeof *options);
    size_t *item_of = qn_calloc(mix->set_count, sizeof *item_of), *picks = qn_calloc(mix->set_count, sizeof *picks);
    qn_status rc = options && item_of && picks ? QUERN_OK : qn_fail_memory(err);
    if (!rc)
        rc = qn_knapsack(picks, options, list_items(options, item_of, mix), mix->scheme_count, capacity_of(mix), err);
    size_t bits = 0;
    mix->expected_kl = 0;
    for (size_t i = 0; !rc && i < mix->set_count; i++) {
        qn_mix_set *set = &mix->sets[i];
        set->chosen = picks[item_of[i]];
        bits += set->weights * mix->schemes[set->chosen].bits;
        mix->expected_kl += set->kl[set->chosen];
    }
    mix->bits = (double)bits / (double)mix->weights;
    free(options);
    free(item_of);
    free(picks);
    return rc;
}

/* Names where all loaders spell them alike, and else patterns. */
static qn_status list_targets(qn_strings *out, const qn_mix *mix, size_t k, qn_error *err) {
    const qn_model *model = mix->model;
    bool *chosen = qn_calloc(model->module_count, sizeof *chosen);
    if (!chosen) return qn_fail_memory(err);
    for (size_t i = 0; i < model->module_count; i++) chosen[i] = mix->set_of[i] && mix->set_of[i]->chosen == k;
    qn_status rc = model->wrappers ? qn_assumed_patterns(out, model, chosen, err) : QUERN_OK;
    for (size_t i = 0; !rc && !model->wrappers && i < model->module_count; i++)
        if (chosen[i] && !qn_strings_add(out, model->modules[i].name)) rc = qn_fail_memory(err);
    free(chosen);
    return rc;
}

/* A preset's modifiers own nothing. */
static qn_status copy_method(qn_recipe *recipe, const qn_recipe *preset, qn_error *err) {
    if (preset->awq) {
        if (!(recipe->awq = qn_calloc(1, sizeof *recipe->awq))) return qn_fail_memory(err);
        *recipe->awq = *preset->awq;
    } else if (preset->smoothquant) {
        if (!(recipe->smoothquant = qn_calloc(1, sizeof *recipe->smoothquant))) return qn_fail_memory(err);
        *recipe->smoothquant = *preset->smoothquant;
    }
    return QUERN_OK;
}

/* The narrowest scheme that has a method brings it, for all. */
static qn_status add_group(qn_recipe *recipe, const qn_recipe *preset, const qn_strings *targets, qn_error *err) {
    qn_group *group = &recipe->groups[recipe->group_count++];
    *group = *preset->groups;
    group->targets = (qn_targets){0};
    if (!(group->place = qn_strdup(preset->place))) return qn_fail_memory(err);
    qn_status rc = recipe->awq || recipe->smoothquant ? QUERN_OK : copy_method(recipe, preset, err);
    for (size_t i = 0; !rc && i < targets->count; i++)
        rc = qn_targets_add(&group->targets, targets->items[i], group->place, err);
    return rc;
}

qn_status qn_mix_recipe(qn_recipe **out, const qn_mix *mix, qn_error *err) {
    qn_recipe *recipe = *out = qn_calloc(1, sizeof *recipe);
    if (!recipe || !(recipe->place = qn_strdup("--bits")) ||
        !(recipe->groups = qn_calloc(mix->scheme_count, sizeof *recipe->groups)))
        return qn_fail_memory(err);
    qn_status rc = qn_targets_add(&recipe->ignore, "lm_head", recipe->place, err);
    for (size_t k = 0; !rc && k < mix->scheme_count; k++) {
        qn_strings targets = {0};
        if (!(rc = list_targets(&targets, mix, k, err)) && targets.count)
            rc = add_group(recipe, mix->schemes[k].preset, &targets, err);
        qn_strings_free(&targets);
    }
    return rc || !recipe->awq ? rc : qn_spell_default_mappings(recipe->awq, mix->model, recipe->place, err);
}

void qn_mix_free(qn_mix *mix) {
    for (size_t k = 0; k < mix->scheme_count; k++) qn_recipe_free(mix->schemes[k].preset);
    for (size_t i = 0; i < mix->set_count; i++) free(mix->sets[i].name);
    free(mix->sets);
    free(mix->set_of);
    *mix = (qn_mix){0};
}
