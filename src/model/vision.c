#include "model/vision.h"

#include <stdio.h>
#include <string.h>

#include "model/assumed.h"

static const char KEY[] = "vision_config";

void qn_vision_read_activation(qn_dims *dims, qn_settings *config, const char *key) {
    static const struct {
        const char *name;
        qn_activation activation;
    } known[] = {{"silu", QN_SILU}, {"swish", QN_SILU},         {"quick_gelu", QN_QUICK_GELU},
                 {"gelu", QN_GELU}, {"gelu_new", QN_GELU_TANH}, {"gelu_pytorch_tanh", QN_GELU_TANH}};
    const char *name = qn_setting_string(config, key, NULL);
    for (size_t i = 0; name && i < QN_COUNT(known); i++) {
        if (strcmp(name, known[i].name) != 0) continue;
        dims->activation = known[i].activation;
        return;
    }
    if (name) qn_setting_refuse(config, QUERN_EUNSUPPORTED, key, "an activation that quern lacks");
}

static void check_dims(const qn_dims *dims, qn_settings *config, qn_settings *outer) {
    enum { MAX_SIDE = 256 };
    const qn_patches *patches = &dims->patches;
    if (dims->layers > QN_MAX_LAYERS || qn_max(patches->side, qn_max(patches->frames, patches->merge)) > MAX_SIDE)
        qn_setting_refuse(outer, QUERN_EUNSUPPORTED, KEY,
                          "but a tower may have 4096 layers, and its patches 256 pixels and frames, at most");
    else if (!dims->head_dim || dims->head_dim % 4)
        qn_setting_refuse(outer, QUERN_EUNSUPPORTED, KEY, "but the size of its heads must divide by 4");
    else
        qn_dims_check(dims, config);
}

/* Fills in all but the layers. */
static void read_tower(qn_tower *tower, qn_settings *config, qn_settings *outer) {
    const qn_tower_family *family = tower->family;
    qn_dims *dims = &tower->dims;
    *dims = family->defaults;
    if (!config->object || !json_object_is_type(config->object, json_type_object)) {
        qn_setting_refuse(outer, QUERN_EUNSUPPORTED, KEY, "so the model has no tower");
        return;
    }
    dims->patches.side = qn_setting_size(config, "patch_size", dims->patches.side);
    family->read(dims, config);
    qn_rope_find(&dims->rope, config);
    tower->sight = (qn_sight){family->sight, dims->patches.side, dims->patches.merge,
                              .token = qn_setting_count(outer, "image_token_id", family->token)};
    if (!config->status) check_dims(dims, config, outer);
}

qn_sight qn_vision_sight(const qn_config *config) {
    const qn_family *family;
    const qn_variant *variant;
    qn_error ignored;
    if (qn_family_find(&family, &variant, config, &ignored) || !variant->nested || !family->tower) return (qn_sight){0};
    qn_tower tower = {.family = family->tower};
    qn_settings outer = {config->path.text, config->json, &ignored, QUERN_OK}, own = outer;
    own.object = qn_json_get(config->json, KEY);
    read_tower(&tower, &own, &outer);
    return outer.status || own.status ? (qn_sight){0} : tower.sight;
}

static void make_layers(qn_tower *tower, qn_settings *config) {
    size_t depth = tower->dims.layers;
    if (!(tower->layers = qn_calloc(depth + 2, sizeof *tower->layers))) {
        config->status = qn_fail_memory(config->err);
        return;
    }
    tower->layer_count = depth + 2;
    qn_dims end = tower->dims;
    end.traits &= ~(unsigned)(QN_ATTENTION | QN_MLP | QN_CLIPPED);
    end.stage = tower->family->entry;
    tower->layers[0] = (qn_layer){.dims = end};
    end.stage = tower->family->exit;
    tower->layers[depth + 1] = (qn_layer){.index = depth, .dims = end};
    for (size_t i = 0; !config->status && i < depth; i++) {
        qn_layer *layer = &tower->layers[i + 1];
        *layer = (qn_layer){.index = i, .dims = tower->dims};
        if (tower->family->read_layer) tower->family->read_layer(&layer->dims, config, i);
        qn_rope_make(&layer->rope, &layer->dims.rope, config, layer->dims.head_dim, 1);
    }
}

qn_tensor_name qn_vision_name(const qn_tower *tower, const qn_layer *layer, qn_slot_id slot) {
    const qn_tower_family *family = tower->family;
    qn_tensor_name name;
    if (layer->dims.stage)
        snprintf(name.text, sizeof name.text, "%s%s", tower->prefix, family->names[slot]);
    else
        snprintf(name.text, sizeof name.text, "%s%s.%zu.%s", tower->prefix, family->stem, layer->index,
                 family->names[slot]);
    return name;
}

