#include "model/decoder.h"

#include <string.h>

#include "model/blocks.h"

enum { ATTENTION_NORM = 1, Q, K, V, Q_NORM, K_NORM, KEYS, VALUES, O, MLP_NORM, GATE, UP, DOWN };

/* clang-format off */
const qn_slot qn_decoder_slots[QN_DECODER_SLOTS] = {
    [ATTENTION_NORM] = {"input_layernorm", QN_NORM, .rows = QN_DIM_HIDDEN},
    [Q] = {"self_attn.q_proj", QN_LINEAR, QN_DIM_QUERIES, QN_DIM_HIDDEN, .bias_if = QN_QKV_BIAS,
           .fed_by = ATTENTION_NORM, .fold = QN_FOLD_CHANNEL, .fused_as = "qkv_proj"},
    [K] = {"self_attn.k_proj", QN_LINEAR, QN_DIM_KEYS, QN_DIM_HIDDEN, .bias_if = QN_QKV_BIAS,
           .fed_by = ATTENTION_NORM, .fold = QN_FOLD_CHANNEL, .fused_as = "qkv_proj"},
    [V] = {"self_attn.v_proj", QN_LINEAR, QN_DIM_KEYS, QN_DIM_HIDDEN, .bias_if = QN_QKV_BIAS,
           .fed_by = ATTENTION_NORM, .fold = QN_FOLD_CHANNEL, .fused_as = "qkv_proj"},
    [Q_NORM] = {"self_attn.q_norm", QN_NORM, QN_DIM_HEAD, .only_if = QN_QK_NORM},
    [K_NORM] = {"self_attn.k_norm", QN_NORM, QN_DIM_HEAD, .only_if = QN_QK_NORM},
    [KEYS] = {"self_attn.k", QN_CACHE, QN_DIM_KV_HEADS, .cols = QN_DIM_KEYS},
    [VALUES] = {"self_attn.v", QN_CACHE, QN_DIM_KV_HEADS, QN_DIM_KEYS, .fed_by = V, .fold = QN_FOLD_CHANNEL},
    [O] = {"self_attn.o_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_QUERIES, .bias_if = QN_OUTPUT_BIAS,
           .fed_by = V, .fold = QN_FOLD_KV_HEADS},
    [MLP_NORM] = {"post_attention_layernorm", QN_NORM, .rows = QN_DIM_HIDDEN},
    [GATE] = {"mlp.gate_proj", QN_LINEAR, QN_DIM_MLP, QN_DIM_HIDDEN, .bias_if = QN_MLP_BIAS,
              .fed_by = MLP_NORM, .fold = QN_FOLD_CHANNEL, .fused_as = "gate_up_proj"},
    [UP] = {"mlp.up_proj", QN_LINEAR, QN_DIM_MLP, QN_DIM_HIDDEN, .bias_if = QN_MLP_BIAS,
            .fed_by = MLP_NORM, .fold = QN_FOLD_CHANNEL, .fused_as = "gate_up_proj"},
    [DOWN] = {"mlp.down_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_MLP, .bias_if = QN_MLP_BIAS,
              .fed_by = UP, .fold = QN_FOLD_CHANNEL},
};
/* clang-format on */

size_t qn_decoder_work_per_token(const qn_dims *dims) {
    return dims->hidden + qn_max(qn_block_attention_work(dims), qn_block_gated_mlp_work(dims));
}

void qn_decoder_forward(const qn_pass *pass) {
    float *normed = pass->work, *work = normed + pass->tokens * pass->dims->hidden;
    qn_block_norm(pass, ATTENTION_NORM, normed, pass->hidden, pass->tokens);
    qn_block_attention(pass, (qn_attention_slots){Q, K, V, Q_NORM, K_NORM, KEYS, VALUES, O}, normed, work);
    qn_block_norm(pass, MLP_NORM, normed, pass->hidden, pass->tokens);
    qn_block_gated_mlp(pass, (qn_mlp_slots){GATE, UP, DOWN}, normed, work);
}

size_t qn_decoder_read_window(qn_settings *config) {
    if (qn_json_has(config->object, "sliding_window") && !qn_json_get(config->object, "sliding_window")) return 0;
    return qn_setting_size(config, "sliding_window", 4096);
}

void qn_decoder_check(qn_settings *config) {
    const char *activation = qn_setting_string(config, "hidden_act", "silu");
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "hidden_act", "but quern implements only silu for this family");
    if (!qn_setting_bool(config, "is_causal", true))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "is_causal", "but quern implements only causal attention");
    if (qn_json_get(config->object, "per_layer_config"))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "per_layer_config", "but quern needs this family's layers alike");
}
