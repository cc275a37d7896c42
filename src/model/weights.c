#include "model/weights.h"

#include <math.h>

enum { BAND_ELEMENTS = 1 << 21 };

static qn_status check_finite(qn_device *device, const qn_tensor *tensor, const void *values, size_t first,
                              size_t count, qn_error *err) {
    if (device->all_finite(device, values, tensor->dtype, count)) return QUERN_OK;
    size_t i = 0;
    while (i + 1 < count && isfinite(qn_dtype_get(values, i, tensor->dtype))) i++;
    return qn_fail(
        err, QUERN_EINPUT,
        "%s: tensor %s holds %s at element %zu; the file is damaged or the training diverged, so download or "
        "save it again",
        tensor->file->path, tensor->name, isnan(qn_dtype_get(values, i, tensor->dtype)) ? "NaN" : "infinity",
        first + i);
}

qn_status qn_tensor_read_finite(void *to, qn_device *device, const qn_tensor *tensor, size_t first, size_t count,
                                qn_error *err) {
    size_t size = qn_dtype_size(tensor->dtype);
    qn_status rc = qn_tensor_read(tensor, first * size, to, count * size, err);
    return rc ? rc : check_finite(device, tensor, to, first, count, err);
}

/* With no `to`, this only checks the values. */
static qn_status load_dense(float *to, qn_device *device, const qn_tensor *tensor, size_t first, size_t count,
                            qn_error *err) {
    void *stored = qn_alloc_aligned(qn_min(count, BAND_ELEMENTS), qn_dtype_size(tensor->dtype));
    qn_status rc = stored ? QUERN_OK : qn_fail_memory(err);
    for (size_t at = 0; !rc && at < count; at += BAND_ELEMENTS) {
        size_t length = qn_min(BAND_ELEMENTS, count - at);
        if (!(rc = qn_tensor_read_finite(stored, device, tensor, first + at, length, err)) && to)
            device->upload(device, to + at, stored, tensor->dtype, length);
    }
    free(stored);
    return rc;
}

static qn_status load_packed(float *to, qn_device *device, const qn_module *module, size_t first_row, size_t rows,
                             qn_error *err) {
    const qn_packed_tensors *tensors = &module->packed;
    size_t units = module->cols / tensors->format.unit;
    qn_packed part;
    if (!qn_packed_alloc(&part, &tensors->format, rows, module->cols)) return qn_fail_memory(err);
    qn_status rc = qn_packed_read(&part, tensors, first_row, err);
    if (!rc) rc = check_finite(device, tensors->scales, part.scales, first_row * units, rows * units, err);
    if (!rc) device->dequantize(device, to, &part);
    qn_packed_free(&part);
    return rc;
}

size_t qn_module_band(const qn_module *module) {
    return qn_max(1, BAND_ELEMENTS / module->cols / QN_PACKED_ROW_STEP) * QN_PACKED_ROW_STEP;
}

qn_status qn_module_load_rows(float *to, qn_device *device, const qn_module *module, size_t first_row, size_t rows,
                              qn_error *err) {
    if (!module->weight) return load_packed(to, device, module, first_row, rows, err);
    return load_dense(to, device, module->weight, first_row * module->cols, rows * module->cols, err);
}

qn_status qn_module_check(qn_device *device, const qn_module *module, qn_error *err) {
    qn_status rc = load_dense(NULL, device, module->weight, 0, module->rows * module->cols, err);
    return rc || !module->bias ? rc : load_dense(NULL, device, module->bias, 0, module->rows, err);
}

static void unload(qn_weights *w, qn_device *device) {
    device->release(device, w->weight);
    device->release(device, w->bias);
    *w = (qn_weights){0};
}

static qn_status load(qn_weights *w, qn_device *device, const qn_module *module, qn_error *err) {
    if (!module || !w->module || w->module->rows != module->rows || w->module->cols != module->cols ||
        w->module->has_bias != module->has_bias)
        unload(w, device);
    if (!(w->module = module)) return QUERN_OK;
    if (!w->weight) w->weight = device->alloc(device, module->rows * module->cols, sizeof(float));
    if (!w->bias && module->has_bias) w->bias = device->alloc(device, module->rows, sizeof(float));
    if (!w->weight || (module->has_bias && !w->bias)) return qn_fail_memory(err);
    qn_status rc = qn_module_load_rows(w->weight, device, module, 0, module->rows, err);
    return rc || !module->has_bias ? rc : load_dense(w->bias, device, module->bias, 0, module->rows, err);
}

qn_status qn_layer_load(qn_layer_weights *weights, qn_device *device, const qn_layer *layer, qn_error *err) {
    qn_status rc = QUERN_OK;
    weights->layer = layer;
    for (size_t i = 0; !rc && i < QN_MAX_SLOTS; i++) rc = load(&weights->slots[i], device, layer->slots[i], err);
    return rc;
}

void qn_layer_unload(qn_layer_weights *weights, qn_device *device) {
    for (size_t i = 0; i < QN_MAX_SLOTS; i++) unload(&weights->slots[i], device);
}