/* `coded` tensors may hold codes in place of real numbers. */
static qn_status require(const qn_store *store, const char *name, const char *suffix, qn_shape shape, bool coded,
                         qn_error *err) {
    const qn_tensor *tensor;
    qn_status rc = qn_store_require(&tensor, store, name, suffix, shape, err);
    if (rc || coded || qn_dtype_is_real(tensor->dtype)) return rc;
    return qn_fail(err, QUERN_EUNSUPPORTED, "%s: tensor %s is %s", store->folder, tensor->name,
                   qn_dtype_name(tensor->dtype));
}

static bool is_matrix(qn_slot_id slot) {
    return qn_slots[slot].kind == QN_LINEAR || qn_slots[slot].kind == QN_EMBEDDING;
}

static qn_status require_slot(const qn_model *model, const qn_layer *layer, qn_slot_id slot, qn_error *err) {
    const qn_store *store = model->store;
    qn_tensor_name name = qn_vision_name(&model->tower, layer, slot);
    qn_module module = qn_module_of_slot(layer, slot);
    module.name = name.text;
    qn_status rc = module.has_bias ? require(store, name.text, "bias", QN_VECTOR(module.rows), false, err) : QUERN_OK;
    for (qn_bound bound = 0; !rc && qn_module_is_clipped(&module) && bound < QN_BOUNDS; bound++)
        rc = require(store, qn_bound_name(&module, bound).text, "", (qn_shape){0}, false, err);
    if (rc || (is_matrix(slot) && qn_store_find(store, name.text, "weight_packed"))) return rc;
    return require(store, name.text, qn_module_suffix(&module), qn_module_shape(&module), is_matrix(slot), err);
}

static bool is_in_tower(const qn_model *model, const qn_module *assumed) {
    return qn_word_among(qn_word_at(qn_core_name(model, assumed->name)), model->tower.family->words);
}

/* A matrix that the description lacks would be part of another function. */
static qn_status require_tensors(qn_model *model, qn_error *err) {
    qn_tower *tower = &model->tower;
    size_t stored = 0, described = 0;
    tower->prefix = "model.";
    for (const qn_module *module = model->modules; module && module < model->modules + model->module_count; module++)
        if (is_in_tower(model, module) && !stored++ && !qn_starts_with(module->name, tower->prefix)) tower->prefix = "";
    for (const qn_layer *layer = tower->layers; layer < tower->layers + tower->layer_count; layer++)
        for (qn_slot_id slot = QN_MIX_NORM; slot < QN_EXPERT_GATE; slot++) {
            if (!qn_slot_is_used(slot, &layer->dims)) continue;
            qn_status rc = require_slot(model, layer, slot, err);
            if (rc) return rc;
            described += is_matrix(slot);
        }
    if (stored == described) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED, "%s: the tower has %zu matrices, and '%s' describes %zu",
                   model->store->folder, stored, KEY, described);
}

static void drop_assumed(qn_model *model) {
    size_t kept = 0;
    for (size_t i = 0; i < model->module_count; i++) {
        if (is_in_tower(model, &model->modules[i]))
            free(model->modules[i].name);
        else
            model->modules[kept++] = model->modules[i];
    }
    model->module_count = kept;
}

qn_status qn_vision_describe(qn_model *model, qn_error *err) {
    qn_tower *tower = &model->tower;
    if (!model->variant->nested || !(tower->family = model->family->tower)) return QUERN_OK;
    qn_settings outer = {model->config.path.text, model->config.json, err, QUERN_OK}, own = outer;
    own.object = qn_json_get(outer.object, KEY);
    read_tower(tower, &own, &outer);
    tower->dims.patches.token_width = model->dims.hidden;
    if (!outer.status && !own.status) make_layers(tower, &own);
    if (!outer.status && !own.status && !require_tensors(model, err)) {
        drop_assumed(model);
        return QUERN_OK;
    }
    qn_layers_free(tower->layers, tower->layer_count);
    *tower = (qn_tower){0};
    if (err->status == QUERN_ENOMEM) return QUERN_ENOMEM;
    tower->sight.why_none = tower->why_absent = qn_format("quern cannot run this vision tower (%.600s)", err->message);
    return tower->why_absent ? QUERN_OK : qn_fail_memory(err);
}
