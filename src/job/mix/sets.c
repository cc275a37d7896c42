/* A mix's sets, the schemes that each can take, and the budgets that follow. */
#include <math.h>
#include <string.h>

#include "job/mix/mix.h"
#include "job/serving/serving.h"
#include "model/assumed.h"

/* What a preset quantizes. */
static bool is_mixed(const qn_module *module) {
    return module->kind == QN_LINEAR && !qn_slots[module->slot].delicate &&
           (module->duty == QN_DUTY_DECODER || module->duty == QN_DUTY_EXPERT);
}

/* The members of a set follow each other. */
static bool joins(const qn_module *module, const qn_mix_set *set) {
    if (module->duty != QN_DUTY_EXPERT) return module->fused_position > 0;
    return set->first->duty == QN_DUTY_EXPERT && set->first->layer == module->layer;
}

static char *name_of(const qn_module *first) {
    const char *name = first->name;
    if (first->duty == QN_DUTY_EXPERT) return qn_strndup(name, qn_experts_prefix(name) - 1);
    if (!first->next_fused) return qn_strdup(name);
    return qn_format("%.*s.%s", (int)(strrchr(name, '.') - name), name, first->fused_as);
}

static qn_status find_sets(qn_mix *mix, qn_error *err) {
    const qn_model *model = mix->model;
    mix->sets = qn_calloc((model->dims.layers + 1) * QN_SLOTS, sizeof *mix->sets);
    mix->set_of = qn_calloc(model->module_count, sizeof *mix->set_of);
    if (!mix->sets || !mix->set_of) return qn_fail_memory(err);
    qn_mix_set *set = NULL;
    for (const qn_module *module = model->modules; module < model->modules + model->described_count; module++) {
        if (!is_mixed(module)) continue;
        if (!set || !joins(module, set)) {
            set = &mix->sets[mix->set_count++];
            set->first = module;
            for (size_t k = 0; k < mix->scheme_count; k++) set->offered[k] = true;
            if (!(set->name = name_of(module))) return qn_fail_memory(err);
        }
        mix->set_of[module->index] = set;
        set->weights = qn_add(set->weights, qn_mul(module->rows, module->cols));
        mix->weights = qn_add(mix->weights, qn_mul(module->rows, module->cols));
    }
    return QUERN_OK;
}

static qn_status check_groups(const qn_module *module, const qn_quant_args *args, qn_error *why) {
    if (!args->group_size || module->cols % args->group_size == 0) return QUERN_OK;
    return qn_fail(why, QUERN_EINPUT, "groups of %zu do not divide the %zu inputs of %s; %s", args->group_size,
                   module->cols, module->name,
                   args->type == QN_TYPE_INT ? "try a smaller --group-size" : "try another scheme");
}

/* `everywhere` gives the scheme to all modules of the mix. */
static qn_status check_module(const qn_module *module, const qn_scheme *const *everywhere, quern_engine engine,
                              qn_error *why) {
    const qn_scheme *scheme = everywhere[module->index];
    qn_status rc = check_groups(module, &scheme->weights, why);
    if (!rc) rc = check_groups(module, &scheme->inputs, why);
    return rc ? rc : qn_serving_check_module(module, everywhere, engine, why);
}

/* Leaves the first reason in `why`, if the scheme is kept from any set. */
static void withhold(qn_mix *mix, size_t k, const qn_scheme **everywhere, quern_engine engine, qn_error *why) {
    const qn_model *model = mix->model;
    qn_error later;
    for (size_t i = 0; i < model->module_count; i++) everywhere[i] = mix->set_of[i] ? &mix->schemes[k].written : NULL;
    bool not_for_experts = mix->experts_alike && qn_serving_check_transformers(model, everywhere, why);
    for (size_t i = 0; i < model->module_count; i++) {
        if (!mix->set_of[i] || !check_module(&model->modules[i], everywhere, engine, why->status ? &later : why))
            continue;
        mix->set_of[i]->offered[k] = false;
        not_for_experts |= mix->experts_alike && model->modules[i].duty == QN_DUTY_EXPERT;
    }
    for (size_t i = 0; not_for_experts && i < mix->set_count; i++)
        if (mix->sets[i].first->duty == QN_DUTY_EXPERT) mix->sets[i].offered[k] = false;
}

static qn_status offer(qn_mix *mix, size_t k, qn_job *job, qn_error *err) {
    const qn_scheme **everywhere = qn_calloc(mix->model->module_count, sizeof *everywhere);
    if (!everywhere) return qn_fail_memory(err);
    qn_error why = {0};
    withhold(mix, k, everywhere, job->options.engine, &why);
    free(everywhere);
    size_t kept = 0;
    for (size_t i = 0; i < mix->set_count; i++) kept += !mix->sets[i].offered[k];
    const char *place = mix->schemes[k].preset->place;
    if (kept == mix->set_count) return qn_fail(err, QUERN_EINPUT, "%s: no Linear can take it: %s", place, why.message);
    if (!kept) return QUERN_OK;
    return qn_warn(&job->monitor, err, "%s: it is not offered to %zu of the %zu sets of Linears: %s", place, kept,
                   mix->set_count, why.message);
}

/* SIZE_MAX if none is offered. */
static size_t widest_of(const qn_mix *mix, const qn_mix_set *set) {
    size_t k = mix->scheme_count - 1;
    while (k != SIZE_MAX && !set->offered[k]) k--;
    return k;
}

static qn_status settle_set(const qn_mix *mix, qn_mix_set *set, qn_error *err) {
    size_t widest = widest_of(mix, set);
    if (widest == SIZE_MAX)
        return qn_fail(err, QUERN_EINPUT,
                       "--scheme: %s can take none of these; add one that fits every Linear, such as FP8_DYNAMIC",
                       set->name);
    /* Nothing outside the layers is measured, and what is there feeds them all. */
    if (!set->first->layer) memset(set->offered, 0, widest * sizeof *set->offered);
    return QUERN_OK;
}

static qn_status check_budget(const qn_mix *mix, qn_error *err) {
    size_t least = 0, most = 0;
    for (const qn_mix_set *set = mix->sets; set < mix->sets + mix->set_count; set++) {
        least = qn_add(least, qn_mul(set->weights, mix->schemes[qn_mix_narrowest(set)].bits));
        most = qn_add(most, qn_mul(set->weights, mix->schemes[widest_of(mix, set)].bits));
    }
    /* The range is shown in thousandths, and both ends as shown are taken. */
    double low = (double)least / (double)mix->weights, high = ceil((double)most / (double)mix->weights * 1000) / 1000;
    if (mix->budget >= low && mix->budget <= high) return QUERN_OK;
    return qn_fail(err, QUERN_EUSAGE, "--bits: %.10g is outside what these schemes allow in this model; give %g to %g",
                   mix->budget, ceil(low * 1000) / 1000, high);
}

qn_status qn_mix_survey(qn_mix *mix, const qn_model *model, qn_job *job, qn_error *err) {
    if (!model->family)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s. So it cannot run the model, which --bits needs; use one --scheme, or a recipe with a group "
                       "for each",
                       model->why_unknown);
    mix->model = model;
    qn_status rc = find_sets(mix, err);
    for (size_t k = 0; !rc && k < mix->scheme_count; k++) rc = offer(mix, k, job, err);
    for (size_t i = 0; !rc && i < mix->set_count; i++) rc = settle_set(mix, &mix->sets[i], err);
    return rc ? rc : check_budget(mix, err);
}
