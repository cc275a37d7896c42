#include "model/layer.h"

#include "base/machine.h"

static void empty_slot(qn_weights *w, qn_device *device) {
    device->release(device, w->weight);
    device->release(device, w->bias);
    qn_input_rounding_free(&w->input);
    *w = (qn_weights){0};
}

static void free_factors(qn_layer_weights *weights) {
    for (size_t i = 0; weights->layer && weights->factors && i < weights->layer->place_count; i++)
        free(weights->factors[i]);
    free(weights->factors);
    weights->factors = NULL;
}

static bool same_size(const qn_module *a, const qn_module *b) {
    return a && b && a->rows == b->rows && a->cols == b->cols && a->has_bias == b->has_bias;
}

qn_status qn_layer_begin(qn_layer_weights *weights, const qn_layer *layer, qn_error *err) {
    for (size_t slot = 0; weights->layer && slot < QN_SLOTS; slot++) {
        if (!same_size(weights->layer->places[slot], layer->places[slot]))
            empty_slot(&weights->slots[slot], weights->device);
        weights->slots[slot].module = NULL;
    }
    free_factors(weights);
    weights->layer = layer;
    weights->factors = qn_calloc(layer->place_count, sizeof *weights->factors);
    return weights->factors ? QUERN_OK : qn_fail_memory(err);
}

static void prefetch_tensor(qn_prefetch *prefetch, const qn_tensor *tensor) {
    if (tensor) qn_prefetch_add(prefetch, tensor->file, tensor->offset, tensor->bytes);
}

/* Much more than a quarter of the free memory could leave the cache again before its turn. */
static void prefetch_layer(qn_prefetch *prefetch, const qn_layer *layer) {
    qn_prefetch_stop(prefetch);
    for (size_t i = 0; i < layer->place_count; i++) {
        if (!layer->places[i]) continue;
        prefetch_tensor(prefetch, layer->places[i]->weight);
        for (size_t part = 0; part < QN_PARTS; part++) prefetch_tensor(prefetch, layer->places[i]->parts[part]);
    }
    size_t available = qn_machine_free_memory();
    qn_prefetch_start(prefetch, (available - qn_min(available, qn_machine_resident())) / 4);
}

qn_status qn_layer_load(qn_layer_weights *weights, const qn_layer *layer, qn_error *err) {
    qn_status rc = qn_layer_begin(weights, layer, err);
    for (size_t slot = 0; !rc && slot < QN_EXPERT_GATE; slot++)
        if (layer->places[slot]) rc = qn_layer_fetch(weights, layer->places[slot], err);
    if (rc || !layer->next) return rc;
    prefetch_layer(&weights->prefetch, layer->next);
    for (size_t slot = 0; slot < QN_EXPERT_GATE; slot++)
        qn_module_read_ahead(&weights->ahead[slot], weights->device, layer->next->places[slot]);
    return QUERN_OK;
}

static qn_status read_module(qn_weights *w, qn_device *device, const qn_module *module, qn_tensor_part *ahead,
                             qn_error *err) {
    qn_input_rounding_free(&w->input);
    qn_status rc = qn_input_rounding_load(&w->input, module, err);
    if (!rc && qn_module_is_clipped(module)) rc = qn_module_load_bounds(w->bounds, module, err);
    if (rc || module->kind == QN_CACHE) return rc;
    if (!w->weight) w->weight = device->alloc(device, module->rows * module->cols, sizeof(float));
    if (!w->bias && module->has_bias) w->bias = device->alloc(device, module->rows, sizeof(float));
    if (!w->weight || (module->has_bias && !w->bias))
        return qn_fail(err, QUERN_ENOMEM, "%s: out of memory for its %zu MiB; one whole layer must fit, in float32",
                       module->name, module->rows * module->cols * sizeof(float) >> 20);
    if (!qn_module_take_ahead(w->weight, ahead, module))
        rc = qn_module_load_rows(w->weight, device, module, 0, module->rows, err);
    return rc || !module->has_bias ? rc : qn_module_load_bias(w->bias, device, module, err);
}

static void apply(qn_device *device, const qn_weights *w, const float *rows, const float *cols) {
    const qn_module *module = w->module;
    if (cols) device->scale_columns(device, w->weight, cols, module->rows, module->cols);
    if (rows) device->scale_rows(device, w->weight, rows, module->rows, module->cols);
    if (rows && w->bias) device->scale_columns(device, w->bias, rows, 1, module->rows);
}

