/* What a model family states about itself: its names, its defaults, and how its config.json sets each layer's traits.
 * Shapes, wiring and the forward pass follow from those. Only new mathematics needs more. */
#ifndef QN_MODEL_FAMILY_H
#define QN_MODEL_FAMILY_H

#include "data/pictures/processor.h"
#include "model/slots.h"

/* Where a file keeps the decoder. */
typedef struct {
    const char *stem, *head;
} qn_spelling;

/* One of the classes in which transformers has the family's decoder. */
typedef struct {
    const char *model_type, *class_name;
    bool nested; /* the decoder's settings are under "text_config" */
    /* Those that files have, transformers' own first. With none, they are "model" and "lm_head". */
    qn_spelling spellings[2];
    /* The first words of what stands beside the decoder: towers, and layers for drafting. */
    const char *annexes;
    bool was_flat; /* published files have no "text_config", and call the decoder "model", as recipes may */
} qn_variant;

/* A vision tower, whose settings are under "vision_config". Files may have "model." before its names. */
typedef struct {
    const char *words;           /* the first of its names, and of its projector's */
    const char *stem;            /* of its numbered layers */
    const char *names[QN_SLOTS]; /* of all its modules: within such a layer, or else whole */
    const char *norm_class;
    qn_stage entry, exit;
    qn_sight_kind sight;
    size_t token; /* the usual `image_token_id` */
    bool unfused_in_vllm;
    qn_dims defaults;
    void (*read)(qn_dims *dims, qn_settings *config);
    void (*read_layer)(qn_dims *dims, qn_settings *config, size_t layer); /* may be NULL */
} qn_tower_family;

extern const qn_tower_family qn_tower_gemma4, qn_tower_qwen2_vl, qn_tower_qwen2_5_vl, qn_tower_qwen3_5;

enum { QN_MAX_VARIANTS = 4 };

typedef struct {
    qn_variant variants[QN_MAX_VARIANTS];
    const char *norm_class;
    const char *names[QN_SLOTS];  /* where they are not the usual ones */
    const char *experts;          /* what holds them; NULL for "mlp.experts" */
    const char *gate_up;          /* what vLLM fuses the MLP's gate and up into; NULL for "gate_up_proj" */
    const char *tie_key;          /* one that wins over tie_word_embeddings, or NULL */
    bool linear_router;           /* to transformers the router is a Linear, not a class of its own */
    bool uneven;                  /* `read_layer` sets each layer's RoPE, and reads or refuses per_layer_config */
    bool same_everywhere;         /* files, transformers and vLLM all have the same modules, by the same names */
    bool plain_embedding_in_vllm; /* it cannot take that quantized */
    bool plain_cache_in_vllm;     /* nor its KV cache */
    bool tied_in_vllm;            /* it takes the embedding for the head, whatever config.json says */
    bool stacked_in_transformers; /* it reads the experts only as one tensor, and so only unquantized */
    qn_dims defaults;             /* what transformers assumes where config.json is silent */
    /* Each may be NULL, and refuses by name the options that quern lacks. `outer` is all of config.json. */
    void (*read)(qn_dims *dims, qn_settings *config, qn_settings *outer);
    void (*read_layer)(qn_dims *dims, qn_settings *config, size_t layer); /* starts from the model's dims */
    const qn_tower_family *tower; /* of the nested variant; NULL if quern cannot run that */
} qn_family;

extern const qn_family qn_family_gemma3, qn_family_gemma4, qn_family_gemma4_unified, qn_family_lfm2, qn_family_lfm2_moe,
    qn_family_llama, qn_family_mistral, qn_family_qwen2, qn_family_qwen2_vl, qn_family_qwen2_5_vl, qn_family_qwen3,
    qn_family_qwen3_moe, qn_family_qwen3_5, qn_family_qwen3_5_moe;

/* The family that config.json names. */
qn_status qn_family_find(const qn_family **family, const qn_variant **variant, const qn_config *config, qn_error *err);

static inline const char *qn_slot_name(const qn_family *family, qn_slot_id slot) {
    return family->names[slot] ? family->names[slot] : qn_slots[slot].name;
}

static inline const char *qn_experts_name(const qn_family *family) {
    return family->experts ? family->experts : "mlp.experts";
}

#endif
