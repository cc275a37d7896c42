/* Mistral: no biases, and one sliding window for all layers. */
#include "model/decoder.h"

static unsigned read_traits(qn_settings *config) {
    /* transformers runs such a config as another class. */
    if (qn_json_has(config->object, "layer_types"))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "layer_types",
                          "which makes it a Ministral; quern lacks that family");
    return 0;
}

static size_t read_window(qn_settings *config, size_t layer) {
    (void)layer;
    return qn_decoder_read_window(config);
}

const qn_family qn_family_mistral = {
    QN_DECODER_FAMILY,
    .model_type = "mistral",
    .class_name = "MistralForCausalLM",
    .norm_class = "MistralRMSNorm",
    .default_kv_heads = 8,
    .default_positions = 131072,
    .read_traits = read_traits,
    .read_window = read_window,
};
