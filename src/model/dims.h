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
    QN_SCALED_TOKENS = 1 << 21, /* embeddings are multiplied by the root of their width */
    QN_OPEN_PICTURES = 1 << 22, /* under a window, a picture's tokens also see its later ones */

    QN_BIDIRECTIONAL = 1 << 23, /* a row sees its whole sample, so there is no cache */
    QN_FUSED_QKV = 1 << 24,
    QN_PLAIN_MLP = 1 << 25,     /* it has no gate */
    QN_LAYER_NORMS = 1 << 26,   /* they subtract the mean, and add a bias */
    QN_CLIPPED = 1 << 27,       /* each Linear has bounds on its input and its output */
    QN_POSITION_GRID = 1 << 28, /* a square table of positions is stretched over the picture */
    QN_STANDARDIZED = 1 << 29   /* pooled patches are shifted and scaled */
} qn_trait;

/* A tower's first layer embeds patches in one of two ways, and its last makes tokens of them in one of two. */
typedef enum { QN_BLOCKS, QN_CONVOLVED_PATCHES, QN_PROJECTED_PATCHES, QN_MERGER, QN_POOLER } qn_stage;

typedef struct {
    size_t side, frames; /* of a patch, in pixels */
    size_t merge;        /* patches along the side of a token */
    size_t tile;         /* tokens along the side of the squares that attention keeps within; zero for none */
    size_t positions;    /* rows of the table of positions, or of each axis's */
    size_t token_width;  /* the decoder's */
} qn_patches;

enum { QN_MAX_PLACEHOLDERS = 3, QN_MAX_LAYERS = 4096 };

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
    qn_stage stage;
    qn_patches patches; /* of a tower */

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
