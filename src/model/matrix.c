#include "model/matrix.h"

/* A band from disk should stay in the cache between its reading and its rounding. */
enum { STORED_BAND = 1 << 20, LOADED_BAND = 1 << 24 };

static size_t band_of(size_t elements, size_t rows, size_t cols, const qn_coding *coding) {
    size_t step = qn_packed_row_step(coding);
    return qn_min(rows, qn_ceil_div(qn_ceil_div(elements, cols), 2 * step) * 2 * step);
}

qn_matrix qn_matrix_of_values(qn_device *device, const float *values, size_t rows, size_t cols,
                              const qn_coding *coding) {
    return (qn_matrix){device, rows, cols, band_of(LOADED_BAND, rows, cols, coding), .values = values};
}

qn_matrix qn_matrix_of_module(qn_device *device, const qn_module *module, const qn_coding *coding) {
    size_t band = qn_module_cut(module, band_of(STORED_BAND, module->rows, module->cols, coding));
    return (qn_matrix){device, module->rows, module->cols, band, .module = module};
}

void qn_matrix_close(qn_matrix *matrix) {
    matrix->device->release(matrix->device, matrix->buffer);
    matrix->buffer = NULL;
}

qn_status qn_matrix_band(const float **out, qn_matrix *matrix, size_t first_row, qn_error *err) {
    qn_device *device = matrix->device;
    if (matrix->values) {
        *out = matrix->values + first_row * matrix->cols;
        return QUERN_OK;
    }
    if (!matrix->buffer && !(matrix->buffer = device->alloc(device, matrix->band * matrix->cols, sizeof(float))))
        return qn_fail_memory(err);
    *out = matrix->buffer;
    size_t rows = qn_matrix_height(matrix, first_row);
    qn_status rc = qn_module_load_rows(matrix->buffer, device, matrix->module, first_row, rows, err);
    if (!rc && matrix->factors) device->scale_columns(device, matrix->buffer, matrix->factors, rows, matrix->cols);
    return rc;
}
