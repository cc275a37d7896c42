#include "job/export.h"

#include <math.h>
#include <string.h>

#include "job/gauge.h"

static const size_t SHARD_BYTES = (size_t)5 << 30;

bool qn_export_unties(const qn_model *model, const qn_scheme *const *schemes) {
    return model->dims.tied && (schemes[model->head->index] || schemes[model->embedding->index]);
}

static bool keeps_weight(const qn_export *out, const qn_module *module) {
    const qn_model *model = out->model;
    if (!module->weight || out->schemes[module->index]) return false;
    return module != model->head || !model->head_shared || qn_export_unties(model, out->schemes);
}

static qn_status declare_like(qn_export *out, const char *name, const qn_tensor *source, qn_error *err) {
    return qn_writer_declare(&out->writer, name, source->dtype, source->shape, err);
}

/* Experts that stay as they are go back into their stack, whose parts come in the order of the modules. */
static qn_tensor_name weight_name(const qn_module *module) {
    return module->stack ? qn_tensor_name_of(module->stack->name, "")
                         : qn_tensor_name_of(module->name, qn_module_suffix(module));
}

static qn_status declare_weight(qn_export *out, const qn_module *module, qn_error *err) {
    if (module->stack && module->weight->offset != module->stack->offset) return QUERN_OK;
    return declare_like(out, weight_name(module).text, module->stack ? module->stack : module->weight, err);
}

static qn_status declare_module(qn_export *out, const qn_module *module, qn_error *err) {
    qn_status rc = module->bias ? declare_like(out, module->bias->name, module->bias, err) : QUERN_OK;
    if (!rc && keeps_weight(out, module)) return declare_weight(out, module, err);
    qn_layout layout = qn_module_layout(module, out->schemes[module->index]);
    if (qn_scheme_is_bundled(layout.scheme)) out->writer.naming = QN_BUNDLE_NAMES;
    return rc || !layout.scheme ? rc : qn_layout_declare(&out->writer, &layout, err);
}

qn_status qn_export_declare(qn_export *out, qn_device *device, const qn_model *model, const qn_scheme *const *schemes,
                            qn_error *err) {
    *out = (qn_export){.device = device, .model = model, .schemes = schemes};
    return qn_export_declare_again(out, err);
}

qn_status qn_export_declare_again(qn_export *out, qn_error *err) {
    const qn_model *model = out->model;
    bool unsynced = out->writer.unsynced;
    qn_writer_close(&out->writer);
    out->writer.unsynced = unsynced;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->module_count; i++) rc = declare_module(out, &model->modules[i], err);
    for (size_t i = 0; !rc && i < model->extra_count; i++)
        rc = declare_like(out, model->extras[i]->name, model->extras[i], err);
    return rc;
}

qn_status qn_export_measure(qn_export *out, qn_error *err) { return qn_writer_measure(&out->writer, SHARD_BYTES, err); }

qn_status qn_export_begin(qn_export *out, const char *folder, qn_error *err) {
    return qn_writer_begin(&out->writer, folder, SHARD_BYTES, err);
}

qn_status qn_export_finish(qn_export *out, qn_error *err) {
    QN_TALLY(out->device->tallies, QN_TALLY_WRITING, out->writer.bytes);
    return qn_writer_finish(&out->writer, err);
}

/* These two count only time, since the bytes are counted at the finish. */
static qn_status append(qn_export *out, const char *name, const void *bytes, size_t length, qn_error *err) {
    QN_TALLY(out->device->tallies, QN_TALLY_WRITING, 0);
    return qn_writer_append(&out->writer, name, bytes, length, err);
}

static qn_status append_band(qn_export *out, const qn_layout *layout, const qn_packed *band, size_t row,
                             qn_error *err) {
    QN_TALLY(out->device->tallies, QN_TALLY_WRITING, 0);
    return qn_layout_append_band(&out->writer, layout, band, row, err);
}

/* A tensor of no module may be a mask that holds infinities. Norms and stacked experts have none. */
static bool must_be_finite(const qn_model *model, const qn_tensor *extra) {
    return (!model->family || qn_model_annexes(model, extra->name)) && qn_dtype_is_real(extra->dtype) &&
           (qn_ends_with(extra->name, ".weight") || strstr(extra->name, ".experts.") ||
            (qn_ends_with(extra->name, ".bias") && extra->shape.rank == 1));
}

static qn_status copy_tensor(qn_export *out, const char *name, const qn_tensor *tensor, bool checked, qn_error *err) {
    size_t size = qn_dtype_size(tensor->dtype);
    void *bytes = qn_alloc_aligned(qn_min(QN_COPY_BYTES, tensor->bytes), 1);
    qn_status rc = bytes ? QUERN_OK : qn_fail_memory(err);
    for (size_t at = 0; !rc && at < tensor->bytes; at += QN_COPY_BYTES) {
        size_t length = qn_min(QN_COPY_BYTES, tensor->bytes - at);
        rc = checked ? qn_tensor_read_finite(bytes, out->device, tensor, at / size, length / size, err)
                     : qn_tensor_read(tensor, at, bytes, length, err);
        if (!rc) rc = append(out, name, bytes, length, err);
    }
    free(bytes);
    return rc;
}

qn_status qn_export_extras(qn_export *out, qn_monitor *monitor, qn_error *err) {
    const qn_model *model = out->model;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < model->extra_count; i++)
        if (!(rc = qn_progress(monitor, "copying", QUERN_UNIT_BYTES, 0, 0, err)))
            rc = copy_tensor(out, model->extras[i]->name, model->extras[i], must_be_finite(model, model->extras[i]),
                             err);
    return rc;
}

