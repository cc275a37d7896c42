/* Qwen2 (and 2.5) has biases on q, k and v. Qwen3 norms each head of q and k instead, and may have experts. */
#include "model/families/qwen.h"

static size_t read_window(qn_settings *config) {
    return qn_setting_bool(config, "use_sliding_window", false) ? qn_read_window(config, 4096) : 0;
}

void qn_qwen_read_window(qn_dims *dims, qn_settings *config, size_t layer, size_t usual_first) {
    bool late = !qn_json_get(config->object, "layer_types") &&
                layer >= qn_setting_count(config, "max_window_layers", usual_first);
    if (qn_layer_is(config, layer, "sliding_attention", late)) dims->window = read_window(config);
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    qn_qwen_read_window(dims, config, layer, 28);
}

static void read_qwen3(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    dims->traits |= qn_traits_if(config, "attention_bias", false, QN_QKV_BIAS | QN_OUTPUT_BIAS);
}

static void read_moe(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    read_qwen3(dims, config, outer);
    qn_read_expert_sizes(dims, config);
    dims->window = read_window(config);
    dims->routing.experts = qn_setting_count(config, "num_experts", qn_setting_count(config, "num_local_experts", 128));
    dims->routing.normalized = qn_setting_bool(config, "norm_topk_prob", false);
    qn_setting_expect(config, "shared_expert_intermediate_size", "0");
}

static void read_moe_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    bool sparse = dims->routing.experts && (layer + 1) % qn_setting_size(config, "decoder_sparse_step", 1) == 0;
    dims->traits |= sparse && !qn_layer_is_listed(config, "mlp_only_layers", layer) ? QN_EXPERTS : QN_MLP;
}

const qn_family qn_family_qwen2 = {
    .variants = {{.model_type = "qwen2", .class_name = "Qwen2ForCausalLM"}},
    .norm_class = "Qwen2RMSNorm",
    .same_everywhere = true,
    .defaults = {QN_ATTENTION | QN_MLP | QN_QKV_BIAS, .activation = QN_SILU, .kv_heads = 32, .positions = 32768},
    .read_layer = read_layer,
};

const qn_family qn_family_qwen3 = {
    .variants = {{.model_type = "qwen3", .class_name = "Qwen3ForCausalLM"}},
    .norm_class = "Qwen3RMSNorm",
    .same_everywhere = true,
    .defaults = {QN_ATTENTION | QN_MLP | QN_QK_NORM, .activation = QN_SILU, .kv_heads = 32, .head_dim = 128,
                 .positions = 32768},
    .read = read_qwen3,
    .read_layer = read_layer,
};

const qn_family qn_family_qwen3_moe = {
    .variants = {{.model_type = "qwen3_moe", .class_name = "Qwen3MoeForCausalLM"}},
    .norm_class = "Qwen3MoeRMSNorm",
    .defaults = {QN_ATTENTION | QN_QK_NORM, .activation = QN_SILU, .mlp = 6144, .kv_heads = 4, .positions = 32768,
                 .routing = {.chosen = 8, .scale = 1}, .expert_mlp = 768},
    .read = read_moe,
    .read_layer = read_moe_layer,
};
