/* Gemma 4's vision tower: layers like the decoder's, whose Linears may be clipped, and a mean over 3 x 3 patches. */
#include "model/vision.h"

static void read_tower(qn_dims *dims, qn_settings *config) {
    dims->layers = qn_setting_size(config, "num_hidden_layers", 16);
    dims->hidden = qn_setting_size(config, "hidden_size", 768);
    dims->mlp = qn_setting_size(config, "intermediate_size", 3072);
    dims->heads = qn_setting_size(config, "num_attention_heads", 12);
    dims->kv_heads = qn_setting_size(config, "num_key_value_heads", 12);
    dims->head_dim = qn_setting_size(config, "head_dim", 64);
    dims->norm_epsilon = (float)qn_setting_number(config, "rms_norm_eps", 1e-6);
    dims->patches.merge = qn_setting_size(config, "pooling_kernel_size", 3);
    dims->patches.positions = qn_setting_size(config, "position_embedding_size", 10240);
    dims->traits |= qn_traits_if(config, "use_clipped_linears", false, QN_CLIPPED);
    dims->traits |= qn_traits_if(config, "standardize", false, QN_STANDARDIZED);
    qn_vision_read_activation(dims, config, "hidden_activation");
}

const qn_tower_family qn_tower_gemma4 = {
    .words = "vision_tower embed_vision",
    .stem = "vision_tower.encoder.layers",
    .norm_class = "Gemma4RMSNorm",
    .sight = QN_SIGHT_FILLING,
    .token = 258880,
    .entry = QN_PROJECTED_PATCHES,
    .exit = QN_POOLER,
    .unfused_in_vllm = true,
    .names = {[QN_PATCH_PROJECTION] = "vision_tower.patch_embedder.input_proj",
              [QN_AXIS_TABLES] = "vision_tower.patch_embedder.position_embedding_table",
              [QN_MIX_NORM] = "input_layernorm",
              [QN_Q] = "self_attn.q_proj.linear",
              [QN_K] = "self_attn.k_proj.linear",
              [QN_V] = "self_attn.v_proj.linear",
              [QN_Q_NORM] = "self_attn.q_norm",
              [QN_K_NORM] = "self_attn.k_norm",
              [QN_O] = "self_attn.o_proj.linear",
              [QN_POST_MIX_NORM] = "post_attention_layernorm",
              [QN_FEED_NORM] = "pre_feedforward_layernorm",
              [QN_GATE] = "mlp.gate_proj.linear",
              [QN_UP] = "mlp.up_proj.linear",
              [QN_DOWN] = "mlp.down_proj.linear",
              [QN_POST_FEED_NORM] = "post_feedforward_layernorm",
              [QN_POOL_BIAS] = "vision_tower.std_bias",
              [QN_POOL_SCALE] = "vision_tower.std_scale",
              [QN_POOL_OUT] = "embed_vision.embedding_projection"},
    .defaults = {QN_ATTENTION | QN_BIDIRECTIONAL | QN_QK_NORM | QN_VALUE_NORM | QN_MLP | QN_POST_NORMS,
                 .activation = QN_GELU_TANH, .score_scale = 1, .rope = {.theta = 100, .axes = QN_AXES_IN_PARTS},
                 .patches = {.side = 16, .frames = 1}},
    .read = read_tower,
};
