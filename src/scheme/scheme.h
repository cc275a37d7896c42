/* A scheme: how one module is quantized, in the terms of compressed-tensors. */
#ifndef QN_SCHEME_SCHEME_H
#define QN_SCHEME_SCHEME_H

#include <stdbool.h>
#include <stddef.h>

enum { QN_MIN_BITS = 2, QN_MAX_BITS = 8, QN_NVFP4_GROUP = 16, QN_MX_GROUP = 32, QN_MAX_BLOCK = 4096 };

typedef enum { QN_TYPE_INT, QN_TYPE_FLOAT, QN_TYPES } qn_type;

/* What shares a scale. */
typedef enum {
    QN_STRATEGY_CHANNEL,      /* a row of a weight */
    QN_STRATEGY_GROUP,        /* `group_size` adjacent columns of a row */
    QN_STRATEGY_TENSOR,       /* everything */
    QN_STRATEGY_TENSOR_GROUP, /* a group, under one global scale for the tensor */
    QN_STRATEGY_BLOCK,        /* `block_rows` by `block_cols`; those at the edges may be smaller */
    QN_STRATEGY_TOKEN,        /* a row of activations */
    QN_STRATEGY_ATTN_HEAD,    /* one KV head of the cache */
    QN_STRATEGIES
} qn_strategy;

/* When an activation's scales are found: by calibration, at run time, or all but the global one at run time. */
typedef enum { QN_STATIC, QN_DYNAMIC, QN_LOCAL } qn_timing;

/* What a scale is stored as: the model's dtype, FP8 (for NVFP4), or a power of two (for the MX formats). */
typedef enum { QN_SCALE_REAL, QN_SCALE_E4M3, QN_SCALE_E8M0, QN_SCALE_TYPES } qn_scale_type;

/* One argument block. Fields that its strategy does not use are zero. */
typedef struct {
    int bits; /* zero: not quantized */
    bool symmetric;
    qn_strategy strategy;
    size_t group_size;
    qn_type type;
    size_t block_rows, block_cols;
    qn_timing timing;
    qn_scale_type scale_type;
} qn_quant_args;

/* How a weight lies on disk: what compressed-tensors calls a format. */
typedef enum {
    QN_STORAGE_PACKED,
    QN_STORAGE_INT,
    QN_STORAGE_FLOAT,
    QN_STORAGE_NAIVE,
    QN_STORAGE_NVFP4,
    QN_STORAGE_MXFP4,
    QN_STORAGE_MXFP6,
    QN_STORAGE_MXFP8,
    QN_STORAGES,
    /* None of those. The weight is times a stored vector, and the input is divided by that; codes end at -127, and
     * all scales are float32. */
    QN_STORAGE_BUNDLE = QN_STORAGES
} qn_storage;

/* The scheme of a KV cache has only `inputs`. Every other has `weights`. */
typedef struct {
    qn_quant_args weights, inputs;
    qn_storage storage;
} qn_scheme;

/* As recipes and config.json spell them. The name of QN_SCALE_REAL is NULL. */
extern const char *const qn_type_names[QN_TYPES];
extern const char *const qn_strategy_names[QN_STRATEGIES];
extern const char *const qn_scale_type_names[QN_SCALE_TYPES]; /* without "torch." */
extern const char *const qn_storage_names[QN_STORAGES];

static inline bool qn_scheme_is_bundled(const qn_scheme *scheme) {
    return scheme && scheme->storage == QN_STORAGE_BUNDLE;
}
static inline const char *qn_storage_name(qn_storage storage) {
    return storage == QN_STORAGE_BUNDLE ? "quern-bundle" : qn_storage_names[storage];
}

bool qn_args_equal(const qn_quant_args *a, const qn_quant_args *b);
bool qn_scheme_equal(const qn_scheme *a, const qn_scheme *b); /* NULL stands for "not quantized" */

typedef enum { QN_ROLE_WEIGHTS, QN_ROLE_INPUTS, QN_ROLE_CACHE } qn_role;

/* Gives NVFP4 its FP8 scales, which older recipes and checkpoints leave unsaid. */
void qn_args_complete(qn_quant_args *args);
/* Why these arguments describe nothing that can be stored and loaded in this role, with a remedy; or NULL. */
const char *qn_args_fault(const qn_quant_args *args, qn_role role);
/* Whether an activation's arguments store anything that only calibration can find. */
static inline bool qn_args_need_data(const qn_quant_args *args) { return args->bits && args->timing != QN_DYNAMIC; }

/* What llm-compressor chooses where a recipe names no format. */
qn_storage qn_default_storage(const qn_scheme *scheme);
bool qn_storage_fits(qn_storage storage, const qn_quant_args *weights);

#endif
