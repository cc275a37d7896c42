/* Bringing a bound model's weights to the device, as float32. No NaN or infinity gets through. */
#ifndef QN_MODEL_WEIGHTS_H
#define QN_MODEL_WEIGHTS_H

#include "compute/device.h"
#include "model/model.h"

/* How a quantized checkpoint rounds a module's input. Start from {0}. */
typedef struct {
    bool active;
    qn_coding coding;
    qn_grids fixed; /* NULL unless its scales are static */
    float *factors; /* [cols], by which a bundle multiplies the input first; or NULL */
} qn_input_rounding;

qn_status qn_input_rounding_load(qn_input_rounding *out, const qn_module *module, qn_error *err);
void qn_input_rounding_apply(const qn_input_rounding *rounding, qn_device *device, QN_DEV float *y,
                             const QN_DEV float *x, qn_batch batch, size_t cols);
void qn_input_rounding_free(qn_input_rounding *rounding);

/* A tensor from the element `first` on, as the context of a feed. */
typedef struct {
    qn_device *device;
    const qn_tensor *tensor;
    size_t first;
} qn_tensor_part;

/* Lets the device fetch an unquantized weight early. `ahead` must stay in place until it is taken. */
void qn_module_read_ahead(qn_tensor_part *ahead, qn_device *device, const qn_module *module);
/* Loads the module's weight from there, if it is there. In any case `ahead` is free afterwards. */
bool qn_module_take_ahead(QN_DEV float *to, qn_tensor_part *ahead, const qn_module *module);

/* For a quantized module, `first_row` is a multiple of its qn_packed_row_step. */
qn_status qn_module_load_rows(QN_DEV float *to, qn_device *device, const qn_module *module, size_t first_row,
                              size_t rows, qn_error *err);
qn_status qn_module_load_bias(QN_DEV float *to, qn_device *device, const qn_module *module, qn_error *err);
qn_status qn_module_load_bounds(float to[QN_BOUNDS], const qn_module *module, qn_error *err); /* may be infinite */
/* The least number of rows, from `wanted` up, at which the module can be cut as it is stored. */
size_t qn_module_cut(const qn_module *module, size_t wanted);

/* Reads a tensor only to add a digest of it to `sum`, and if it is `checked` to refuse NaN and infinity. */
qn_status qn_tensor_survey(uint64_t *sum, qn_device *device, const qn_tensor *tensor, bool checked, qn_error *err);
/* The device's upload_feed, for a feed that reads `tensor`. */
qn_status qn_tensor_upload(QN_DEV float *to, qn_device *device, const qn_tensor *tensor, qn_feed from, size_t count,
                           qn_error *err);
/* Reads `count` elements of a tensor of real numbers, from element `first`, and refuses NaN and infinity. */
qn_status qn_tensor_read_finite(void *to, qn_device *device, const qn_tensor *tensor, size_t first, size_t count,
                                qn_error *err);

#endif
