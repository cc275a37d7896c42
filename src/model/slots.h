/* The places that a module can have in a model. One table gives each its usual name, its shape, the traits that call
 * for it, and its wiring. Default mappings, the checks on given ones and the serving rules all follow from that. */
#ifndef QN_MODEL_SLOTS_H
#define QN_MODEL_SLOTS_H

#include "model/dims.h"

/* clang-format off */
typedef enum {
    QN_NO_SLOT,
    /* Around the layers */
    QN_TOKENS, QN_INPUT_TABLE, QN_INPUT_PROJECTION, QN_INPUT_PROJECTION_NORM, QN_FINAL_NORM, QN_HEAD,
    /* In a layer, each after those that feed it */
    QN_MIX_NORM,
    QN_Q, QN_K, QN_V, QN_QKV, QN_Q_NORM, QN_K_NORM, QN_KEYS, QN_VALUES, QN_O,
    QN_DELTA_QKV, QN_DELTA_Z, QN_DELTA_B, QN_DELTA_A, QN_DELTA_TAPS, QN_DELTA_RATE, QN_DELTA_BIAS, QN_DELTA_NORM,
    QN_DELTA_OUT,
    QN_CONV_IN, QN_CONV_TAPS, QN_CONV_OUT,
    QN_POST_MIX_NORM,
    QN_FEED_NORM, QN_GATE, QN_UP, QN_DOWN, QN_MLP_GATE, QN_POST_MLP_NORM,
    QN_ROUTER_NORM, QN_ROUTER, QN_ROUTER_BIAS, QN_ROUTER_GAINS, QN_EXPERT_NORM, QN_POST_EXPERT_NORM,
    QN_POST_FEED_NORM,
    QN_INPUT_GATE, QN_INPUT_OUT, QN_POST_INPUT_NORM,
    QN_STREAM_SCALE,
    /* In a tower's first layer, and in its last */
    QN_PATCH_KERNEL, QN_GRID_TABLE, QN_PATCH_PROJECTION, QN_AXIS_TABLES,
    QN_MERGE_NORM, QN_MERGE_UP, QN_MERGE_DOWN, QN_POOL_BIAS, QN_POOL_SCALE, QN_POOL_OUT,
    /* In each expert */
    QN_EXPERT_GATE, QN_EXPERT_UP, QN_EXPERT_DOWN,
    QN_SLOTS
} qn_slot_id;
/* clang-format on */

enum { QN_EXPERT_SLOTS = QN_SLOTS - QN_EXPERT_GATE };

typedef enum {
    QN_EMBEDDING,
    QN_NORM,
    QN_LINEAR,
    QN_CACHE,       /* the keys or the values on their way into the KV cache; no weight, but perhaps scales */
    QN_CONVOLUTION, /* depthwise, with `cols` taps; or a tower's over whole patches */
    QN_PARAMETER    /* a vector or a table that is stored under the name itself, with no ".weight" */
} qn_module_kind;

typedef enum {
    QN_DIM_ONE,
    QN_DIM_HIDDEN,
    QN_DIM_THRICE_HIDDEN,
    QN_DIM_VOCAB,
    QN_DIM_QUERIES, /* with their gates */
    QN_DIM_MIXED,
    QN_DIM_KEYS,
    QN_DIM_QKV,
    QN_DIM_KV_HEADS,
    QN_DIM_HEAD,
    QN_DIM_DELTA_QKV,
    QN_DIM_DELTA_VALUES,
    QN_DIM_DELTA_HEADS,
    QN_DIM_DELTA_HEAD,
    QN_DIM_TAPS,
    QN_DIM_MLP,
    QN_DIM_EXPERTS,
    QN_DIM_EXPERT_MLP,
    QN_DIM_INPUT,
    QN_DIM_ALL_INPUTS,
    QN_DIM_INPUT_VOCAB,
    QN_DIM_PATCH, /* its values */
    QN_DIM_GRID,
    QN_DIM_BOTH_AXES,
    QN_DIM_SQUARE, /* a token's patches, side by side */
    QN_DIM_TOKEN
} qn_dim;

/* How a scale on a Linear's input channels is undone in the module that produces them. */
typedef enum {
    QN_FOLD_NONE,     /* it cannot be */
    QN_FOLD_CHANNEL,  /* channel i is the producer's gain i, or its row i and bias i */
    QN_FOLD_KV_HEADS, /* the same in its last rows, and query heads share those of their KV head */
    QN_FOLD_MIDDLE    /* the same, within the second third of the producer's rows */
} qn_fold;

typedef struct {
    const char *name; /* within the layer, the expert or the stack of layers */
    qn_module_kind kind;
    qn_dim rows, cols;        /* the rows of a cache are its heads */
    unsigned only_if, unless; /* it needs all of the first traits, and none of the second */
    unsigned bias_if;
    qn_slot_id fed_by, or_by; /* the first that the layer has; Linears that one slot feeds have the same input */
    qn_fold fold;
    unsigned rigid_if;    /* traits that rule out the fold */
    const char *fused_as; /* vLLM makes one layer of the Linears that give the same name */
    bool delicate;        /* presets leave it as it is: it is tiny, and its errors last from token to token */
    bool routes;          /* it weighs experts, and no engine takes it quantized */
    bool attends;         /* it leads the Linears that feed attention */
    bool ends_block;      /* its output is that of the mixer or the MLP */
    qn_stage stage;
} qn_slot;

extern const qn_slot qn_slots[QN_SLOTS];

static inline bool qn_slot_is_used(qn_slot_id slot, const qn_dims *dims) {
    const qn_slot *s = &qn_slots[slot];
    return s->stage == dims->stage && qn_dims_have(dims, s->only_if) && !(dims->traits & s->unless);
}

/* What is added to a norm's weight. That of the delta rule is plain in every family. */
static inline float qn_slot_offset(qn_slot_id slot, const qn_dims *dims) {
    return qn_slots[slot].kind == QN_NORM && slot != QN_DELTA_NORM ? dims->norm_offset : 0;
}

size_t qn_dims_size(const qn_dims *dims, qn_dim dim);

#endif
