/* What config.json says of a layer: its sizes, its constants, and which parts it has. */
#ifndef QN_MODEL_DIMS_H
#define QN_MODEL_DIMS_H

#include "compute/device.h"
#include "model/rope.h"

typedef enum {
    /* A layer mixes tokens in one of these ways... */
    QN_ATTENTION = 1 << 0,
    QN_DELTA_RULE = 1 << 1,
    QN_SHORT_CONV = 1 << 2,
    /* ...and then has either of these, or both. */
    QN_MLP = 1 << 3,
    QN_EXPERTS = 1 << 4,

    QN_QKV_BIAS = 1 << 5,
    QN_OUTPUT_BIAS = 1 << 6,
    QN_MLP_BIAS = 1 << 7,
    QN_CONV_BIAS = 1 << 8,
    QN_ROUTING_BIAS = 1 << 9,

    QN_QK_NORM = 1 << 10,
    QN_VALUE_NORM = 1 << 11,     /* it has no gain */
    QN_GATED_QUERIES = 1 << 12,  /* each head's query is followed by a gate on its output */
    QN_KEYS_AS_VALUES = 1 << 13, /* the values are the keys, before their norm */
    QN_BORROWS_CACHE = 1 << 14,  /* it takes the keys and values of the last layer of its window that has any */
    QN_LENDS_CACHE = 1 << 15,    /* it is that layer; no family need say so */

    QN_POST_NORMS = 1 << 16,    /* each branch is normed before it joins the residual stream */
    QN_GATED_MLP = 1 << 17,     /* one sigmoid scales the MLP's output for each token */
    QN_EXPERT_NORMS = 1 << 18,  /* the router, the experts and the MLP have norms of their own */
    QN_LAYER_INPUTS = 1 << 19,  /* each layer gets an embedding of its own */
    QN_SCALED_STREAM = 1 << 20, /* one stored number scales the layer's output */
    QN_SCALED_TOKENS = 1 << 21  /* embeddings are multiplied by the root of their width */
} qn_trait;

enum { QN_MAX_PLACEHOLDERS = 3 };

typedef struct {
    unsigned traits;
    size_t layers, hidden, mlp, vocab;
    size_t positions; /* that the model was made for */
    bool tied;
    qn_activation activation;
    float norm_epsilon;
    float norm_offset; /* norms multiply by this plus their weight */
    float logit_cap;   /* zero for none */

    size_t heads, kv_heads, head_dim;
    size_t window;     /* zero for full attention */
    float score_scale; /* zero for the inverse root of head_dim */
    qn_rope_settings rope;

    size_t taps;         /* of a convolution */
    qn_delta_rule delta; /* only its sizes */
    qn_routing routing;  /* without its tensors */
    size_t expert_mlp;
    size_t layer_input, layer_input_vocab;

    /* Ids that stand for pictures and sound. Without those, they are embedded as `blank`. */
    size_t placeholders[QN_MAX_PLACEHOLDERS], placeholder_count, blank;
} qn_dims;

static inline bool qn_dims_have(const qn_dims *dims, unsigned traits) { return (dims->traits & traits) == traits; }

/* Reads the keys that all families share. `dims` holds the family's defaults, where zero means that the key is
 * required or follows from others. */
void qn_dims_read(qn_dims *dims, qn_settings *config);
/* Refuses sizes that do not fit each other, or that pass quern's limits. */
void qn_dims_check(const qn_dims *dims, qn_settings *config);

/* For the families' readers */

/* `traits` if the key is true, and otherwise none. */
unsigned qn_traits_if(qn_settings *config, const char *key, bool fallback, unsigned traits);
/* Whether `layer_types` calls the layer `special` rather than "full_attention". `fallback` serves without that key. */
bool qn_layer_is(qn_settings *config, size_t layer, const char *special, bool fallback);
/* Whether the key holds a list with this number. */
bool qn_layer_is_listed(qn_settings *config, const char *key, size_t layer);
/* The key `sliding_window`: `fallback` if it is absent, and none (zero) if it is null. */
size_t qn_read_window(qn_settings *config, size_t fallback);
/* The keys num_experts_per_tok and moe_intermediate_size, over the defaults in `dims`. */
void qn_read_expert_sizes(qn_dims *dims, qn_settings *config);

#endif
