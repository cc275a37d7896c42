#include "checkpoint/layout.h"

#include <stdio.h>

static const char *const SUFFIXES[QN_PARTS] = {".weight",           ".weight_scale",        ".weight_zero_point",
                                               ".weight_shape",     ".weight_global_scale", ".input_scale",
                                               ".input_zero_point", ".input_global_scale",  ".smooth_scale"};

static qn_part_layout weight_array(const qn_layout *layout, qn_array array) {
    const qn_scheme *scheme = layout->scheme;
    qn_packed packed = qn_packed_of(scheme, layout->rows, layout->cols, layout->dtype);
    qn_extent extent = qn_packed_extent(&packed, array, layout->rows);
    bool lone = array != QN_CODES && scheme->weights.strategy == QN_STRATEGY_TENSOR;
    return (qn_part_layout){.present = array < qn_packed_arrays(&packed),
                            .dtype = extent.dtype,
                            .shape = lone ? QN_VECTOR(1) : QN_MATRIX(extent.rows, extent.cols)};
}

static qn_part_layout describe(const qn_layout *layout, qn_part part) {
    const qn_scheme *scheme = layout->scheme;
    const qn_quant_args *inputs = &scheme->inputs;
    bool bundled = qn_scheme_is_bundled(scheme);
    bool is_static = inputs->bits && inputs->timing == QN_STATIC;
    qn_shape units = inputs->strategy == QN_STRATEGY_ATTN_HEAD ? (qn_shape){3, {layout->rows, 1, 1}} : QN_VECTOR(1);
    if (part < QN_PART_INPUT_SCALES && !scheme->weights.bits) return (qn_part_layout){0};
    switch (part) {
    case QN_PART_SHAPE: return (qn_part_layout){.present = scheme->storage == QN_STORAGE_PACKED, QN_I64, QN_VECTOR(2)};
    case QN_PART_GLOBAL_SCALE:
        return (qn_part_layout){.present = scheme->weights.scale_type == QN_SCALE_E4M3, QN_F32, QN_VECTOR(1)};
    case QN_PART_INPUT_SCALES: return (qn_part_layout){.present = is_static, bundled ? QN_F32 : layout->dtype, units};
    case QN_PART_INPUT_ZEROS: return (qn_part_layout){.present = is_static && !inputs->symmetric, QN_I8, units};
    case QN_PART_INPUT_GLOBAL_SCALE:
        return (qn_part_layout){.present = inputs->timing == QN_LOCAL, QN_F32, QN_VECTOR(1)};
    case QN_PART_SMOOTHING: return (qn_part_layout){.present = bundled, QN_F32, QN_VECTOR(layout->cols)};
    default: return weight_array(layout, (qn_array)part);
    }
}

qn_part_layout qn_layout_part(const qn_layout *layout, qn_part part) {
    qn_part_layout out = describe(layout, part);
    const char *suffix = SUFFIXES[part];
    if (part == QN_PART_CODES && (out.dtype == QN_I32 || out.dtype == QN_U8)) suffix = ".weight_packed";
    if (part >= QN_PART_INPUT_SCALES && !layout->scheme->weights.bits) suffix += sizeof ".input" - 1;
    snprintf(out.name.text, sizeof out.name.text, "%s%s", layout->name, suffix);
    out.exact = qn_scheme_is_bundled(layout->scheme);
    out.bytes = out.present ? qn_dtype_size(out.dtype) : 0;
    for (size_t i = 0; i < out.shape.rank; i++) out.bytes = qn_mul(out.bytes, out.shape.dims[i]);
    return out;
}

bool qn_layout_accepts(const qn_part_layout *part, const qn_tensor *tensor) {
    if (part->exact) return tensor->dtype == part->dtype && qn_shape_equal(tensor->shape, part->shape);
    bool lone = part->bytes == qn_dtype_size(part->dtype) && tensor->bytes == qn_dtype_size(tensor->dtype);
    return (tensor->dtype == part->dtype || (qn_dtype_is_real(tensor->dtype) && qn_dtype_is_real(part->dtype))) &&
           (lone || qn_shape_equal(tensor->shape, part->shape));
}

qn_status qn_layout_declare(qn_writer *writer, const qn_layout *layout, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_part i = 0; !rc && i < QN_PARTS; i++) {
        qn_part_layout part = qn_layout_part(layout, i);
        if (part.present) rc = qn_writer_declare(writer, part.name.text, part.dtype, part.shape, err);
    }
    return rc;
}

