/* The blocks that a layer is made of. Every float pointer here is on the device. */
#ifndef QN_MODEL_BLOCKS_H
#define QN_MODEL_BLOCKS_H

#include "model/arrangement.h"
#include "model/layer.h"

/* Sees the input of each Linear and each cache, [tokens, module->cols]. */
typedef struct {
    void (*see)(void *context, const qn_module *module, const float *input, qn_batch batch);
    void *context;
} qn_tap;

/* Spares a pass its costly steps once a Linear has seen its input. What it then leaves in the states means nothing. */
typedef struct {
    const qn_module *module;
    bool reached;
} qn_stop;

/* What outlasts a batch. Each has a row for every token of all samples, or is NULL if the model has no use for it. */
typedef struct {
    float *hidden; /* the residual stream */
    float *expert_input;
    float *expert_output; /* where that is normed before it joins the stream */
    qn_route *routes;
    float *layer_input;
    float *keys[2], *values[2]; /* that are lent, without and with a window */
    float *merged;              /* a tower's result, whose rows are tokens where those of the others are patches */
    const qn_arrangement *arrangement;
} qn_states;

/* One batch on its way through one layer. */
typedef struct {
    qn_device *device;
    const qn_dims *dims;
    qn_layer_weights *weights;
    const qn_states *states;
    qn_batch batch;
    size_t tokens;
    float *work;
    float *rounded; /* room for the widest input, if the model quantizes or clips any */
    const float *angles;
    qn_tap tap;    /* `see` may be NULL */
    qn_stop *stop; /* may be NULL */
} qn_pass;

static inline bool qn_pass_stopped(const qn_pass *pass) { return pass->stop && pass->stop->reached; }

/* The batch's rows in one of the states. */
static inline float *qn_pass_rows(const qn_pass *pass, float *state, size_t width) {
    return state + pass->batch.starts[0] * width;
}
static inline bool qn_pass_has(const qn_pass *pass, qn_slot_id slot) { return pass->weights->layer->places[slot]; }
static inline const float *qn_pass_weight(const qn_pass *pass, qn_slot_id slot) {
    return pass->weights->slots[slot].weight; /* NULL if the layer has no such module */
}

/* Where a block's result goes. It may be the block's input. */
typedef struct {
    float *y;
    bool accumulate;
} qn_sink;

static inline qn_sink qn_into(float *y) { return (qn_sink){y, false}; }

/* Shows a module's input to the tap, and returns it as the module takes it: rounded into `room`, or as it was. */
const float *qn_block_input(const qn_pass *pass, qn_slot_id slot, float *room, const float *x);
void qn_block_linear(const qn_pass *pass, qn_slot_id slot, qn_sink out, const float *x);
qn_norm qn_pass_norm(const qn_pass *pass, qn_slot_id slot);
void qn_block_norm(const qn_pass *pass, qn_slot_id slot, float *y, const float *x);        /* of whole tokens */
static inline void qn_block_copy(const qn_pass *pass, float *y, qn_view x, size_t width) { /* likewise */
    pass->device->gate(pass->device, y, QN_IDENTITY, x, (qn_view){0}, pass->tokens, width);
}

/* Each of these needs as many floats of `work` for each token as its *_work says. */
typedef void qn_block(const qn_pass *pass, qn_sink out, const float *x, float *work);

qn_block qn_block_attention, qn_block_delta_rule, qn_block_short_conv, qn_block_mlp, qn_block_expert;
size_t qn_block_attention_work(const qn_dims *dims);
size_t qn_block_delta_rule_work(const qn_dims *dims);
size_t qn_block_short_conv_work(const qn_dims *dims);
static inline size_t qn_block_mlp_work(const qn_dims *dims) {
    return qn_dims_have(dims, QN_PLAIN_MLP) ? dims->mlp : 2 * dims->mlp;
}
static inline size_t qn_block_expert_work(const qn_dims *dims) { return 2 * dims->expert_mlp; }

/* A tower's first and last layers are one block each. They may use all of pass->work: twice the hidden size for each
 * patch, or a patch's values if those are more. */
void qn_block_patches(const qn_pass *pass);
void qn_block_merger(const qn_pass *pass);
void qn_block_pooler(const qn_pass *pass);

#endif
