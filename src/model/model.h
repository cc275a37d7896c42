/* A model: its family's description, filled in from config.json, and later bound to the tensors on disk. */
#ifndef QN_MODEL_MODEL_H
#define QN_MODEL_MODEL_H

#include "checkpoint/layout.h"
#include "checkpoint/source.h"
#include "model/rope.h"

typedef struct qn_layer qn_layer;
typedef struct qn_module qn_module;

/* What a module is taken to be for, in a model without a family. */
typedef enum {
    QN_DUTY_DECODER, /* in a layer of the main stack */
    QN_DUTY_EXPERT,  /* likewise, in one of many numbered experts */
    QN_DUTY_ROUTER,
    QN_DUTY_HEAD,
    QN_DUTY_DRAFT, /* in a layer for multi-token prediction */
    QN_DUTY_ASIDE  /* in a tower or a projector, or outside all layers */
} qn_duty;

struct qn_module {
    char *name;
    const char *class_name;
    qn_module_kind kind;
    size_t index;      /* in the model's list */
    size_t rows, cols; /* a norm has one column */
    bool has_bias;
    /* Only in a model without a family. `name` is the file's, and the aliases are what loaders may call it. */
    qn_duty duty;
    qn_strings aliases;

    const qn_layer *layer; /* NULL outside the layers */
    int slot;
    /* vLLM makes one layer of the Linears in the ring of `next_fused`, which for other modules is NULL. */
    const char *fused_as;
    const qn_module *next_fused;
    size_t fused_position; /* in vLLM's order */
    /* For a Linear or a cache. The leader is the first that has the same input, and may be this one. */
    const qn_module *producer, *leader;
    qn_fold fold;
    bool smoothable; /* it feeds a Linear, and all that it feeds can take a scale on its channels */

    /* Once bound. In a quantized checkpoint, a module with a scheme has `parts` in place of `weight`. */
    const qn_tensor *weight, *bias;
    const qn_scheme *scheme;
    const qn_tensor *parts[QN_PARTS];
    qn_dtype dtype;
};

struct qn_layer {
    size_t index, window;
    const qn_module *slots[QN_MAX_SLOTS]; /* NULL where there is none */
};

typedef struct {
    qn_source *source;
    qn_config config;
    /* NULL if quern cannot run the model. Then there are no layers, norms or rope, and of the dims only `tied`; the
     * store is open from the start; and the head and the embedding may be NULL, unless they are tied. */
    const qn_family *family;
    qn_dims dims;
    qn_rope rope;
    qn_layer *layers;
    qn_module *modules; /* in the order of use */
    size_t module_count;
    const qn_module *embedding, *final_norm, *head;
    qn_layer ends; /* holds the head in a slot, so that its input can be observed like any other */

    /* Without a family */
    char *why_unknown; /* "place: cause" */
    char *wrappers;    /* the words that loaders may add to the start of a name or drop, separated by blanks */
    bool has_conv1d;

    /* Once bound */
    qn_store *store;
    bool head_shared; /* the head has no weight but the embedding's; only a guess until the weights are fetched */
    bool runs_in_f16;
    const qn_tensor **extras; /* tensors that belong to no module */
    size_t extra_count;
} qn_model;

/* Describes a folder or a hub model from its config.json alone, or if no family fits from the headers of its tensors,
 * with a warning. `monitor` must outlive it. */
qn_status qn_model_open_for(qn_model **out, const char *name, qn_source_need need, qn_monitor *monitor, qn_error *err);
qn_status qn_model_open(qn_model **out, const char *name, qn_monitor *monitor, qn_error *err); /* with side files */
/* Finds each module's tensors, from the headers alone. A quantized checkpoint needs `schemes`, one or NULL for each
 * module, which must outlive the model. */
qn_status qn_model_bind(qn_model *model, const qn_scheme *const *schemes, qn_monitor *monitor, qn_error *err);
/* Makes a bound model's weights readable, downloading them if need be. */
qn_status qn_model_fetch(qn_model *model, qn_monitor *monitor, qn_error *err);
void qn_model_close(qn_model *model);

static inline bool qn_module_is_head(const qn_module *module) {
    return module->duty == QN_DUTY_HEAD || qn_ends_with(module->name, "lm_head");
}

/* Whether it is a k_proj whose output serves as the values too. */
static inline bool qn_module_lacks_values(const qn_module *module) {
    const qn_module *next = module->next_fused;
    return next && module->fused_position == 1 && !next->fused_position && qn_ends_with(module->name, "k_proj");
}

static inline qn_shape qn_module_shape(const qn_module *module) {
    return module->kind == QN_NORM ? QN_VECTOR(module->rows) : QN_MATRIX(module->rows, module->cols);
}

static inline qn_layout qn_module_layout(const qn_module *module, const qn_scheme *scheme) {
    return (qn_layout){module->name, scheme, module->rows, module->cols, module->dtype};
}

#endif