static qn_status fail_overflow(const char *name, qn_dtype dtype, qn_error *err) {
    return qn_fail(err, QUERN_EINPUT,
                   "%s: its values grow too large for %s; save the model in BF16 or F32 and run again", name,
                   qn_dtype_name(dtype));
}

static qn_status write_dense(qn_export *out, const char *name, const qn_tensor *source, const float *values,
                             qn_error *err) {
    if (!values) return copy_tensor(out, name, source, true, err);
    size_t size = qn_dtype_size(source->dtype), total = source->bytes / size, step = QN_COPY_BYTES / size;
    void *stored = qn_alloc_aligned(qn_min(step, total), size);
    qn_status rc = stored ? QUERN_OK : qn_fail_memory(err);
    for (size_t first = 0; !rc && first < total; first += step) {
        size_t count = qn_min(step, total - first);
        rc = out->device->download(out->device, stored, source->dtype, values + first, count, err);
        if (!rc && !out->device->all_finite(out->device, stored, source->dtype, count))
            rc = fail_overflow(name, source->dtype, err);
        if (!rc) rc = append(out, name, stored, count * size, err);
    }
    free(stored);
    return rc;
}

qn_status qn_export_unquantized(qn_export *out, const qn_module *module, const qn_weights *loaded, qn_error *err) {
    qn_status rc =
        module->bias ? write_dense(out, module->bias->name, module->bias, loaded ? loaded->bias : NULL, err) : QUERN_OK;
    if (rc || !keeps_weight(out, module)) return rc;
    return write_dense(out, weight_name(module).text, module->weight, loaded ? loaded->weight : NULL, err);
}

static bool scales_are_finite(qn_device *device, const qn_packed *band) {
    qn_extent scales = qn_packed_extent(band, QN_SCALES, band->rows);
    if (band->coding.scale_type == QN_SCALE_E8M0) return !memchr(band->arrays[QN_SCALES], UINT8_MAX, scales.bytes);
    return band->coding.scale_type == QN_SCALE_E4M3 ||
           device->all_finite(device, band->arrays[QN_SCALES], scales.dtype, scales.rows * scales.cols);
}

qn_status qn_export_quantized(qn_export *out, const qn_module *module, qn_matrix *matrix, float global_scale,
                              const qn_scale_source *source, const float *mean_square, qn_error *err) {
    qn_layout layout = qn_module_layout(module, out->schemes[module->index]);
    qn_packed band = qn_packed_of(layout.scheme, matrix->band, module->cols, module->dtype);
    band.coding.global_scale = global_scale;
    qn_gauge gauge;
    qn_status rc = qn_gauge_open(&gauge, out->device, module, mean_square, source->feedback, err);
    if (!rc && !qn_packed_alloc(&band)) rc = qn_fail_memory(err);
    for (size_t row = 0; !rc && row < module->rows; row += matrix->band) {
        size_t at = qn_coding_first_unit(&band.coding, module->cols, row);
        qn_scale_source own = *source;
        if (own.ranges.low) own.ranges = qn_ranges_from(own.ranges, at);
        const float *w;
        band.rows = qn_matrix_height(matrix, row);
        if (!(rc = qn_matrix_band(&w, matrix, row, err))) rc = out->device->quantize(out->device, &band, w, &own, err);
        if (!rc && !scales_are_finite(out->device, &band)) rc = fail_overflow(module->name, module->dtype, err);
        if (!rc) rc = qn_gauge_add(&gauge, &band, w, row, err);
        if (!rc && matrix->rounded) out->device->dequantize(out->device, matrix->rounded + row * module->cols, &band);
        if (!rc) rc = append_band(out, &layout, &band, row, err);
        /* With feedback, a large matrix takes minutes. */
        if (!rc && source->feedback) rc = qn_progress(out->monitor, "quantizing", QUERN_UNIT_LAYERS, 0, 0, err);
    }
    qn_gauge_record(&gauge, out->journal);
    qn_gauge_close(&gauge);
    qn_packed_free(&band);
    return rc;
}

qn_status qn_export_inputs(qn_export *out, const qn_module *module, const qn_coding *coding, qn_ranges ranges,
                           qn_error *err) {
    qn_layout layout = qn_module_layout(module, out->schemes[module->index]);
    size_t units = qn_coding_units(coding, module->cols);
    float *values = qn_calloc(2 * units, sizeof *values);
    qn_status rc = values ? QUERN_OK : qn_fail_memory(err);
    for (size_t u = 0; !rc && u < units; u++) {
        qn_grid grid = qn_fit(ranges.low[u], ranges.high[u], coding);
        values[u] = grid.scale;
        values[units + u] = grid.zero;
        if (!isfinite(grid.scale)) rc = fail_overflow(module->name, module->dtype, err);
    }
    if (!rc)
        rc = qn_layout_append_inputs(&out->writer, &layout, (qn_grids){values, values + units}, coding->global_scale,
                                     err);
    free(values);
    return rc;
}

qn_status qn_export_smoothing(qn_export *out, const qn_module *module, const float *factors, float scale,
                              qn_error *err) {
    qn_layout layout = qn_module_layout(module, out->schemes[module->index]);
    if (!isfinite(scale)) return fail_overflow(module->name, QN_F32, err);
    return qn_layout_append_smoothing(&out->writer, &layout, factors, scale, err);
}

void qn_export_close(qn_export *out) { qn_writer_close(&out->writer); }
