/* Qwen3.5: gated delta layers with gated attention among them, and norms that multiply by 1 + w. Its experts have a
 * shared one beside them. The pairs of its RoPE take turns among time, height and width. */
#include "model/family.h"

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    dims->traits |= qn_traits_if(config, "attention_bias", false, QN_QKV_BIAS | QN_OUTPUT_BIAS);
    dims->taps = qn_setting_size(config, "linear_conv_kernel_dim", 4);
    dims->delta = (qn_delta_rule){.key_heads = qn_setting_size(config, "linear_num_key_heads", 16),
                                  .key_dim = qn_setting_size(config, "linear_key_head_dim", 128),
                                  .value_heads = qn_setting_size(config, "linear_num_value_heads", 32),
                                  .value_dim = qn_setting_size(config, "linear_value_head_dim", 128)};
    /* vLLM honours these and transformers does not, so with other values the two would run different models. */
    qn_setting_expect(config, "attn_output_gate", "true");
    qn_setting_expect(config, "output_gate_type", "\"silu\" or \"swish\"");
    qn_setting_expect(config, "layer_scale", "false");
    qn_setting_expect(config, "qkv_bias", "false");
    qn_setting_expect(config, "dual_chunk_attention_config", "null");
}

static void read_moe(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    read_model(dims, config, outer);
    qn_read_expert_sizes(dims, config);
    dims->mlp = qn_setting_size(config, "shared_expert_intermediate_size", 512);
    dims->routing.experts = qn_setting_size(config, "num_experts", 256);
    qn_setting_expect(config, "norm_topk_prob", "true");
    qn_setting_expect(config, "mlp_only_layers", "[]");
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    bool between = (layer + 1) % qn_setting_size(config, "full_attention_interval", 4) != 0;
    dims->traits |= qn_layer_is(config, layer, "linear_attention", between) ? QN_DELTA_RULE : QN_ATTENTION;
}

#define VARIANTS(type, class)                                                                                          \
    {                                                                                                                  \
        {type,                                                                                                         \
         class "ForConditionalGeneration",                                                                             \
         true,                                                                                                         \
         {{"model.language_model", "lm_head"}},                                                                        \
         .annexes = "visual mtp"},                                                                                     \
        {                                                                                                              \
            type "_text", class "ForCausalLM", false, {{"model", "lm_head"}, {"model.language_model", "lm_head"}},     \
                .annexes = "visual mtp"                                                                                \
        }                                                                                                              \
    }
#define TRAITS (QN_MLP | QN_QK_NORM | QN_GATED_QUERIES)
#define DEFAULTS                                                                                                       \
    .activation = QN_SILU, .norm_offset = 1, .vocab = 248320, .positions = 32768, .heads = 16, .head_dim = 256,        \
    .rope = {.share = 0.25, .axes = QN_AXES_IN_TURNS, .sections = {11, 11, 10}}

const qn_family qn_family_qwen3_5 = {
    .variants = VARIANTS("qwen3_5", "Qwen3_5"),
    .norm_class = "Qwen3_5RMSNorm",
    .defaults = {TRAITS, DEFAULTS, .layers = 32, .hidden = 4096, .mlp = 12288, .kv_heads = 4},
    .read = read_model,
    .read_layer = read_layer,
    .tower = &qn_tower_qwen3_5,
    .plain_embedding_in_vllm = true,
};

const qn_family qn_family_qwen3_5_moe = {
    .variants = VARIANTS("qwen3_5_moe", "Qwen3_5Moe"),
    .norm_class = "Qwen3_5MoeRMSNorm",
    .names = {[QN_GATE] = "mlp.shared_expert.gate_proj",
              [QN_UP] = "mlp.shared_expert.up_proj",
              [QN_DOWN] = "mlp.shared_expert.down_proj"},
    .defaults = {TRAITS | QN_EXPERTS | QN_GATED_MLP, DEFAULTS, .layers = 40, .hidden = 2048, .mlp = 512, .kv_heads = 2,
                 .routing = {.chosen = 8, .normalized = true, .scale = 1}, .expert_mlp = 512},
    .read = read_moe,
    .read_layer = read_layer,
    .tower = &qn_tower_qwen3_5,
    .plain_embedding_in_vllm = true,
};
