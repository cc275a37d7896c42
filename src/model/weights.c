#include "model/weights.h"

#include <math.h>
#include <string.h>

#include "base/digest.h"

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

/* A read from afar may take minutes, and only the calling thread can ask meanwhile whether to stop. */
qn_status qn_tensor_upload(float *to, qn_device *device, const qn_tensor *tensor, qn_feed from, size_t count,
                           qn_error *err) {
    enum { PIECE = 1 << 18 };
    if (!tensor->file->supply) return device->upload_feed(device, to, from, count, err);
    void *piece = qn_alloc_aligned(qn_min(PIECE, count), qn_dtype_size(from.dtype));
    qn_status rc = piece ? QUERN_OK : qn_fail_memory(err);
    for (size_t at = 0; !rc && at < count; at += PIECE) {
        size_t length = qn_min(PIECE, count - at);
        if (!(rc = from.read(from.context, piece, at, length, err)) && to)
            device->upload(device, to + at, piece, from.dtype, length);
    }
    free(piece);
    return rc;
}

static qn_status read_part(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    const qn_tensor_part *part = context;
    return qn_tensor_read_finite(to, part->device, part->tensor, part->first + first, count, err);
}

static qn_status load_dense(float *to, qn_device *device, const qn_tensor *tensor, size_t first, size_t count,
                            qn_error *err) {
    qn_tensor_part part = {device, tensor, first};
    return qn_tensor_upload(to, device, tensor, (qn_feed){read_part, &part, tensor->dtype}, count, err);
}

void qn_module_read_ahead(qn_tensor_part *ahead, qn_device *device, const qn_module *module) {
    qn_module_take_ahead(NULL, ahead, NULL);
    if (!module || !module->weight || module->weight->file->supply) return;
    *ahead = (qn_tensor_part){device, module->weight, 0};
    device->read_ahead(device, (qn_feed){read_part, ahead, module->weight->dtype}, module->rows * module->cols);
}

bool qn_module_take_ahead(float *to, qn_tensor_part *ahead, const qn_module *module) {
    if (!ahead->tensor) return false;
    bool taken = ahead->device->take_ahead(ahead->device, module && module->weight == ahead->tensor ? to : NULL, ahead);
    ahead->tensor = NULL;
    return taken;
}

static qn_status read_scales(float *to, const qn_tensor *tensor, qn_error *err) {
    qn_status rc = qn_layout_read_floats(to, tensor, err);
    for (size_t i = 0; !rc && i < tensor->bytes / qn_dtype_size(tensor->dtype); i++)
        if (!isfinite(to[i]) || to[i] == 0)
            rc = qn_fail(err, QUERN_EINPUT, "%s: tensor %s holds a scale of %g; quantize the model again",
                         tensor->file->path, tensor->name, to[i]);
    return rc;
}

static qn_status check_fp8(const qn_tensor *tensor, const uint8_t *codes, size_t count, qn_error *err) {
    if (tensor->dtype != QN_F8_E4M3 || (!memchr(codes, 0x7F, count) && !memchr(codes, 0xFF, count))) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: tensor %s holds NaN; quantize the model again", tensor->file->path,
                   tensor->name);
}

static qn_status check_bundled(const qn_tensor *tensor, const void *codes, size_t count, qn_error *err) {
    if (!memchr(codes, 0x80, count)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: tensor %s holds -128, which no bundle has; quantize the model again",
                   tensor->file->path, tensor->name);
}

static qn_status load_packed(float *to, qn_device *device, const qn_module *module, size_t first_row, size_t rows,
                             qn_error *err) {
    const qn_tensor *scales = module->parts[QN_PART_SCALES], *global_scale = module->parts[QN_PART_GLOBAL_SCALE];
    qn_packed band = qn_packed_of(module->scheme, rows, module->cols, module->dtype);
    qn_extent extent = qn_packed_extent(&band, QN_SCALES, rows);
    qn_status rc =
        qn_packed_alloc(&band) ? qn_layout_read_band(&band, module->parts, first_row, err) : qn_fail_memory(err);
    if (!rc && global_scale) rc = read_scales(&band.coding.global_scale, global_scale, err);
    if (!rc && qn_dtype_is_real(scales->dtype))
        rc = check_finite(device, scales, band.arrays[QN_SCALES], first_row / band.coding.unit_rows * extent.cols,
                          extent.rows * extent.cols, err);
    for (qn_array i = QN_CODES; !rc && i <= QN_SCALES; i++)
        rc = check_fp8(module->parts[i], band.arrays[i], qn_packed_extent(&band, i, rows).bytes, err);
    if (!rc && qn_scheme_is_bundled(module->scheme))
        rc = check_bundled(module->parts[QN_PART_CODES], band.arrays[QN_CODES], rows * module->cols, err);
    if (!rc) device->dequantize(device, to, &band);
    qn_packed_free(&band);
    return rc;
}

size_t qn_module_cut(const qn_module *module, size_t wanted) {
    if (module->weight) return wanted;
    qn_coding coding = qn_coding_of(&module->scheme->weights, module->cols, 0, module->dtype);
    return qn_ceil_div(wanted, qn_packed_row_step(&coding)) * qn_packed_row_step(&coding);
}

