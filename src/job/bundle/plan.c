/* Which Linears a bundle converts, and with which alpha. */
#include "job/assumed.h"
#include "job/brief.h"
#include "job/bundle/bundle.h"
#include "job/serving/serving.h"

qn_status qn_bundle_check_options(const quern_options *o, const qn_recipe *recipe, qn_error *err) {
    if (!recipe->bundle && o->keep_towers && o->recipe)
        return qn_fail(err, QUERN_EUSAGE, "--keep-towers: %s says itself what stays; add the towers to its 'ignore'",
                       recipe->place);
    if (!recipe->bundle) return QUERN_OK;
    if (o->engine_named && o->engine == QUERN_ENGINE_VLLM)
        return qn_fail(err, QUERN_EUSAGE,
                       "--engine: %s makes a bundle, which vLLM cannot load; leave the option out, or for vLLM use "
                       "--scheme W8A8",
                       recipe->place);
    if (!o->strict) return QUERN_OK;
    return qn_fail(
        err, QUERN_EUSAGE,
        "--strict: %s makes a bundle, in which llm-compressor has no choices to keep to; leave the option out",
        recipe->place);
}

/* A static scale needs inputs. A router's choices are too coarse to bear noise, and mostly it is no Linear. */
static bool can_convert(const qn_module *module) { return module->leader && module->duty != QN_DUTY_ROUTER; }

/* What is worth a word, by name. */
typedef struct {
    qn_strings idle, spared;
    const qn_module *misfit;
    const qn_manifest_entry *misfit_entry;
    size_t misfits;
} doubts;

static bool differs(size_t stated, size_t real) { return stated && stated != real; }

static qn_status assign(qn_plan *plan, const qn_module *module, const qn_manifest_entry *entry, doubts *d,
                        qn_error *err) {
    if (!can_convert(module)) return qn_strings_add(&d->spared, module->name) ? QUERN_OK : qn_fail_memory(err);
    plan->groups[module->index] = plan->recipe->groups;
    plan->schemes[module->index] = plan->written;
    plan->alphas[module->index] = entry ? entry->alpha : plan->recipe->bundle->alpha;
    plan->quantized_count++;
    if (entry && (differs(entry->rows, module->rows) || differs(entry->cols, module->cols)) && !d->misfits++) {
        d->misfit = module;
        d->misfit_entry = entry;
    }
    return QUERN_OK;
}

static qn_status assign_all(qn_plan *plan, bool keep_towers, doubts *d, qn_error *err) {
    const qn_model *model = plan->model;
    const qn_manifest_entry **entries = qn_calloc(model->module_count, sizeof *entries);
    plan->alphas = qn_calloc(model->module_count, sizeof *plan->alphas);
    qn_status rc =
        entries && plan->alphas ? qn_bundle_match(entries, &d->idle, model, plan->recipe, err) : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < model->module_count; i++) {
        const qn_module *module = &model->modules[i];
        bool wanted = module->kind == QN_LINEAR && (entries[i] || !plan->recipe->bundle->count);
        if (wanted && !(keep_towers && module->duty == QN_DUTY_ASIDE)) rc = assign(plan, module, entries[i], d, err);
    }
    free(entries);
    return rc;
}

static qn_status warn_of_names(const qn_strings *names, const char *place, const char *what, qn_monitor *monitor,
                               qn_error *err) {
    if (!names->count) return QUERN_OK;
    char *brief = qn_names_in_brief((const char *const *)names->items, names->count);
    qn_status rc =
        brief ? qn_warn(monitor, err, "%s: %s (%zu): %s", place, what, names->count, brief) : qn_fail_memory(err);
    free(brief);
    return rc;
}

static qn_status warn(const qn_plan *plan, const doubts *d, qn_monitor *monitor, qn_error *err) {
    const char *place = plan->recipe->place;
    qn_status rc = warn_of_names(&d->idle, place, "some entries match no Linear of this model", monitor, err);
    if (!rc)
        rc =
            warn_of_names(&d->spared, place, "routers, and Linears that quern does not run, are skipped", monitor, err);
    if (!rc && d->misfits)
        rc = qn_warn(monitor, err,
                     "%s: the widths of %zu entries are not this model's: %s has %zu inputs and %zu outputs here; all "
                     "scales are measured afresh, but check that the manifest is meant for this model",
                     place, d->misfits, d->misfit_entry->name, d->misfit->cols, d->misfit->rows);
    if (rc) return rc;
    return qn_warn(monitor, err,
                   "%s: this makes a bundle, which is not compressed-tensors: vLLM and a plain from_pretrained refuse "
                   "it; load it with the Python package quern_bundle",
                   place);
}

static qn_status check_choice(const qn_plan *plan, qn_error *err) {
    const qn_model *model = plan->model;
    if (qn_serving_check_experts(model, plan->schemes, err))
        return qn_fail(err, err->status, "%s: %s", plan->recipe->place, err->message);
    if (plan->quantized_count) return QUERN_OK;
    const qn_module *example = model->layers->places[QN_MIX_NORM];
    while (example->kind != QN_LINEAR) example++;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: no entry of 'quant_meta' is a Linear to convert in this model; check them against names like "
                   "%s, or for all Linears use --scheme W8A8_SMOOTH",
                   plan->recipe->place, example->name);
}

qn_status qn_bundle_plan(qn_plan *plan, qn_job *job, qn_error *err) {
    plan->needs_data = true;
    if (!plan->model->family) return qn_assumed_check(plan, err);
    plan->calibrates_tower = plan->model->tower.layers && job->options.data_count;
    doubts d = {0};
    qn_status rc = assign_all(plan, job->options.keep_towers, &d, err);
    if (!rc) rc = check_choice(plan, err);
    if (!rc) rc = qn_plan_check_towers(plan, QUERN_ENGINE_TRANSFORMERS, &job->monitor, err);
    if (!rc) rc = warn(plan, &d, &job->monitor, err);
    qn_strings_free(&d.idle);
    qn_strings_free(&d.spared);
    return rc;
}
