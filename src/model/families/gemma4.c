/* Gemma 4: sliding and global layers with head sizes and RoPEs of their own. The small models have an embedding for
 * each layer and share their last layers' caches; one has experts beside its MLP. */
#include <stdio.h>
#include <string.h>

#include "model/family.h"

static void read_placeholders(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    if (outer->object == config->object) return;
    dims->placeholders[0] = qn_setting_count(outer, "image_token_id", 258880);
    dims->placeholders[1] = qn_setting_count(outer, "video_token_id", 258884);
    dims->placeholders[2] = qn_setting_count(outer, "audio_token_id", 258881);
    dims->placeholder_count = 3;
    if ((dims->blank = qn_setting_count(config, "pad_token_id", 0)) >= dims->vocab)
        qn_setting_refuse(config, QUERN_EINPUT, "pad_token_id", "beyond the vocabulary; mend it");
}

static void read_common(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    dims->traits |= qn_traits_if(config, "attention_bias", false, QN_QKV_BIAS | QN_OUTPUT_BIAS);
    dims->logit_cap = (float)qn_setting_number_or_zero(config, "final_logit_softcapping");
    dims->window = qn_setting_size(config, "sliding_window", dims->window);
    read_placeholders(dims, config, outer);
    qn_setting_expect(config, "use_bidirectional_attention", "\"vision\"");
    if (qn_json_get(config->object, "use_bidirectional_attention")) dims->traits |= QN_OPEN_PICTURES;
    qn_setting_expect(config, "attn_logit_softcapping", "null");
    qn_setting_expect(config, "rope_scaling", "null");
}

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    read_common(dims, config, outer);
    if ((dims->layer_input = qn_setting_count(config, "hidden_size_per_layer_input", 256))) {
        dims->traits |= QN_LAYER_INPUTS;
        if ((dims->layer_input_vocab = qn_setting_size(config, "vocab_size_per_layer_input", 262144)) < dims->vocab)
            qn_setting_refuse(config, QUERN_EUNSUPPORTED, "vocab_size_per_layer_input",
                              "but quern needs a row for each token of vocab_size");
    }
    if (!qn_setting_bool(config, "enable_moe_block", false)) return;
    dims->traits |= QN_EXPERTS | QN_EXPERT_NORMS;
    dims->routing = (qn_routing){qn_setting_size(config, "num_experts", QN_REQUIRED),
                                 qn_setting_size(config, "top_k_experts", QN_REQUIRED), .normalized = true, .scale = 1};
    dims->expert_mlp = qn_setting_size(config, "moe_intermediate_size", QN_REQUIRED);
}

static void read_unified(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    read_common(dims, config, outer);
    qn_setting_expect(config, "hidden_size_per_layer_input", "0");
    qn_setting_expect(config, "enable_moe_block", "false");
}

/* The form in which transformers saves the global layers' sizes. Its keys are numbers, perhaps with leading zeros. */
static void read_overrides(qn_dims *dims, qn_settings *config, size_t layer) {
    const qn_json *all = qn_json_get(config->object, "per_layer_config");
    qn_settings own = *config;
    own.object = NULL;
    for (int digits = 1; !own.object && digits <= 4; digits++) {
        char key[24];
        snprintf(key, sizeof key, "%0*zu", digits, layer);
        own.object = qn_json_get(all, key);
    }
    dims->head_dim = qn_setting_size(&own, "head_dim", dims->head_dim);
    dims->kv_heads = qn_setting_size(&own, "num_key_value_heads", dims->kv_heads);
    config->status = own.status;
    int known = qn_json_has(own.object, "head_dim") + qn_json_has(own.object, "num_key_value_heads");
    if ((all && !json_object_is_type(all, json_type_object)) ||
        (own.object &&
         (!json_object_is_type(own.object, json_type_object) || json_object_object_length(own.object) > known)))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "per_layer_config",
                          "but quern lets layers differ only in head_dim and num_key_value_heads");
}

static void read_global_heads(qn_dims *dims, qn_settings *config) {
    dims->head_dim = qn_setting_size(config, "global_head_dim", 512);
    if (qn_dims_have(dims, QN_KEYS_AS_VALUES))
        dims->kv_heads = qn_setting_size(config, "num_global_key_value_heads", dims->kv_heads);
}

static void read_rope(qn_rope_settings *rope, qn_settings *config, bool slides) {
    if (qn_json_get(config->object, "rope_parameters"))
        qn_rope_find_by_kind(rope, config, slides);
    else
        *rope = slides ? (qn_rope_settings){.theta = 1e4}
                       : (qn_rope_settings){.theta = 1e6, .type = "proportional", .share = 0.25};
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    /* transformers makes the last layer global, whatever it is called. */
    bool slides = qn_layer_is(config, layer, "sliding_attention", (layer + 1) % 6 != 0) && layer + 1 < dims->layers;
    if (!slides) {
        dims->window = 0;
        dims->traits |= qn_traits_if(config, "attention_k_eq_v", false, QN_KEYS_AS_VALUES);
    }
    if (qn_json_has(config->object, "per_layer_config"))
        read_overrides(dims, config, layer);
    else if (!slides)
        read_global_heads(dims, config);
    read_rope(&dims->rope, config, slides);
    if (layer + qn_setting_count(config, "num_kv_shared_layers", 0) < dims->layers) return;
    dims->traits |= QN_BORROWS_CACHE;
    if (qn_setting_bool(config, "use_double_wide_mlp", false)) dims->mlp *= 2;
}

#define VARIANTS(type, class, towers)                                                                                  \
    {                                                                                                                  \
        {type, class "ForConditionalGeneration", true, {{"model.language_model", "lm_head"}}, .annexes = (towers)}, {  \
            .model_type = type "_text", .class_name = class "ForCausalLM"                                              \
        }                                                                                                              \
    }
#define GEMMA4                                                                                                         \
    .names = {[QN_FEED_NORM] = "pre_feedforward_layernorm", [QN_ROUTER] = "router.proj"}, .experts = "experts",        \
    .uneven = true, .linear_router = true, .stacked_in_transformers = true, .read_layer = read_layer
#define DEFAULTS                                                                                                       \
    .traits =                                                                                                          \
        QN_ATTENTION | QN_MLP | QN_QK_NORM | QN_VALUE_NORM | QN_POST_NORMS | QN_SCALED_STREAM | QN_SCALED_TOKENS,      \
    .activation = QN_GELU_TANH, .score_scale = 1, .tied = true, .layers = 30, .hidden = 2304, .mlp = 9216,             \
    .vocab = 262144, .heads = 8, .kv_heads = 4, .head_dim = 256

const qn_family qn_family_gemma4 = {
    GEMMA4,
    .variants = VARIANTS("gemma4", "Gemma4", "vision_tower embed_vision audio_tower embed_audio"),
    .norm_class = "Gemma4RMSNorm",
    .defaults = {DEFAULTS, .positions = 131072, .window = 512},
    .read = read_model,
    .tower = &qn_tower_gemma4,
};

const qn_family qn_family_gemma4_unified = {
    GEMMA4,
    .variants = VARIANTS("gemma4_unified", "Gemma4Unified", "vision_embedder embed_vision embed_audio"),
    .norm_class = "Gemma4UnifiedRMSNorm",
    .defaults = {DEFAULTS, .positions = 262144, .window = 1024},
    .read = read_unified,
};
