/* A matrix that is visited in bands of rows, whether it lies on the device or is read from disk for each visit. */
#ifndef QN_MODEL_MATRIX_H
#define QN_MODEL_MATRIX_H

#include "model/weights.h"

typedef struct {
    qn_device *device;
    size_t rows, cols;
    size_t band;                /* rows at a time */
    const QN_DEV float *values; /* all of them, or else... */
    const qn_module *module;    /* ...where they are stored */
    QN_DEV float *buffer;
    const float *factors;  /* [cols] or NULL: what the columns of a stored one are multiplied by */
    QN_DEV float *rounded; /* NULL, or where its values go as they are written; it may be `values` */
} qn_matrix;

/* Bands are cut where `coding` allows. */
qn_matrix qn_matrix_of_values(qn_device *device, const QN_DEV float *values, size_t rows, size_t cols,
                              const qn_coding *coding);
qn_matrix qn_matrix_of_module(qn_device *device, const qn_module *module, const qn_coding *coding);
void qn_matrix_close(qn_matrix *matrix);

static inline size_t qn_matrix_height(const qn_matrix *matrix, size_t first_row) {
    return qn_min(matrix->band, matrix->rows - first_row);
}
/* The band from `first_row`, which holds until the next call. */
qn_status qn_matrix_band(const QN_DEV float **out, qn_matrix *matrix, size_t first_row, qn_error *err);

#endif
