/* One layer's weights on the device. Each slot has one buffer, so of the experts it holds the one last asked for. */
#ifndef QN_MODEL_LAYER_H
#define QN_MODEL_LAYER_H

#include "base/prefetch.h"
#include "model/weights.h"

typedef struct {
    const qn_module *module;
    QN_DEV float *weight, *bias;
    qn_input_rounding input;
    float bounds[QN_BOUNDS]; /* if it is clipped */
} qn_weights;

/* Start from {0}, and set the device. */
typedef struct {
    qn_device *device;
    const qn_layer *layer;
    qn_weights slots[QN_SLOTS];
    float **factors; /* for each place: NULL, or the factors of an expert's rows and then of its columns */
    qn_tensor_part ahead[QN_SLOTS]; /* of the next layer, or the next expert */
    qn_prefetch prefetch;           /* of the next layer */
} qn_layer_weights;

/* Turns to another layer, and keeps the buffers that fit it. Nothing is read yet. */
qn_status qn_layer_begin(qn_layer_weights *weights, const qn_layer *layer, qn_error *err);
/* The same, and reads all but the experts. The next layer is then read ahead, so `weights` must not move. */
qn_status qn_layer_load(qn_layer_weights *weights, const qn_layer *layer, qn_error *err);
/* Makes weights->slots[module->slot] hold this module of the layer, with every rescaling so far. */
qn_status qn_layer_fetch(qn_layer_weights *weights, const qn_module *module, qn_error *err);
/* Multiplies the module's rows, with its bias, and its columns. Either may be NULL. */
qn_status qn_layer_rescale(qn_layer_weights *weights, const qn_module *module, const float *rows, const float *cols,
                           qn_error *err);
/* Makes the loaded layer a copy of another's loading of it, with every rescaling so far. */
qn_status qn_layer_follow(qn_layer_weights *weights, const qn_layer_weights *other, qn_error *err);
void qn_layer_unload(qn_layer_weights *weights);

/* The most floats that the layer takes on the device. */
size_t qn_layer_floats(const qn_layer *layer);
size_t qn_layer_factor_bytes(const qn_layer *layer); /* on the host, once all its experts are rescaled */

#endif
