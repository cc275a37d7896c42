#include "checkpoint/packed.h"

enum { CODES, SCALES, ZEROS, PARTS };

static const char *const SUFFIXES[PARTS] = {"weight_packed", "weight_scale", "weight_zero_point"};
static const char SHAPE_SUFFIX[] = "weight_shape";

typedef struct {
    qn_dtype dtype;
    qn_shape shape;
    size_t bytes;
} layout;

static size_t part_count(const qn_int_format *format) { return format->symmetric ? ZEROS : PARTS; }

static layout layout_of(size_t part, const qn_int_format *format, size_t rows, size_t cols) {
    qn_dtype dtype = part == SCALES ? format->dtype : QN_I32;
    size_t height = part == ZEROS ? qn_int_words(rows, format->bits) : rows;
    size_t width = part == CODES ? qn_int_words(cols, format->bits) : cols / format->unit;
    return (layout){dtype, QN_MATRIX(height, width), height * width * qn_dtype_size(dtype)};
}

qn_status qn_packed_declare(qn_writer *writer, const char *module, const qn_int_format *format, size_t rows,
                            size_t cols, qn_error *err) {
    qn_status rc = qn_writer_declare(writer, qn_tensor_name_of(module, SHAPE_SUFFIX).text, QN_I64, QN_VECTOR(2), err);
    for (size_t i = 0; !rc && i < part_count(format); i++) {
        layout part = layout_of(i, format, rows, cols);
        rc = qn_writer_declare(writer, qn_tensor_name_of(module, SUFFIXES[i]).text, part.dtype, part.shape, err);
    }
    return rc;
}

qn_status qn_packed_append(qn_writer *writer, const char *module, const qn_packed *part, size_t first_row,
                           size_t total_rows, qn_error *err) {
    const void *data[PARTS] = {part->codes, part->scales, part->zeros};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < part_count(&part->format); i++)
        rc = qn_writer_append(writer, qn_tensor_name_of(module, SUFFIXES[i]).text, data[i],
                              layout_of(i, &part->format, part->rows, part->cols).bytes, err);
    if (rc || first_row + part->rows < total_rows) return rc;
    uint64_t shape[2] = {total_rows, part->cols};
    return qn_writer_append(writer, qn_tensor_name_of(module, SHAPE_SUFFIX).text, shape, sizeof shape, err);
}

bool qn_packed_exists(const qn_store *store, const char *module) {
    return qn_store_find(store, module, SUFFIXES[CODES]) != NULL;
}

static bool fits(const qn_tensor *const tensors[PARTS], const qn_int_format *format, size_t rows, size_t cols) {
    if (cols % format->unit || (format->symmetric && tensors[ZEROS])) return false;
    for (size_t i = 0; i < part_count(format); i++) {
        layout part = layout_of(i, format, rows, cols);
        if (!tensors[i] || tensors[i]->dtype != part.dtype || !qn_shape_equal(tensors[i]->shape, part.shape))
            return false;
    }
    return true;
}

qn_status qn_packed_find(qn_packed_tensors *out, const qn_store *store, const char *module, size_t rows, size_t cols,
                         const qn_scheme *schemes, size_t scheme_count, qn_error *err) {
    if (qn_store_find(store, module, "weight_g_idx"))
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: %s has reordered groups (weight_g_idx); evaluate it with transformers", store->folder,
                       module);
    const qn_tensor *tensors[PARTS];
    for (size_t i = 0; i < PARTS; i++) tensors[i] = qn_store_find(store, module, SUFFIXES[i]);
    for (size_t i = 0; tensors[SCALES] && qn_dtype_is_real(tensors[SCALES]->dtype) && i < scheme_count; i++) {
        qn_int_format format = qn_int_format_of(&schemes[i].weights, cols, tensors[SCALES]->dtype);
        if (!fits(tensors, &format, rows, cols)) continue;
        *out = (qn_packed_tensors){format, tensors[CODES], tensors[SCALES], tensors[ZEROS], NULL};
        return qn_store_require(&out->shape, store, module, SHAPE_SUFFIX, QN_VECTOR(2), err);
    }
    return qn_fail(err, QUERN_EINPUT,
                   "%s: the tensors of %s fit no scheme in quantization_config; quantize the model again",
                   store->folder, module);
}

qn_status qn_packed_read(const qn_packed *part, const qn_packed_tensors *tensors, size_t first_row, qn_error *err) {
    const qn_tensor *from[PARTS] = {tensors->codes, tensors->scales, tensors->zeros};
    void *to[PARTS] = {part->codes, part->scales, part->zeros};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < part_count(&part->format); i++)
        rc = qn_tensor_read(from[i], layout_of(i, &part->format, first_row, part->cols).bytes, to[i],
                            layout_of(i, &part->format, part->rows, part->cols).bytes, err);
    return rc;
}
