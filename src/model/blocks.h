/* The blocks that forward functions are made of. Every float pointer here is on the device. */
#ifndef QN_MODEL_BLOCKS_H
#define QN_MODEL_BLOCKS_H

#include "model/weights.h"

/* Sees the input of each Linear and each cache, [tokens, module->cols]. */
typedef struct {
    void (*see)(void *context, const qn_module *module, const float *input, qn_batch batch);
    void *context;
} qn_tap;

/* One batch on its way through one layer. */
struct qn_pass {
    qn_device *device;
    const qn_dims *dims;
    const qn_layer_weights *weights;
    qn_batch batch;
    size_t tokens;
    float *hidden; /* [tokens, dims->hidden]: the residual stream, which the layer updates */
    float *work;
    float *rounded; /* room for the widest input, if the model quantizes any */
    const float *angles;
    qn_tap tap; /* `see` may be NULL */
};

typedef struct {
    int q, k, v, q_norm, k_norm, keys, values, out; /* the norms may be absent */
} qn_attention_slots;

typedef struct {
    int gate, up, down;
} qn_mlp_slots;

void qn_block_norm(const qn_pass *pass, int slot, float *y, const float *x, size_t rows);

/* These add their result to the residual stream. `work` holds as many floats per token as their *_work says. */
void qn_block_attention(const qn_pass *pass, qn_attention_slots slots, const float *x, float *work);
size_t qn_block_attention_work(const qn_dims *dims);
void qn_block_gated_mlp(const qn_pass *pass, qn_mlp_slots slots, const float *x, float *work);
size_t qn_block_gated_mlp_work(const qn_dims *dims);

#endif
