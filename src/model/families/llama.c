/* Llama 1 to 3, and the many models that share its layout. */
#include "model/family.h"

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    dims->traits |= qn_traits_if(config, "attention_bias", false, QN_QKV_BIAS | QN_OUTPUT_BIAS) |
                    qn_traits_if(config, "mlp_bias", false, QN_MLP_BIAS);
}

const qn_family qn_family_llama = {
    .variants = {{.model_type = "llama", .class_name = "LlamaForCausalLM"}},
    .norm_class = "LlamaRMSNorm",
    .same_everywhere = true,
    .defaults = {.traits = QN_ATTENTION | QN_MLP, .activation = QN_SILU, .positions = 2048},
    .read = read_model,
};
