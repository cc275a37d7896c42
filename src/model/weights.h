/* Bringing a bound model's weights to the device, as float32. No NaN or infinity gets through. */
#ifndef QN_MODEL_WEIGHTS_H
#define QN_MODEL_WEIGHTS_H

#include "compute/device.h"
#include "model/model.h"

typedef struct {
    const qn_module *module;
    QN_DEV float *weight, *bias;
} qn_weights;

/* Start from {0}. */
typedef struct {
    const qn_layer *layer;
    qn_weights slots[QN_MAX_SLOTS];
} qn_layer_weights;

/* Replaces the layer that `weights` holds, and keeps the buffers that fit. */
qn_status qn_layer_load(qn_layer_weights *weights, qn_device *device, const qn_layer *layer, qn_error *err);
void qn_layer_unload(qn_layer_weights *weights, qn_device *device);

/* How many of a module's rows to take at once, where the whole is not needed. A multiple of QN_PACKED_ROW_STEP. */
size_t qn_module_band(const qn_module *module);
/* For a packed module, `first_row` is a multiple of QN_PACKED_ROW_STEP. */
qn_status qn_module_load_rows(QN_DEV float *to, qn_device *device, const qn_module *module, size_t first_row,
                              size_t rows, qn_error *err);

/* Reads a module of an unquantized model, only to refuse NaN and infinity. */
qn_status qn_module_check(qn_device *device, const qn_module *module, qn_error *err);
/* Reads `count` elements of a tensor of real numbers, from element `first`, and refuses NaN and infinity. */
qn_status qn_tensor_read_finite(void *to, qn_device *device, const qn_tensor *tensor, size_t first, size_t count,
                                qn_error *err);

#endif
