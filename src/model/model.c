/* From a family's description and config.json to a list of modules. */
#include "model/model.h"

#include <string.h>

#include "model/assumed.h"

static const char *class_of(const qn_family *family, qn_module_kind kind) {
    const char *const names[] = {
        [QN_EMBEDDING] = "Embedding", [QN_NORM] = family->norm_class, [QN_LINEAR] = "Linear", [QN_CACHE] = ""};
    return names[kind];
}

/* Takes over `name`. NULL if that is NULL. */
static qn_module *add_module(qn_model *model, char *name, const qn_slot *slot) {
    if (!name) return NULL;
    const qn_dims *dims = &model->dims;
    qn_module *module = &model->modules[model->module_count];
    *module = (qn_module){.name = name,
                          .class_name = class_of(model->family, slot->kind),
                          .kind = slot->kind,
                          .index = model->module_count++,
                          .rows = qn_dims_size(dims, slot->rows),
                          .cols = slot->kind == QN_NORM ? 1 : qn_dims_size(dims, slot->cols),
                          .has_bias = slot->bias_if & dims->traits,
                          .fused_as = slot->fused_as,
                          .leader = slot->kind == QN_LINEAR || slot->kind == QN_CACHE ? module : NULL,
                          .fold = slot->fold};
    return module;
}

/* Links a module to those before it in its layer. */
static void link_module(qn_module *module, qn_module *const *slots, const qn_slot *slot) {
    qn_module *producer = slots[slot->fed_by], *last_fused = NULL;
    bool first_consumer = true;
    module->producer = producer;
    for (int i = 1; i < module->slot; i++) {
        qn_module *other = slots[i];
        if (!other || other->kind != QN_LINEAR || module->kind != QN_LINEAR) continue;
        if (producer && other->producer == producer && first_consumer) module->leader = other;
        first_consumer &= other->producer != producer;
        if (slot->fused_as && other->fused_as && !strcmp(slot->fused_as, other->fused_as)) last_fused = other;
    }
    if (producer && module->kind == QN_LINEAR)
        producer->smoothable = (first_consumer || producer->smoothable) && slot->fold != QN_FOLD_NONE;
    if (!slot->fused_as) return;
    module->next_fused = last_fused ? last_fused->next_fused : module;
    if (!last_fused) return;
    last_fused->next_fused = module;
    module->fused_position = last_fused->fused_position + 1;
}

static bool add_layer(qn_model *model, qn_layer *layer) {
    const qn_family *family = model->family;
    qn_module *slots[QN_MAX_SLOTS] = {0};
    for (int i = 1; (size_t)i < family->slot_count; i++) {
        const qn_slot *slot = &family->slots[i];
        if (slot->only_if & ~model->dims.traits) continue;
        qn_module *module =
            add_module(model, qn_format("%s.%zu.%s", family->layer_prefix, layer->index, slot->name), slot);
        if (!module) return false;
        layer->slots[i] = slots[i] = module;
        module->layer = layer;
        module->slot = i;
        link_module(module, slots, slot);
    }
    return true;
}

static bool add_modules(qn_model *model) {
    static const qn_slot embedding = {.kind = QN_EMBEDDING, .rows = QN_DIM_VOCAB, .cols = QN_DIM_HIDDEN};
    static const qn_slot final_norm = {.kind = QN_NORM, .rows = QN_DIM_HIDDEN};
    static const qn_slot head = {.kind = QN_LINEAR, .rows = QN_DIM_VOCAB, .cols = QN_DIM_HIDDEN};
    const qn_family *family = model->family;
    if (!(model->modules = qn_calloc(model->dims.layers * family->slot_count + 3, sizeof *model->modules)) ||
        !(model->embedding = add_module(model, qn_strdup(family->embedding), &embedding)))
        return false;
    for (size_t i = 0; i < model->dims.layers; i++)
        if (!add_layer(model, &model->layers[i])) return false;
    if (!(model->final_norm = add_module(model, qn_strdup(family->final_norm), &final_norm))) return false;
    qn_module *last = add_module(model, qn_strdup(family->head), &head);
    if (!last) return false;
    last->producer = model->final_norm;
    last->slot = 1;
    model->head = model->ends.slots[last->slot] = last;
    return true;
}

static qn_status describe(qn_model *model, qn_monitor *monitor, qn_error *err) {
    const qn_config *config = &model->config;
    qn_status rc = qn_family_find(&model->family, config, err);
    if (rc) return rc;
    qn_settings settings = {config->path.text, config->json, err, QUERN_OK};
    qn_dims_read(&model->dims, model->family, &settings);
    if (settings.status) return settings.status;
    if (!(model->layers = qn_calloc(model->dims.layers, sizeof *model->layers))) return qn_fail_memory(err);
    for (size_t i = 0; i < model->dims.layers; i++) {
        model->layers[i].index = i;
        if (model->family->read_window) model->layers[i].window = model->family->read_window(&settings, i);
    }
    if ((rc = settings.status) || (rc = qn_rope_read(&model->rope, config, &model->dims, err))) return rc;
    if (!add_modules(model)) return qn_fail_memory(err);
    if (!qn_json_get(config->json, "auto_map")) return QUERN_OK;
    return qn_warn(monitor, err,
                   "%s: 'auto_map' names the model's own code, which is never run; it is taken for a plain %s",
                   config->path.text, model->family->class_name);
}

/* A config.json that is sound, but beyond the families, leaves the tensors to go by. */
static qn_status describe_or_assume(qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = describe(model, monitor, err);
    if (rc != QUERN_EUNSUPPORTED) return rc;
    free(model->layers);
    model->layers = NULL;
    model->family = NULL;
    model->dims = (qn_dims){0};
    return (model->why_unknown = qn_strdup(err->message)) ? qn_model_assume(model, monitor, err) : qn_fail_memory(err);
}

qn_status qn_model_open_for(qn_model **out, const char *name, qn_source_need need, qn_monitor *monitor, qn_error *err) {
    qn_model *model = qn_calloc(1, sizeof *model);
    if (!model) return qn_fail_memory(err);
    qn_status rc = qn_source_open_for(&model->source, name, need, monitor, err);
    if (rc || (rc = qn_config_read(&model->config, qn_source_folder(model->source), err)) ||
        (rc = describe_or_assume(model, monitor, err))) {
        qn_model_close(model);
        return rc;
    }
    *out = model;
    return QUERN_OK;
}

qn_status qn_model_open(qn_model **out, const char *name, qn_monitor *monitor, qn_error *err) {
    return qn_model_open_for(out, name, QN_NEED_SIDE_FILES, monitor, err);
}

void qn_model_close(qn_model *model) {
    if (!model) return;
    for (size_t i = 0; i < model->module_count; i++) {
        free(model->modules[i].name);
        qn_strings_free(&model->modules[i].aliases);
    }
    free(model->why_unknown);
    free(model->wrappers);
    free(model->modules);
    free(model->layers);
    free(model->extras);
    qn_store_close(model->store);
    qn_rope_free(&model->rope);
    qn_config_free(&model->config);
    qn_source_close(model->source);
    free(model);
}
