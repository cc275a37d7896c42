#include "job/contents.h"

#include "job/brief.h"
#include "job/serving/serving.h"
#include "recipe/recipe.h"

typedef struct {
    quern_scheme_use view;
    const qn_scheme *scheme; /* NULL for the unquantized; read only while the contents are made */
    const char **names;      /* likewise, of its modules */
    size_t name_capacity;
} tally;

typedef struct {
    quern_contents view; /* first, so that the caller's pointer is one to the whole */
    tally **tallies;
    const quern_scheme_use **uses;
    quern_module *modules;
    const quern_module **quantized;
    qn_strings strings;
} result;

/* Takes over `text`, which may be NULL, and gives a printable string that lasts as long as the contents, or NULL. */
static const char *keep(result *c, char *text) {
    if (text) qn_make_printable(text);
    bool kept = text && qn_strings_add(&c->strings, text);
    free(text);
    return kept ? c->strings.items[c->strings.count - 1] : NULL;
}

static void describe_args(qn_text *text, const qn_quant_args *args) {
    static const char *const families[] = {[QN_SCALE_REAL] = "", [QN_SCALE_E4M3] = "nv", [QN_SCALE_E8M0] = "mx"};
    qn_text_printf(text, "%s%s%d", families[args->scale_type], args->type == QN_TYPE_INT ? "int" : "fp", args->bits);
    if (args->scale_type != QN_SCALE_REAL) return; /* the family fixes the rest */
    if (args->group_size)
        qn_text_printf(text, " g%zu", args->group_size);
    else if (args->block_rows)
        qn_text_printf(text, " %zux%zu", args->block_rows, args->block_cols);
    else
        qn_text_printf(text, " %s", qn_strategy_names[args->strategy]);
    if (!args->symmetric) qn_text_printf(text, " asym");
}

static char *name_of(const qn_scheme *scheme) {
    const char *preset = scheme ? qn_preset_name(scheme) : "unquantized";
    if (preset) return qn_strdup(preset);
    qn_text text = {0};
    describe_args(&text, scheme->weights.bits ? &scheme->weights : &scheme->inputs);
    if (scheme->weights.bits && scheme->inputs.bits) {
        qn_text_printf(&text, ", %s ", scheme->inputs.timing == QN_STATIC ? "static" : "dynamic");
        describe_args(&text, &scheme->inputs);
        qn_text_printf(&text, " inputs");
    }
    if (text.failed) qn_text_free(&text);
    return text.data;
}

static tally *tally_for(result *c, const qn_scheme *scheme) {
    for (size_t i = 0; i < c->view.scheme_count; i++)
        if (qn_scheme_equal(c->tallies[i]->scheme, scheme)) return c->tallies[i];
    tally *t = qn_calloc(1, sizeof *t);
    if (!t) return NULL;
    c->tallies[c->view.scheme_count] = t;
    c->uses[c->view.scheme_count++] = &t->view;
    t->scheme = scheme;
    t->view.format = scheme ? qn_storage_name(scheme->storage) : "dense";
    t->view.gpus = scheme ? qn_serving_gpus(scheme) : "all";
    return (t->view.name = keep(c, name_of(scheme))) ? t : NULL;
}

static size_t stored_bytes(const qn_module *module, const qn_scheme *scheme) {
    if (!scheme) return qn_mul(qn_mul(module->rows, module->cols), qn_dtype_size(module->dtype));
    qn_layout layout = qn_module_layout(module, scheme);
    size_t bytes = 0;
    for (qn_part part = 0; part < QN_PARTS; part++) bytes = qn_add(bytes, qn_layout_part(&layout, part).bytes);
    return bytes;
}

static bool add_module(result *c, const qn_module *module, const qn_scheme *scheme) {
    tally *t = tally_for(c, scheme);
    if (!t || !qn_reserve(&t->names, &t->name_capacity, t->view.module_count + 1, sizeof *t->names)) return false;
    t->names[t->view.module_count++] = module->name;
    t->view.weights = qn_add(t->view.weights, qn_mul(module->rows, module->cols));
    t->view.bytes = qn_add(t->view.bytes, stored_bytes(module, scheme));
    if (!scheme) return true;
    quern_module *entry = &c->modules[c->view.quantized_count];
    c->quantized[c->view.quantized_count++] = entry;
    *entry = (quern_module){keep(c, qn_strdup(module->name)), &t->view};
    return entry->name;
}

static bool fill(result *c, const qn_model *model, const qn_scheme *const *schemes) {
    const qn_module *end = model->modules + model->module_count;
    bool ok = true;
    for (const qn_module *module = model->modules; ok && module < end; module++) {
        const qn_scheme *scheme = schemes[module - model->modules];
        if (scheme && module->kind != QN_CACHE)
            ok = add_module(c, module, scheme);
        else if (scheme && !c->view.kv_cache)
            ok = (c->view.kv_cache = keep(c, name_of(scheme))) != NULL;
    }
    for (const qn_module *module = model->modules; ok && module < end; module++)
        if (!schemes[module - model->modules] && module->kind == QN_LINEAR) ok = add_module(c, module, NULL);
    for (size_t i = 0; ok && i < c->view.scheme_count; i++) {
        tally *t = c->tallies[i];
        ok = (t->view.modules = keep(c, qn_names_in_brief(t->names, t->view.module_count))) != NULL;
    }
    return ok;
}

qn_status qn_contents_make(quern_contents **out, const qn_model *model, const qn_scheme *const *schemes, size_t bytes,
                           qn_error *err) {
    result *c = qn_calloc(1, sizeof *c);
    if (!c) return qn_fail_memory(err);
    c->tallies = qn_calloc(model->module_count, sizeof *c->tallies);
    c->view.schemes = c->uses = qn_calloc(model->module_count, sizeof *c->uses);
    c->modules = qn_calloc(model->module_count, sizeof *c->modules);
    c->view.quantized = c->quantized = qn_calloc(model->module_count, sizeof *c->quantized);
    c->view.bytes = bytes;
    if (!c->tallies || !c->uses || !c->modules || !c->quantized || !fill(c, model, schemes)) {
        qn_contents_free(&c->view);
        return qn_fail_memory(err);
    }
    *out = &c->view;
    return QUERN_OK;
}

void qn_contents_free(quern_contents *contents) {
    result *c = (result *)contents;
    if (!c) return;
    for (size_t i = 0; c->tallies && i < c->view.scheme_count; i++) {
        free(c->tallies[i]->names);
        free(c->tallies[i]);
    }
    free(c->tallies);
    free(c->uses);
    free(c->modules);
    free(c->quantized);
    qn_strings_free(&c->strings);
    free(c);
}
