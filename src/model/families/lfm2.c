/* LFM2: gated short convolutions with attention among them. Its experts are chosen by biased sigmoids. */
#include <math.h>

#include "base/alloc.h"
#include "model/family.h"

static void read_common(qn_dims *dims, qn_settings *config) {
    dims->traits |= qn_traits_if(config, "conv_bias", false, QN_CONV_BIAS);
    dims->norm_epsilon = (float)qn_setting_number(config, "norm_eps", 1e-5);
    dims->taps = qn_setting_size(config, "conv_L_cache", 3);
    qn_setting_expect(config, "block_use_swiglu", "true");
    qn_setting_expect(config, "use_pos_enc", "true");
}

static void read_dense(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    static const char multiplier[] = "block_ffn_dim_multiplier";
    (void)outer;
    read_common(dims, config);
    dims->mlp = qn_setting_size(config, "block_ff_dim", dims->mlp);
    if (!qn_setting_bool(config, "block_auto_adjust_ff_dim", true)) return;
    dims->mlp = 2 * dims->mlp / 3;
    if (qn_json_has(config->object, multiplier) && !qn_json_get(config->object, multiplier)) return;
    size_t step = qn_setting_size(config, "block_multiple_of", 256);
    double width = fmin((double)dims->mlp * qn_setting_number(config, multiplier, 1), QN_MAX_SETTING);
    dims->mlp = qn_ceil_div((size_t)width, step) * step;
}

static void read_moe(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    read_common(dims, config);
    qn_read_expert_sizes(dims, config);
    dims->traits |= qn_traits_if(config, "use_expert_bias", true, QN_ROUTING_BIAS);
    dims->routing.experts = qn_setting_size(config, "num_experts", 32);
    dims->routing.normalized = qn_setting_bool(config, "norm_topk_prob", true);
    dims->routing.scale = (float)qn_setting_number(config, "routed_scaling_factor", 1);
    if (!qn_json_get(config->object, "layer_types"))
        qn_setting_refuse(config, QUERN_EINPUT, "layer_types", "but must give each layer's type; mend it");
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    bool unlisted =
        qn_json_get(config->object, "full_attn_idxs") && !qn_layer_is_listed(config, "full_attn_idxs", layer);
    dims->traits |= qn_layer_is(config, layer, "conv", unlisted) ? QN_SHORT_CONV : QN_ATTENTION;
    dims->traits |=
        dims->routing.experts && layer >= qn_setting_count(config, "num_dense_layers", 2) ? QN_EXPERTS : QN_MLP;
}

#define LFM2                                                                                                           \
    .names = {[QN_FINAL_NORM] = "embedding_norm",                                                                      \
              [QN_MIX_NORM] = "operator_norm",                                                                         \
              [QN_Q_NORM] = "self_attn.q_layernorm",                                                                   \
              [QN_K_NORM] = "self_attn.k_layernorm",                                                                   \
              [QN_O] = "self_attn.out_proj",                                                                           \
              [QN_FEED_NORM] = "ffn_norm",                                                                             \
              [QN_GATE] = "feed_forward.w1",                                                                           \
              [QN_UP] = "feed_forward.w3",                                                                             \
              [QN_DOWN] = "feed_forward.w2",                                                                           \
              [QN_ROUTER] = "feed_forward.gate",                                                                       \
              [QN_ROUTER_BIAS] = "feed_forward.expert_bias",                                                           \
              [QN_EXPERT_GATE] = "w1",                                                                                 \
              [QN_EXPERT_UP] = "w3",                                                                                   \
              [QN_EXPERT_DOWN] = "w2"},                                                                                \
    .experts = "feed_forward.experts", .gate_up = "w13", .tie_key = "tie_embedding", .plain_embedding_in_vllm = true,  \
    .plain_cache_in_vllm = true, .tied_in_vllm = true, .read_layer = read_layer
#define DEFAULTS                                                                                                       \
    .traits = QN_QK_NORM, .activation = QN_SILU, .tied = true, .vocab = 65536, .positions = 128000, .heads = 32,       \
    .kv_heads = 8, .rope = {.theta = 1e6}

const qn_family qn_family_lfm2 = {
    LFM2,
    .variants = {{.model_type = "lfm2", .class_name = "Lfm2ForCausalLM"}},
    .norm_class = "Lfm2RMSNorm",
    .defaults = {DEFAULTS, .mlp = 12288},
    .read = read_dense,
};

const qn_family qn_family_lfm2_moe = {
    LFM2,
    .variants = {{.model_type = "lfm2_moe", .class_name = "Lfm2MoeForCausalLM"}},
    .norm_class = "Lfm2MoeRMSNorm",
    .defaults = {DEFAULTS, .mlp = 7168, .routing = {.chosen = 4, .sigmoid = true, .epsilon = 1e-6f},
                 .expert_mlp = 1792},
    .read = read_moe,
};
