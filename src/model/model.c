/* From config.json to a model: its family, and each layer's dims. */
#include "model/model.h"

#include <string.h>

#include "model/assumed.h"
#include "model/vision.h"

/* Finds the layer whose keys and values this one takes. */
static void borrow_cache(qn_model *model, const qn_layer *layer, qn_settings *config) {
    for (size_t i = layer->index; i--;) {
        qn_dims *lender = &model->layers[i].dims;
        if (qn_dims_have(lender, QN_BORROWS_CACHE) || lender->window != layer->dims.window) continue;
        if (lender->kv_heads != layer->dims.kv_heads || lender->head_dim != layer->dims.head_dim) break;
        lender->traits |= QN_LENDS_CACHE;
        return;
    }
    qn_setting_refuse(config, QUERN_EINPUT, "num_kv_shared_layers",
                      "but each of those needs an earlier layer of its kind and sizes; mend it");
}

static void read_layer(qn_model *model, size_t index, qn_settings *config) {
    qn_layer *layer = &model->layers[index];
    qn_dims *dims = &layer->dims;
    *layer = (qn_layer){.index = index, .dims = model->dims};
    if (model->family->read_layer) model->family->read_layer(dims, config, index);
    qn_dims_check(dims, config);
    if (qn_dims_have(dims, QN_BORROWS_CACHE)) borrow_cache(model, layer, config);
    if (!config->status && qn_dims_have(dims, QN_ATTENTION))
        qn_rope_make(&layer->rope, &dims->rope, config, dims->head_dim, dims->positions);
}

static void read_dims(qn_model *model, qn_settings *config, qn_settings *outer) {
    qn_dims *dims = &model->dims;
    *dims = model->family->defaults;
    /* The engines go by the outer key, unless the family says otherwise. */
    dims->tied = qn_setting_bool(outer, "tie_word_embeddings", dims->tied);
    if (model->family->tie_key) dims->tied = qn_setting_bool(outer, model->family->tie_key, dims->tied);
    qn_dims_read(dims, config);
    if (model->family->read) model->family->read(dims, config, outer);
    if (model->family->uneven) return;
    qn_rope_find(&dims->rope, config);
    if (qn_json_get(config->object, "per_layer_config"))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "per_layer_config", "but quern needs this family's layers alike");
}

static qn_status read_layers(qn_model *model, qn_error *err) {
    qn_settings outer = {model->config.path.text, model->config.json, err, QUERN_OK}, nested = outer;
    nested.object = qn_json_get(outer.object, "text_config");
    qn_settings *config = model->variant->nested && (nested.object || !model->variant->was_flat) ? &nested : &outer;
    if (config == &nested && !(nested.object && json_object_is_type(nested.object, json_type_object)))
        qn_setting_refuse(&outer, QUERN_EINPUT, "text_config", "but must hold the language model's settings; mend it");
    else
        read_dims(model, config, &outer);
    if (outer.status || config->status) return err->status;
    if (!(model->layers = qn_calloc(model->dims.layers, sizeof *model->layers))) return qn_fail_memory(err);
    for (size_t i = 0; !config->status && i < model->dims.layers; i++) read_layer(model, i, config);
    model->ends.dims = model->dims;
    return config->status;
}

/* The first one under which the file has the final norm, which is never quantized or tied. */
static qn_spelling choose_spelling(const qn_model *model) {
    const qn_spelling *spellings = model->variant->spellings;
    for (size_t i = 0; model->store && i < QN_COUNT(model->variant->spellings) && spellings[i].stem; i++) {
        qn_tensor_name norm = qn_tensor_name_of(spellings[i].stem, qn_slot_name(model->family, QN_FINAL_NORM));
        if (qn_store_find(model->store, norm.text, "weight")) return spellings[i];
    }
    return spellings->stem ? *spellings : (qn_spelling){"model", "lm_head"};
}

static qn_status list_modules(qn_model *model, qn_error *err) {
    if (model->family->same_everywhere) return qn_model_list_modules(model, choose_spelling(model), err);
    if (!(model->wrappers = qn_strdup(QN_USUAL_WRAPPERS))) return qn_fail_memory(err);
    qn_status rc = qn_source_open_store(&model->store, model->source, err);
    if (!rc) rc = qn_assume_shapes(model, err);
    if (!rc) rc = qn_vision_describe(model, err);
    if (!rc) rc = qn_model_list_modules(model, choose_spelling(model), err);
    return rc || qn_assume_annexes(model) ? rc : qn_fail_memory(err);
}

void qn_layers_free(qn_layer *layers, size_t count) {
    for (size_t i = 0; layers && i < count; i++) {
        qn_rope_free(&layers[i].rope);
        free(layers[i].places);
    }
    free(layers);
}

static void free_layers(qn_model *model) {
    qn_layers_free(model->layers, model->dims.layers);
    qn_layers_free(model->tower.layers, model->tower.layer_count);
    free(model->tower.why_absent);
    free(model->ends.places);
}

/* A config.json that is sound, but beyond the families, leaves the tensors to go by. */
static qn_status assume(qn_model *model, qn_monitor *monitor, qn_error *err) {
    free_layers(model);
    *model = (qn_model){.source = model->source, .config = model->config, .why_unknown = qn_strdup(err->message)};
    return model->why_unknown ? qn_model_assume(model, monitor, err) : qn_fail_memory(err);
}

static qn_status describe(qn_model *model, qn_monitor *monitor, qn_error *err) {
    const qn_config *config = &model->config;
    qn_status rc = qn_family_find(&model->family, &model->variant, config, err);
    if (!rc) rc = read_layers(model, err);
    if (rc == QUERN_EUNSUPPORTED) return assume(model, monitor, err);
    if (rc || (rc = list_modules(model, err)) || !qn_json_get(config->json, "auto_map")) return rc;
    return qn_warn(monitor, err,
                   "%s: 'auto_map' names the model's own code, which is never run; it is taken for a plain %s",
                   config->path.text, model->variant->class_name);
}

qn_status qn_model_open_for(qn_model **out, const char *name, qn_source_need need, qn_monitor *monitor, qn_error *err) {
    qn_model *model = qn_calloc(1, sizeof *model);
    if (!model) return qn_fail_memory(err);
    qn_status rc = qn_source_open_for(&model->source, name, need, monitor, err);
    if (rc || (rc = qn_config_read(&model->config, qn_source_folder(model->source), err)) ||
        (rc = describe(model, monitor, err))) {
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
    free_layers(model);
    free(model->why_unknown);
    free(model->wrappers);
    free(model->modules);
    free(model->extras);
    free(model->slices);
    qn_store_close(model->store);
    qn_config_free(&model->config);
    qn_source_close(model->source);
    free(model);
}

size_t qn_model_widest_input(const qn_model *model) {
    size_t widest = 0;
    for (size_t i = 0; i < model->module_count; i++)
        if (model->modules[i].kind == QN_LINEAR) widest = qn_max(widest, model->modules[i].cols);
    return widest;
}

size_t qn_model_most_weights(const qn_model *model, bool with_ends) {
    size_t most = 0;
    for (const qn_module *m = model->modules; m < model->modules + model->module_count; m++)
        if (with_ends || m->layer) most = qn_max(most, qn_mul(m->rows, m->cols));
    return most;
}