static qn_status load_smoothing(qn_input_rounding *out, const qn_module *module, qn_error *err) {
    out->coding = qn_coding_bundled(out->coding);
    if (!(out->factors = qn_calloc(module->cols, sizeof *out->factors))) return qn_fail_memory(err);
    qn_status rc = read_scales(out->factors, module->parts[QN_PART_SMOOTHING], err);
    for (size_t j = 0; !rc && j < module->cols; j++) out->factors[j] = 1 / out->factors[j];
    return rc;
}

qn_status qn_input_rounding_load(qn_input_rounding *out, const qn_module *module, qn_error *err) {
    if (!module->scheme || !module->scheme->inputs.bits) return QUERN_OK;
    const qn_tensor *const *parts = module->parts;
    out->active = true;
    out->coding = qn_coding_of(&module->scheme->inputs, module->cols, module->cols / module->rows, QN_F32);
    if (parts[QN_PART_INPUT_GLOBAL_SCALE])
        return read_scales(&out->coding.global_scale, parts[QN_PART_INPUT_GLOBAL_SCALE], err);
    if (!parts[QN_PART_INPUT_SCALES]) return QUERN_OK;
    size_t units = parts[QN_PART_INPUT_SCALES]->bytes / qn_dtype_size(parts[QN_PART_INPUT_SCALES]->dtype);
    if (!(out->fixed.scales = qn_calloc(2 * units, sizeof(float)))) return qn_fail_memory(err);
    out->fixed.zeros = out->fixed.scales + units;
    qn_status rc = read_scales(out->fixed.scales, parts[QN_PART_INPUT_SCALES], err);
    if (!rc && parts[QN_PART_SMOOTHING]) return load_smoothing(out, module, err);
    return rc || !parts[QN_PART_INPUT_ZEROS] ? rc
                                             : qn_layout_read_floats(out->fixed.zeros, parts[QN_PART_INPUT_ZEROS], err);
}

void qn_input_rounding_apply(const qn_input_rounding *rounding, qn_device *device, float *y, const float *x,
                             qn_batch batch, size_t cols) {
    if (rounding->factors) {
        if (y != x) device->copy(device, y, x, qn_batch_tokens(batch) * cols);
        device->scale_columns(device, y, rounding->factors, qn_batch_tokens(batch), cols);
        x = y;
    }
    device->simulate(device, y, x, batch, cols, &rounding->coding, rounding->fixed.scales ? &rounding->fixed : NULL);
}

void qn_input_rounding_free(qn_input_rounding *rounding) {
    free(rounding->fixed.scales);
    free(rounding->factors);
    *rounding = (qn_input_rounding){0};
}

qn_status qn_module_load_rows(float *to, qn_device *device, const qn_module *module, size_t first_row, size_t rows,
                              qn_error *err) {
    if (!module->weight) return load_packed(to, device, module, first_row, rows, err);
    return load_dense(to, device, module->weight, first_row * module->cols, rows * module->cols, err);
}

qn_status qn_module_load_bias(float *to, qn_device *device, const qn_module *module, qn_error *err) {
    return load_dense(to, device, module->bias, 0, module->rows, err);
}

qn_status qn_module_load_bounds(float to[QN_BOUNDS], const qn_module *module, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_bound bound = 0; !rc && bound < QN_BOUNDS; bound++)
        rc = qn_layout_read_floats(&to[bound], module->bounds[bound], err);
    if (rc || (to[QN_LEAST_INPUT] <= to[QN_MOST_INPUT] && to[QN_LEAST_OUTPUT] <= to[QN_MOST_OUTPUT])) return rc;
    return qn_fail(err, QUERN_EINPUT, "%s: the bounds of %s are NaN or crossed; download or save the model again",
                   module->bounds[0]->file->path, module->name);
}

typedef struct {
    qn_device *device;
    const qn_tensor *tensor;
    bool checked;
    size_t size; /* of what the feed counts */
    uint64_t seed, *sum;
} survey;

/* The digests of steps are added up, so neither the device nor its threads change the sum. */
static qn_status survey_part(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    const survey *s = context;
    qn_status rc = s->checked ? qn_tensor_read_finite(to, s->device, s->tensor, first, count, err)
                              : qn_tensor_read(s->tensor, first, to, count, err);
    uint64_t sum = 0;
    for (size_t at = 0; !rc && at < count; at += QN_FEED_STEP)
        sum += qn_digest((char *)to + at * s->size, qn_min(QN_FEED_STEP, count - at) * s->size, s->seed + first + at);
#pragma omp atomic
    *s->sum += sum;
    return rc;
}

qn_status qn_tensor_survey(uint64_t *sum, qn_device *device, const qn_tensor *tensor, bool checked, qn_error *err) {
    qn_dtype dtype = checked ? tensor->dtype : QN_U8;
    survey s = {device, tensor, checked, qn_dtype_size(dtype),
                .seed = qn_digest(tensor->name, strlen(tensor->name), tensor->offset)};
    s.sum = sum;
    return device->upload_feed(device, NULL, (qn_feed){survey_part, &s, dtype}, tensor->bytes / s.size, err);
}