/* Does nothing if the scheme has no such part. */
static qn_status append_whole(qn_writer *writer, const qn_layout *layout, qn_part which, const void *bytes,
                              qn_error *err) {
    qn_part_layout part = qn_layout_part(layout, which);
    return part.present ? qn_writer_append(writer, part.name.text, bytes, part.bytes, err) : QUERN_OK;
}

static bool shared_by_bands(const qn_packed *band, qn_array array) {
    return array != QN_CODES && band->coding.unit_rows == QN_ALL_ROWS;
}

qn_status qn_layout_append_band(qn_writer *writer, const qn_layout *layout, const qn_packed *band, size_t first_row,
                                qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_array i = 0; !rc && i < qn_packed_arrays(band); i++)
        if (!first_row || !shared_by_bands(band, i))
            rc = qn_writer_append(writer, qn_layout_part(layout, (qn_part)i).name.text, band->arrays[i],
                                  qn_packed_extent(band, i, band->rows).bytes, err);
    if (rc || first_row) return rc;
    const uint64_t shape[] = {layout->rows, layout->cols};
    rc = append_whole(writer, layout, QN_PART_SHAPE, shape, err);
    return rc ? rc : append_whole(writer, layout, QN_PART_GLOBAL_SCALE, &band->coding.global_scale, err);
}

qn_status qn_layout_append_inputs(qn_writer *writer, const qn_layout *layout, qn_grids grids, float global_scale,
                                  qn_error *err) {
    size_t units = qn_layout_part(layout, QN_PART_INPUT_SCALES).bytes / qn_dtype_size(layout->dtype);
    float *scales = qn_calloc(units, sizeof(float) + 1);
    if (!scales) return qn_fail_memory(err);
    int8_t *zeros = (int8_t *)(scales + units);
    for (size_t u = 0; u < units; u++) {
        qn_dtype_put(scales, u, layout->dtype, grids.scales[u]);
        zeros[u] = (int8_t)grids.zeros[u];
    }
    qn_status rc = append_whole(writer, layout, QN_PART_INPUT_SCALES, scales, err);
    if (!rc) rc = append_whole(writer, layout, QN_PART_INPUT_ZEROS, zeros, err);
    free(scales);
    return rc ? rc : append_whole(writer, layout, QN_PART_INPUT_GLOBAL_SCALE, &global_scale, err);
}

qn_status qn_layout_append_smoothing(qn_writer *writer, const qn_layout *layout, const float *factors, float scale,
                                     qn_error *err) {
    qn_status rc = append_whole(writer, layout, QN_PART_SMOOTHING, factors, err);
    return rc ? rc : append_whole(writer, layout, QN_PART_INPUT_SCALES, &scale, err);
}

qn_status qn_layout_find(const qn_tensor *parts[QN_PARTS], const qn_store *store, const qn_layout *layout,
                         qn_error *err) {
    if (qn_store_find(store, layout->name, "weight_g_idx"))
        return qn_fail(
            err, QUERN_EUNSUPPORTED,
            "%s: %s has reordered groups (weight_g_idx), which loaders have dropped; quantize the model again",
            store->folder, layout->name);
    for (qn_part i = 0; i < QN_PARTS; i++) {
        qn_part_layout part = qn_layout_part(layout, i);
        parts[i] = part.present ? qn_tensors_find(&store->tensors, part.name.text) : NULL;
        if (part.present && !(parts[i] && qn_layout_accepts(&part, parts[i])))
            return qn_fail(err, QUERN_EINPUT, "%s: tensor %s should be %s %s, but %s; `quern inspect` lists all faults",
                           store->folder, part.name.text, qn_dtype_name(part.dtype), qn_shape_print(part.shape).text,
                           parts[i] ? "is not" : "is missing");
    }
    return QUERN_OK;
}

qn_status qn_layout_read_band(const qn_packed *band, const qn_tensor *const parts[QN_PARTS], size_t first_row,
                              qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_array i = 0; !rc && i < qn_packed_arrays(band); i++)
        rc = qn_tensor_read(parts[i], shared_by_bands(band, i) ? 0 : qn_packed_extent(band, i, first_row).bytes,
                            band->arrays[i], qn_packed_extent(band, i, band->rows).bytes, err);
    return rc;
}

qn_status qn_layout_read_floats(float *to, const qn_tensor *tensor, qn_error *err) {
    void *stored = qn_calloc(tensor->bytes, 1);
    qn_status rc = stored ? qn_tensor_read(tensor, 0, stored, tensor->bytes, err) : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < tensor->bytes / qn_dtype_size(tensor->dtype); i++)
        to[i] = tensor->dtype == QN_I8 ? (float)((const int8_t *)stored)[i] : qn_dtype_get(stored, i, tensor->dtype);
    free(stored);
    return rc;
}
