/* A model: its family's description, filled in from config.json, and later bound to the tensors on disk. */
#ifndef QN_MODEL_MODEL_H
#define QN_MODEL_MODEL_H

#include "checkpoint/layout.h"
#include "checkpoint/source.h"
#include "model/family.h"

typedef struct qn_layer qn_layer;
typedef struct qn_module qn_module;

typedef enum {
    QN_DUTY_DECODER, /* in or around the main stack of layers */
    QN_DUTY_EXPERT,  /* in one of a layer's numbered experts */
    QN_DUTY_ROUTER,
    QN_DUTY_HEAD,
    QN_DUTY_DRAFT, /* in a layer for multi-token prediction */
    QN_DUTY_ASIDE  /* in a tower or a projector, or without a family outside all layers */
} qn_duty;

/* A clipped Linear's. They are stored beside it, and belong to no module. */
typedef enum { QN_LEAST_INPUT, QN_MOST_INPUT, QN_LEAST_OUTPUT, QN_MOST_OUTPUT, QN_BOUNDS } qn_bound;

struct qn_module {
    char *name;         /* the file's */
    qn_strings aliases; /* what loaders may call it */
    const char *class_name;
    qn_module_kind kind;
    qn_duty duty;
    size_t index;      /* in the model's list */
    size_t rows, cols; /* a vector has one column */
    bool has_bias;

    /* vLLM makes one layer of the Linears in the ring of `next_fused`, which for other modules is NULL. */
    const char *fused_as;
    const qn_module *next_fused;
    size_t fused_position; /* in vLLM's order */
    bool plain_in_vllm;    /* it builds the module without a thought of quantization */

    /* The rest of this block is empty for a module that is assumed from its tensors, and not described. */
    qn_slot_id slot;
    size_t expert;
    const qn_layer *layer; /* NULL outside the layers */
    /* For a Linear or a cache. The leader is the first that sees the same input, and may be this one. */
    const qn_module *producer, *leader;
    qn_fold fold;
    const qn_module *consumers, *next_consumer; /* the first Linear that it feeds; the next that its producer feeds */
    bool smoothable;                            /* it feeds Linears, which can all take a scale on its channels */

    /* Once bound. In a quantized checkpoint, a module with a scheme has `parts` in place of `weight`. */
    const qn_tensor *weight, *bias;
    const qn_tensor *stack; /* where the weight is only a part of one tensor for all experts */
    const qn_tensor *bounds[QN_BOUNDS];
    const qn_scheme *scheme;
    const qn_tensor *parts[QN_PARTS];
    qn_dtype dtype;
};

struct qn_layer {
    size_t index;         /* in its names: the decoder and a tower each count from zero */
    const qn_layer *next; /* that runs; after a tower's last, the decoder's first */
    qn_dims dims;
    qn_rope rope; /* without attention, it has no pairs */
    /* Its modules by slot, and then those of the further experts. NULL where there is none. */
    const qn_module **places;
    size_t place_count;
};

static inline size_t qn_place(qn_slot_id slot, size_t expert) { return slot + QN_EXPERT_SLOTS * expert; }
static inline size_t qn_module_place(const qn_module *module) { return qn_place(module->slot, module->expert); }

/* A vision tower that quern runs; see vision.h. Otherwise it has no layers, and its sight no kind. */
typedef struct {
    const qn_tower_family *family;
    const char *prefix; /* of its names in the files */
    qn_sight sight;
    qn_dims dims;
    qn_layer *layers;
    size_t layer_count; /* two more than dims.layers */
    char *why_absent;   /* sight.why_none, if the family has a tower and this one does not fit it */
} qn_tower;

typedef struct {
    qn_source *source;
    qn_config config;
    /* NULL if quern cannot run the model. Then there are no layers or norms, and of the dims only `tied`; the store is
     * open from the start; and the head and the embedding may be NULL, unless they are tied. */
    const qn_family *family;
    const qn_variant *variant;
    qn_dims dims; /* what the layers have in common */
    qn_layer *layers;
    qn_layer ends; /* the modules around them */
    qn_tower tower;
    /* First those that the family describes, in the order of use, and then those that are assumed. */
    qn_module *modules;
    size_t module_count, described_count;
    const qn_module *embedding, *head;

    char *why_unknown; /* "place: cause", without a family */
    /* The words that loaders may add to the start of a name or drop, separated by blanks. NULL if they respell none. */
    char *wrappers;
    bool has_conv1d;

    /* Once bound */
    qn_store *store;
    bool head_shared; /* the head has no weight but the embedding's; only a guess until the weights are fetched */
    bool runs_in_f16;
    const qn_tensor **extras; /* tensors that belong to no module */
    size_t extra_count;
    qn_tensor *slices; /* of stacks, for each module */
} qn_model;

