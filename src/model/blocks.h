/* The blocks that a layer is made of. Every float pointer here is on the device. */
#ifndef QN_MODEL_BLOCKS_H
#define QN_MODEL_BLOCKS_H

#include "model/arrangement.h"
#include "model/layer.h"
#include "model/table.h"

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

/* What outlasts a batch, with a row for every token of all samples. */
typedef enum {
    QN_STATE_HIDDEN, /* the residual stream */
    QN_STATE_KEYS,   /* these four are lent to later layers */
    QN_STATE_VALUES,
    QN_STATE_WINDOW_KEYS,
    QN_STATE_WINDOW_VALUES,
    QN_STATE_EMBEDDED, /* the first hidden states, if each layer needs them */
    QN_STATE_MERGED,   /* a tower's result, whose rows are tokens where those of the others are patches */
    /* Those above outlast a layer too. A resumed run finds them saved in this order. */
    QN_LASTING_STATES,
    QN_STATE_EXPERT_INPUT = QN_LASTING_STATES,
    QN_STATE_EXPERT_OUTPUT, /* where that is normed before it joins the stream */
    QN_STATE_LAYER_INPUT,
    QN_STATE_ANGLES, /* unless each token has a position of its own, the rows are the positions in a sample */
    QN_STATES
} qn_state;

static inline qn_state qn_lent_keys(const qn_dims *dims) { return dims->window ? QN_STATE_WINDOW_KEYS : QN_STATE_KEYS; }
static inline qn_state qn_lent_values(const qn_dims *dims) { return qn_lent_keys(dims) + 1; }

typedef struct {
    qn_table *tables[QN_STATES]; /* NULL if the model has no use for it */
    qn_route *routes;
    const qn_arrangement *arrangement;
} qn_states;

/* To which the experts add their results. */
static inline qn_table *qn_expert_output(const qn_states *states) {
    qn_table *own = states->tables[QN_STATE_EXPERT_OUTPUT];
    return own ? own : states->tables[QN_STATE_HIDDEN];
}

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
    size_t longest; /* of all samples */
    qn_tap tap;     /* `see` may be NULL */
    qn_stop *stop;  /* may be NULL */
} qn_pass;

static inline bool qn_pass_stopped(const qn_pass *pass) { return pass->stop && pass->stop->reached; }

/* The batch's rows in one of the states. */
static inline const float *qn_pass_read(const qn_pass *pass, qn_state state) {
    return qn_table_read(pass->states->tables[state], pass->batch.starts[0], pass->tokens);
}
static inline float *qn_pass_edit(const qn_pass *pass, qn_state state) {
    return qn_table_edit(pass->states->tables[state], pass->batch.starts[0], pass->tokens);
}
static inline float *qn_pass_overwrite(const qn_pass *pass, qn_state state) {
    return qn_table_overwrite(pass->states->tables[state], pass->batch.starts[0], pass->tokens);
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
