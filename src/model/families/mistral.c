/* Mistral: no biases, and one sliding window for all layers. */
#include "model/family.h"

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    /* transformers runs such a config as another class. */
    if (qn_json_has(config->object, "layer_types"))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "layer_types",
                          "which makes it a Ministral; quern lacks that family");
    dims->window = qn_read_window(config, 4096);
}

const qn_family qn_family_mistral = {
    .variants = {{.model_type = "mistral", .class_name = "MistralForCausalLM"}},
    .norm_class = "MistralRMSNorm",
    .same_everywhere = true,
    .defaults = {.traits = QN_ATTENTION | QN_MLP, .activation = QN_SILU, .kv_heads = 8, .positions = 131072},
    .read = read_model,
};
