/* A model: its family's description, filled in from config.json, and later bound to the tensors on disk. */
#ifndef QN_MODEL_MODEL_H
#define QN_MODEL_MODEL_H

#include "checkpoint/packed.h"
#include "checkpoint/source.h"
#include "model/rope.h"

typedef struct qn_layer qn_layer;
typedef struct qn_module qn_module;

struct qn_module {
    char *name;
    const char *class_name;
    qn_module_kind kind;
    size_t index;      /* in the model's list */
    size_t rows, cols; /* a norm has one column */
    bool has_bias;

    const qn_layer *layer; /* NULL outside the layers */
    int slot;
    const char *fused_as;
    /* For a Linear. The leader is the first that has the same input, and may be this one. */
    const qn_module *producer, *leader;
    qn_fold fold;

    /* Once bound. A quantized checkpoint has `packed` in place of `weight`. */
    const qn_tensor *weight, *bias;
    qn_packed_tensors packed;
};

struct qn_layer {
    size_t index, window;
    const qn_module *slots[QN_MAX_SLOTS]; /* NULL where there is none */
};

typedef struct {
    qn_source *source;
    qn_config config;
    const qn_family *family;
    qn_dims dims;
    qn_rope rope;
    qn_layer *layers;
    qn_module *modules; /* in the order of use */
    size_t module_count;
    const qn_module *embedding, *final_norm, *head;

    /* Once bound */
    qn_store *store;
    bool head_shared;         /* the head has no weight but the embedding's */
    const qn_tensor **extras; /* tensors that belong to no module */
    size_t extra_count;
} qn_model;

/* Describes a folder or a hub model from its config.json alone. `monitor` must outlive it. */
qn_status qn_model_open(qn_model **out, const char *name, qn_monitor *monitor, qn_error *err);
/* Fetches the weights if need be, and finds each module's tensors. Reads headers, and a tied head's spare copy. */
qn_status qn_model_bind(qn_model *model, qn_monitor *monitor, qn_error *err);
void qn_model_close(qn_model *model);

static inline qn_shape qn_module_shape(const qn_module *module) {
    return module->kind == QN_NORM ? QN_VECTOR(module->rows) : QN_MATRIX(module->rows, module->cols);
}

#endif
