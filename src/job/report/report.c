#include <string.h>

#include "base/plain_locale.h"
#include "checkpoint/files.h"
#include "job/contents.h"
#include "job/report/parts.h"

static bool add_own(qn_strings *list, char *text) {
    bool added = text && qn_strings_add(list, text);
    free(text);
    return added;
}

static bool add_names(qn_strings *list, const char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!add_own(list, qn_public_name(paths[i]))) return false;
    return true;
}

static bool name_inputs(qn_report *r) {
    const quern_options *o = r->options;
    const char *folder = qn_source_folder(r->model->source);
    r->hub_id = qn_source_hub_id(r->model->source);
    r->commit = qn_source_commit(r->model->source);
    return (r->source = r->hub_id ? qn_strdup(r->hub_id) : qn_public_model_name(folder)) &&
           (!o->recipe || (r->recipe = qn_public_name(o->recipe))) && add_names(&r->data, o->data, o->data_count) &&
           add_names(&r->eval_data, o->eval_data, qn_trial_file_count(o));
}

/* The contents list the modules that have a scheme in the model's order, without the caches. */
static bool match_schemes(qn_report *r) {
    if (!(r->scheme_of = qn_calloc(r->model->module_count, sizeof *r->scheme_of))) return false;
    const quern_module *const *listed = r->contents->quantized;
    for (size_t i = 0; i < r->model->module_count; i++) {
        if (!r->plan->schemes[i] || r->model->modules[i].kind == QN_CACHE) continue;
        while (r->contents->schemes[r->scheme_of[i]] != (*listed)->scheme) r->scheme_of[i]++;
        listed++;
    }
    return true;
}

static qn_status write_part(const char *folder, const char *name, void (*compose)(qn_text *, const qn_report *),
                            const qn_report *r, qn_error *err) {
    qn_text text = {0};
    compose(&text, r);
    qn_status rc = qn_write_text_in(folder, name, &text, err);
    qn_text_free(&text);
    return rc;
}

static qn_status take_new_warnings(qn_report *r, qn_error *err) {
    const qn_strings *warnings = &r->run.preparation->job.monitor.warnings;
    for (size_t i = r->warnings.count; i < warnings->count; i++)
        if (!add_own(&r->warnings, qn_public_message(r, warnings->items[i]))) return qn_fail_memory(err);
    return QUERN_OK;
}

static qn_status write_all(const char *folder, qn_report *r, qn_error *err) {
    qn_status rc = qn_contents_make(&r->contents, r->model, r->plan->schemes, r->run.bytes, err);
    if (!rc && !(name_inputs(r) && match_schemes(r))) rc = qn_fail_memory(err);
    if (!rc && !r->is_bundle) rc = qn_recipe_write(&r->recipe_text, r->plan->recipe, err);
    if (!rc) rc = take_new_warnings(r, err);
    if (!rc) rc = qn_report_card(folder, r, err); /* first, since it may warn */
    if (!rc) rc = take_new_warnings(r, err);
    if (!rc) rc = write_part(folder, QN_REPORT_FILE, qn_report_json, r, err);
    return rc ? rc : write_part(folder, QN_REPORT_PAGE, qn_report_page, r, err);
}

qn_status qn_report_write(const char *folder, const qn_run_record *run, qn_error *err) {
    const qn_preparation *p = run->preparation;
    qn_report r = {
        .run = *run, .options = &p->job.options, .plan = &p->plan, .model = p->model, .is_bundle = p->recipe->bundle};
    locale_t host = qn_plain_locale_enter();
    if (!host) return qn_fail_memory(err);
    qn_status rc = write_all(folder, &r, err);
    qn_plain_locale_leave(host);
    qn_contents_free(r.contents);
    free(r.scheme_of);
    free(r.source);
    free(r.recipe);
    qn_strings_free(&r.data);
    qn_strings_free(&r.eval_data);
    qn_strings_free(&r.warnings);
    qn_text_free(&r.recipe_text);
    return rc;
}
