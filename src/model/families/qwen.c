/* Qwen2 (and 2.5) has biases on q, k and v. Qwen3 norms each head of q and k instead. */
#include <string.h>

#include "model/decoder.h"

static bool layer_slides(qn_settings *config, size_t layer) {
    const qn_json *types = qn_json_get(config->object, "layer_types");
    const qn_json *full_layers = qn_json_get(config->object, "max_window_layers");
    if (!types) {
        size_t first = 28;
        if (full_layers && !qn_json_size(full_layers, &first))
            qn_setting_refuse(config, QUERN_EINPUT, "max_window_layers", "but must be a number of layers; mend it");
        return layer >= first;
    }
    const char *type = qn_json_string(qn_json_at(types, layer));
    if (type && !strcmp(type, "sliding_attention")) return true;
    if (!type || strcmp(type, "full_attention") != 0)
        qn_setting_refuse(config, QUERN_EINPUT, "layer_types",
                          "but must give full_attention or sliding_attention for each layer; mend it");
    return false;
}

static size_t read_window(qn_settings *config, size_t layer) {
    bool slides = layer_slides(config, layer);
    return slides && qn_setting_bool(config, "use_sliding_window", false) ? qn_decoder_read_window(config) : 0;
}

static unsigned read_qwen2_traits(qn_settings *config) {
    (void)config;
    return QN_QKV_BIAS;
}

static unsigned read_qwen3_traits(qn_settings *config) {
    return QN_QK_NORM | (qn_setting_bool(config, "attention_bias", false) ? QN_QKV_BIAS | QN_OUTPUT_BIAS : 0u);
}

const qn_family qn_family_qwen2 = {
    QN_DECODER_FAMILY,      .model_type = "qwen2",      .class_name = "Qwen2ForCausalLM", .norm_class = "Qwen2RMSNorm",
    .default_kv_heads = 32, .default_positions = 32768, .read_traits = read_qwen2_traits, .read_window = read_window,
};

const qn_family qn_family_qwen3 = {
    QN_DECODER_FAMILY,
    .model_type = "qwen3",
    .class_name = "Qwen3ForCausalLM",
    .norm_class = "Qwen3RMSNorm",
    .default_kv_heads = 32,
    .default_head_dim = 128,
    .default_positions = 32768,
    .read_traits = read_qwen3_traits,
    .read_window = read_window,
};