/* Describes a folder or a hub model from its config.json and, where that does not tell all, from the headers of its
 * tensors. If no family fits, it goes by those alone, with a warning. `monitor` must outlive it. */
qn_status qn_model_open_for(qn_model **out, const char *name, qn_source_need need, qn_monitor *monitor, qn_error *err);
qn_status qn_model_open(qn_model **out, const char *name, qn_monitor *monitor, qn_error *err); /* with side files */
/* Finds each module's tensors, from the headers alone. A quantized checkpoint needs `schemes`, one or NULL for each
 * module, which must outlive the model. */
qn_status qn_model_bind(qn_model *model, const qn_scheme *const *schemes, qn_monitor *monitor, qn_error *err);
/* Makes a bound model's weights readable, downloading them if need be. */
qn_status qn_model_fetch(qn_model *model, qn_monitor *monitor, qn_error *err);
void qn_model_close(qn_model *model);

/* A step of opening: lists the modules of the layers, before any that are there already. */
qn_status qn_model_list_modules(qn_model *model, qn_spelling spelling, qn_error *err);
/* What the slot and the layer's dims say of a module: no name, and no wiring. */
qn_module qn_module_of_slot(const qn_layer *layer, qn_slot_id id);
void qn_layers_free(qn_layer *layers, size_t count);

size_t qn_model_widest_input(const qn_model *model);                 /* of its Linears */
size_t qn_model_most_weights(const qn_model *model, bool with_ends); /* in one module */

/* Where to start following `next`. */
static inline const qn_layer *qn_model_first_layer(const qn_model *model, bool with_tower) {
    return with_tower && model->tower.layers ? model->tower.layers : model->layers;
}
static inline bool qn_layer_in_tower(const qn_layer *layer) { return layer->dims.patches.side != 0; }
static inline bool qn_module_in_tower(const qn_module *module) { /* that quern runs */
    return module->layer && qn_layer_in_tower(module->layer);
}

/* A described module's name within its layer. */
static inline const char *qn_module_slot_name(const qn_model *model, const qn_module *module) {
    return qn_module_in_tower(module) ? model->tower.family->names[module->slot]
                                      : qn_slot_name(model->family, module->slot);
}

static inline bool qn_module_is_clipped(const qn_module *module) {
    return module->kind == QN_LINEAR && module->layer && qn_dims_have(&module->layer->dims, QN_CLIPPED);
}
qn_tensor_name qn_bound_name(const qn_module *module, qn_bound bound);

/* Whether a tensor or a module is part of something that the family has beside its decoder. */
bool qn_model_annexes(const qn_model *model, const char *name);
/* Whether the tensor would make the keys or values of a layer that borrows them. Published files have such. */
bool qn_model_bypasses(const qn_model *model, const char *tensor);

/* Where an expert's weight lies if one tensor holds those of all experts, with each gate before its up. */
typedef struct {
    qn_tensor_name name;
    qn_shape shape;
    size_t position; /* in matrices of the module's size */
} qn_stacking;
/* False if the store has no such tensor for the layer, or the module is no described expert. */
bool qn_module_stacking(qn_stacking *out, const qn_model *model, const qn_module *module);

static inline bool qn_module_is_head(const qn_module *module) {
    return module->duty == QN_DUTY_HEAD || qn_ends_with(module->name, "lm_head");
}

/* Whether it is a k_proj whose output serves as the values too. */
static inline bool qn_module_lacks_values(const qn_module *module) {
    const qn_module *next = module->next_fused;
    return next && module->fused_position == 1 && !next->fused_position && qn_ends_with(module->name, "k_proj");
}

/* Of its unquantized tensor. */
static inline const char *qn_module_suffix(const qn_module *module) {
    return module->kind == QN_PARAMETER ? "" : "weight";
}

qn_shape qn_module_shape(const qn_module *module);

static inline qn_layout qn_module_layout(const qn_module *module, const qn_scheme *scheme) {
    return (qn_layout){module->name, scheme, module->rows, module->cols, module->dtype};
}

#endif