/* NULL if they are all 1. */
static const float *unless_ones(const float *factors, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (factors[i] != 1) return factors;
    return NULL;
}

qn_status qn_layer_fetch(qn_layer_weights *weights, const qn_module *module, qn_error *err) {
    qn_weights *w = &weights->slots[module->slot];
    if (w->module == module) return QUERN_OK;
    w->module = NULL;
    qn_status rc = read_module(w, weights->device, module, &weights->ahead[module->slot], err);
    if (rc) return rc;
    w->module = module;
    size_t next_expert = qn_place(module->slot, module->expert + 1);
    if (module->duty == QN_DUTY_EXPERT && next_expert < weights->layer->place_count)
        qn_module_read_ahead(&weights->ahead[module->slot], weights->device, weights->layer->places[next_expert]);
    const float *rows = weights->factors[qn_module_place(module)];
    if (rows)
        apply(weights->device, w, unless_ones(rows, module->rows), unless_ones(rows + module->rows, module->cols));
    return QUERN_OK;
}

/* An expert will be read again, so its factors are kept for then. */
static bool remember(float **kept, const qn_module *module, const float *rows, const float *cols) {
    if (!*kept) {
        if (!(*kept = qn_calloc(module->rows + module->cols, sizeof **kept))) return false;
        for (size_t i = 0; i < module->rows + module->cols; i++) (*kept)[i] = 1;
    }
    for (size_t i = 0; rows && i < module->rows; i++) (*kept)[i] *= rows[i];
    for (size_t j = 0; cols && j < module->cols; j++) (*kept)[module->rows + j] *= cols[j];
    return true;
}

qn_status qn_layer_rescale(qn_layer_weights *weights, const qn_module *module, const float *rows, const float *cols,
                           qn_error *err) {
    qn_weights *w = &weights->slots[module->slot];
    if (module->duty == QN_DUTY_EXPERT) {
        if (w->module == module) w->module = NULL;
        return remember(&weights->factors[qn_module_place(module)], module, rows, cols) ? QUERN_OK
                                                                                        : qn_fail_memory(err);
    }
    qn_status rc = qn_layer_fetch(weights, module, err);
    if (!rc) apply(weights->device, w, rows, cols);
    return rc;
}

qn_status qn_layer_follow(qn_layer_weights *weights, const qn_layer_weights *other, qn_error *err) {
    qn_device *device = weights->device;
    for (size_t i = 0; i < weights->layer->place_count; i++) {
        const qn_module *module = weights->layer->places[i];
        const float *factors = other->factors[i];
        if (factors && !remember(&weights->factors[i], module, factors, factors + module->rows))
            return qn_fail_memory(err);
        if (!module || i >= QN_EXPERT_GATE) continue;
        const qn_weights *from = &other->slots[i], *to = &weights->slots[i];
        if (to->weight) device->copy(device, to->weight, from->weight, module->rows * module->cols);
        if (to->bias) device->copy(device, to->bias, from->bias, module->rows);
    }
    return QUERN_OK;
}

void qn_layer_unload(qn_layer_weights *weights) {
    qn_prefetch_stop(&weights->prefetch);
    for (size_t slot = QN_SLOTS; slot--;) qn_module_take_ahead(NULL, &weights->ahead[slot], NULL);
    for (size_t slot = 0; weights->layer && slot < QN_SLOTS; slot++) empty_slot(&weights->slots[slot], weights->device);
    free_factors(weights);
    weights->layer = NULL;
}

size_t qn_layer_floats(const qn_layer *layer) {
    size_t floats = 0;
    for (size_t slot = 0; slot < QN_SLOTS; slot++)
        if (layer->places[slot]) floats = qn_add(floats, layer->places[slot]->rows * layer->places[slot]->cols);
    return floats;
}

size_t qn_layer_factor_bytes(const qn_layer *layer) {
    size_t floats = 0;
    for (size_t i = QN_EXPERT_GATE; i < layer->place_count; i++)
        if (layer->places[i]) floats = qn_add(floats, layer->places[i]->rows + layer->places[i]->cols);
    return qn_mul(floats, sizeof(float));
}
