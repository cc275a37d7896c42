#include "job/export.h"

enum { COPY_BYTES = 4 << 20 };
static const size_t SHARD_BYTES = (size_t)5 << 30;

static qn_int_format format_of(const qn_export *out, const qn_module *module) {
    return qn_int_format_of(&out->schemes[module->index]->weights, module->cols, module->weight->dtype);
}

static bool stores_weight(const qn_model *model, const qn_module *module) {
    return module != model->head || !model->head_shared;
}

static qn_status declare_like(qn_export *out, const char *name, const qn_tensor *source, qn_error *err) {
    return qn_writer_declare(&out->writer, name, source->dtype, source->shape, err);
}

static qn_status declare_module(qn_export *out, const qn_module *module, qn_error *err) {
    qn_status rc = module->bias ? declare_like(out, module->bias->name, module->bias, err) : QUERN_OK;
    if (rc || !stores_weight(out->model, module)) return rc;
    if (!out->schemes[module->index])
        return declare_like(out, qn_tensor_name_of(module->name, "weight").text, module->weight, err);
    qn_int_format format = format_of(out, module);
    return qn_packed_declare(&out->writer, module->name, &format, module->rows, module->cols, err);
}

qn_status qn_export_begin(qn_export *out, qn_device *device, const qn_model *model, const qn_scheme *const *schemes,
                          const char *folder, qn_error *err) {
    *out = (qn_export){.device = device, .model = model, .schemes = schemes};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++) rc = declare_module(out, &model->modules[i], err);
    for (size_t i = 0; !rc && i < model->extra_count; i++)
        rc = declare_like(out, model->extras[i]->name, model->extras[i], err);
    return rc ? rc : qn_writer_begin(&out->writer, folder, SHARD_BYTES, err);
}

/* A tensor of no module is not checked: it may be a mask that holds infinities. */
static qn_status copy_tensor(qn_export *out, const char *name, const qn_tensor *tensor, bool checked, qn_error *err) {
    size_t size = qn_dtype_size(tensor->dtype);
    void *bytes = qn_alloc_aligned(qn_min(COPY_BYTES, tensor->bytes), 1);
    qn_status rc = bytes ? QUERN_OK : qn_fail_memory(err);
    for (size_t at = 0; !rc && at < tensor->bytes; at += COPY_BYTES) {
        size_t length = qn_min(COPY_BYTES, tensor->bytes - at);
        rc = checked ? qn_tensor_read_finite(bytes, out->device, tensor, at / size, length / size, err)
                     : qn_tensor_read(tensor, at, bytes, length, err);
        if (!rc) rc = qn_writer_append(&out->writer, name, bytes, length, err);
    }
    free(bytes);
    return rc;
}

static qn_status refuse_overflow(qn_export *out, const char *name, const void *values, qn_dtype dtype, size_t count,
                                 qn_error *err) {
    if (out->device->all_finite(out->device, values, dtype, count)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: its values grow too large for %s; save the model in BF16 or F32 and run again", name,
                   qn_dtype_name(dtype));
}

static qn_status write_packed_rows(qn_export *out, const qn_module *module, const float *w, size_t first, size_t rows,
                                   const qn_scale_search *search, qn_error *err) {
    qn_int_format format = format_of(out, module);
    qn_packed part;
    if (!qn_packed_alloc(&part, &format, rows, module->cols)) return qn_fail_memory(err);
    qn_status rc = out->device->quantize(out->device, &part, w, search, err);
    if (!rc)
        rc = refuse_overflow(out, module->name, part.scales, format.dtype, rows * (module->cols / format.unit), err);
    if (!rc) rc = qn_packed_append(&out->writer, module->name, &part, first, module->rows, err);
    qn_packed_free(&part);
    return rc;
}

static qn_status write_dense(qn_export *out, const qn_tensor *source, const float *values, size_t count,
                             qn_error *err) {
    size_t size = qn_dtype_size(source->dtype);
    void *stored = qn_alloc_aligned(count, size);
    if (!stored) return qn_fail_memory(err);
    qn_status rc = out->device->download(out->device, stored, source->dtype, values, count, err);
    if (!rc) rc = refuse_overflow(out, source->name, stored, source->dtype, count, err);
    if (!rc) rc = qn_writer_append(&out->writer, source->name, stored, count * size, err);
    free(stored);
    return rc;
}

qn_status qn_export_loaded(qn_export *out, const qn_weights *weights, const qn_scale_search *search, qn_error *err) {
    const qn_module *module = weights->module;
    qn_status rc = out->schemes[module->index]
                       ? write_packed_rows(out, module, weights->weight, 0, module->rows, search, err)
                       : write_dense(out, module->weight, weights->weight, module->rows * module->cols, err);
    return rc || !module->bias ? rc : write_dense(out, module->bias, weights->bias, module->rows, err);
}

static qn_status round_stored(qn_export *out, const qn_module *module, qn_error *err) {
    qn_device *device = out->device;
    size_t band = qn_min(qn_module_band(module), module->rows);
    float *w = device->alloc(device, band * module->cols, sizeof *w);
    qn_status rc = w ? QUERN_OK : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < module->rows; first += band) {
        size_t rows = qn_min(band, module->rows - first);
        if (!(rc = qn_module_load_rows(w, device, module, first, rows, err)))
            rc = write_packed_rows(out, module, w, first, rows, &QN_MINMAX_SCALES, err);
    }
    device->release(device, w);
    return rc;
}

qn_status qn_export_stored(qn_export *out, const qn_module *module, qn_error *err) {
    qn_status rc = module->bias ? copy_tensor(out, module->bias->name, module->bias, true, err) : QUERN_OK;
    if (rc || !stores_weight(out->model, module)) return rc;
    if (out->schemes[module->index]) return round_stored(out, module, err);
    return copy_tensor(out, qn_tensor_name_of(module->name, "weight").text, module->weight, true, err);
}

qn_status qn_export_outer(qn_export *out, qn_error *err) {
    const qn_model *model = out->model;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++)
        if (!model->modules[i].layer) rc = qn_export_stored(out, &model->modules[i], err);
    for (size_t i = 0; !rc && i < model->extra_count; i++)
        rc = copy_tensor(out, model->extras[i]->name, model->extras[i], false, err);
    return rc;
}

void qn_export_close(qn_export *out) { qn_writer_close(&out->writer); }
