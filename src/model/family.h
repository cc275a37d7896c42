/* What a model family states about itself. Names, shapes and wiring are data, and default mappings, serving checks
 * and the ignore list follow from them. Only new mathematics needs a new forward function. */
#ifndef QN_MODEL_FAMILY_H
#define QN_MODEL_FAMILY_H

#include "checkpoint/config.h"

/* QN_CACHE is the keys or the values on their way into the KV cache. They have no weight, but may have scales. */
typedef enum { QN_EMBEDDING, QN_NORM, QN_LINEAR, QN_CACHE } qn_module_kind;

typedef enum {
    QN_DIM_HIDDEN,
    QN_DIM_QUERIES,
    QN_DIM_KEYS,
    QN_DIM_KV_HEADS,
    QN_DIM_HEAD,
    QN_DIM_MLP,
    QN_DIM_VOCAB
} qn_dim;

/* Options of config.json that add tensors. */
typedef enum { QN_QKV_BIAS = 1, QN_OUTPUT_BIAS = 2, QN_MLP_BIAS = 4, QN_QK_NORM = 8 } qn_trait;

/* How a scale on a Linear's input channels is undone in the module that produces them. */
typedef enum {
    QN_FOLD_NONE,    /* it cannot be */
    QN_FOLD_CHANNEL, /* channel i is the producer's gain i, or its row i and bias i */
    QN_FOLD_KV_HEADS /* the same, but query heads share the rows of their KV head */
} qn_fold;

/* Slots are numbered from 1, in the order in which a layer uses them. */
enum { QN_NO_SLOT = 0, QN_MAX_SLOTS = 32 };

/* A place for a module in each layer. */
typedef struct {
    const char *name; /* within the layer */
    qn_module_kind kind;
    qn_dim rows, cols; /* a norm has only rows; those of a cache are its heads */
    unsigned only_if;  /* traits without which the module is absent */
    unsigned bias_if;  /* traits with which it has a bias */
    int fed_by;        /* Linears that are fed by one slot have the same input */
    qn_fold fold;
    const char *fused_as; /* vLLM makes one layer of the Linears that give the same name */
} qn_slot;

typedef struct {
    size_t layers, hidden, mlp, vocab, heads, kv_heads, head_dim;
    size_t positions; /* that the model was made for */
    float norm_epsilon;
    unsigned traits;
    bool tied;
} qn_dims;

typedef struct qn_pass qn_pass;

typedef struct {
    const char *model_type;
    const char *class_name, *norm_class;
    const char *embedding, *layer_prefix, *final_norm, *head; /* module names */
    const qn_slot *slots;
    size_t slot_count;
    /* What transformers assumes where config.json is silent. Zero: it follows from the other sizes. */
    size_t default_kv_heads, default_head_dim, default_positions;
    void (*check)(qn_settings *config); /* refuses the options that `forward` lacks */
    unsigned (*read_traits)(qn_settings *config);
    size_t (*read_window)(qn_settings *config, size_t layer); /* zero for full attention; may be NULL */
    size_t (*work_per_token)(const qn_dims *dims);            /* the floats that `forward` needs in pass->work */
    void (*forward)(const qn_pass *pass);
} qn_family;

extern const qn_family qn_family_llama, qn_family_mistral, qn_family_qwen2, qn_family_qwen3;

/* The family that config.json names. */
qn_status qn_family_find(const qn_family **out, const qn_config *config, qn_error *err);
void qn_dims_read(qn_dims *dims, const qn_family *family, qn_settings *config);
size_t qn_dims_size(const qn_dims *dims, qn_dim dim);

#endif
