/* Llama 1 to 3, and the many models that share its layout. */
#include "model/decoder.h"

static unsigned read_traits(qn_settings *config) {
    return (qn_setting_bool(config, "attention_bias", false) ? QN_QKV_BIAS | QN_OUTPUT_BIAS : 0u) |
           (qn_setting_bool(config, "mlp_bias", false) ? QN_MLP_BIAS : 0u);
}

const qn_family qn_family_llama = {
    QN_DECODER_FAMILY,
    .model_type = "llama",
    .class_name = "LlamaForCausalLM",
    .norm_class = "LlamaRMSNorm",
    .default_positions = 2048,
    .read_traits = read_traits,
};
