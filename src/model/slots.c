#include "model/slots.h"

/* clang-format off */
#define NORM(text, traits) {text, QN_NORM, QN_DIM_HIDDEN, .only_if = (traits), .bias_if = QN_LAYER_NORMS}
#define FROM(producer) .fed_by = (producer), .fold = QN_FOLD_CHANNEL

const qn_slot qn_slots[QN_SLOTS] = {
    [QN_TOKENS] = {"embed_tokens", QN_EMBEDDING, QN_DIM_VOCAB, QN_DIM_HIDDEN, .only_if = 0},
    [QN_INPUT_TABLE] = {"embed_tokens_per_layer", QN_EMBEDDING, QN_DIM_INPUT_VOCAB, QN_DIM_ALL_INPUTS,
                        .only_if = QN_LAYER_INPUTS},
    [QN_INPUT_PROJECTION] = {"per_layer_model_projection", QN_LINEAR, QN_DIM_ALL_INPUTS, QN_DIM_HIDDEN,
                             .only_if = QN_LAYER_INPUTS},
    [QN_INPUT_PROJECTION_NORM] = {"per_layer_projection_norm", QN_NORM, QN_DIM_INPUT, .only_if = QN_LAYER_INPUTS},
    [QN_FINAL_NORM] = NORM("norm", 0),
    [QN_HEAD] = {"lm_head", QN_LINEAR, QN_DIM_VOCAB, QN_DIM_HIDDEN, FROM(QN_FINAL_NORM)},

    [QN_MIX_NORM] = NORM("input_layernorm", 0),

    [QN_Q] = {"self_attn.q_proj", QN_LINEAR, QN_DIM_QUERIES, QN_DIM_HIDDEN, QN_ATTENTION, QN_FUSED_QKV,
              .bias_if = QN_QKV_BIAS, FROM(QN_MIX_NORM), .fused_as = "qkv_proj", .attends = true},
    [QN_K] = {"self_attn.k_proj", QN_LINEAR, QN_DIM_KEYS, QN_DIM_HIDDEN, QN_ATTENTION, QN_BORROWS_CACHE | QN_FUSED_QKV,
              .bias_if = QN_QKV_BIAS, FROM(QN_MIX_NORM), .fused_as = "qkv_proj"},
    [QN_V] = {"self_attn.v_proj", QN_LINEAR, QN_DIM_KEYS, QN_DIM_HIDDEN, QN_ATTENTION,
              QN_BORROWS_CACHE | QN_KEYS_AS_VALUES | QN_FUSED_QKV,
              .bias_if = QN_QKV_BIAS, FROM(QN_MIX_NORM), .fused_as = "qkv_proj"},
    [QN_QKV] = {"self_attn.qkv_proj", QN_LINEAR, QN_DIM_QKV, QN_DIM_HIDDEN, QN_ATTENTION | QN_FUSED_QKV,
                .bias_if = QN_QKV_BIAS, FROM(QN_MIX_NORM), .attends = true},
    [QN_Q_NORM] = {"self_attn.q_norm", QN_NORM, QN_DIM_HEAD, .only_if = QN_ATTENTION | QN_QK_NORM},
    [QN_K_NORM] = {"self_attn.k_norm", QN_NORM, QN_DIM_HEAD, .only_if = QN_ATTENTION | QN_QK_NORM,
                   .unless = QN_BORROWS_CACHE},
    [QN_KEYS] = {"self_attn.k", QN_CACHE, QN_DIM_KV_HEADS, QN_DIM_KEYS, QN_ATTENTION, .unless = QN_BIDIRECTIONAL},
    [QN_VALUES] = {"self_attn.v", QN_CACHE, QN_DIM_KV_HEADS, QN_DIM_KEYS, QN_ATTENTION, QN_BIDIRECTIONAL, FROM(QN_V)},
    [QN_O] = {"self_attn.o_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_MIXED, QN_ATTENTION, .bias_if = QN_OUTPUT_BIAS,
              .fed_by = QN_V, .or_by = QN_QKV, .fold = QN_FOLD_KV_HEADS, .rigid_if = QN_VALUE_NORM | QN_LENDS_CACHE,
              .ends_block = true},

    [QN_DELTA_QKV] = {"linear_attn.in_proj_qkv", QN_LINEAR, QN_DIM_DELTA_QKV, QN_DIM_HIDDEN, QN_DELTA_RULE,
                      FROM(QN_MIX_NORM), .fused_as = "in_proj_qkvz"},
    [QN_DELTA_Z] = {"linear_attn.in_proj_z", QN_LINEAR, QN_DIM_DELTA_VALUES, QN_DIM_HIDDEN, QN_DELTA_RULE,
                    FROM(QN_MIX_NORM), .fused_as = "in_proj_qkvz"},
    [QN_DELTA_B] = {"linear_attn.in_proj_b", QN_LINEAR, QN_DIM_DELTA_HEADS, QN_DIM_HIDDEN, QN_DELTA_RULE,
                    FROM(QN_MIX_NORM), .fused_as = "in_proj_ba", .delicate = true},
    [QN_DELTA_A] = {"linear_attn.in_proj_a", QN_LINEAR, QN_DIM_DELTA_HEADS, QN_DIM_HIDDEN, QN_DELTA_RULE,
                    FROM(QN_MIX_NORM), .fused_as = "in_proj_ba", .delicate = true},
    [QN_DELTA_TAPS] = {"linear_attn.conv1d", QN_CONVOLUTION, QN_DIM_DELTA_QKV, QN_DIM_TAPS, .only_if = QN_DELTA_RULE},
    [QN_DELTA_RATE] = {"linear_attn.A_log", QN_PARAMETER, QN_DIM_DELTA_HEADS, .only_if = QN_DELTA_RULE},
    [QN_DELTA_BIAS] = {"linear_attn.dt_bias", QN_PARAMETER, QN_DIM_DELTA_HEADS, .only_if = QN_DELTA_RULE},
    [QN_DELTA_NORM] = {"linear_attn.norm", QN_NORM, QN_DIM_DELTA_HEAD, .only_if = QN_DELTA_RULE},
    /* All heads share that norm's gains, which are F32 on disk and narrower once loaded. */
    [QN_DELTA_OUT] = {"linear_attn.out_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_DELTA_VALUES, .only_if = QN_DELTA_RULE,
                      .ends_block = true},

    [QN_CONV_IN] = {"conv.in_proj", QN_LINEAR, QN_DIM_THRICE_HIDDEN, QN_DIM_HIDDEN, QN_SHORT_CONV,
                    .bias_if = QN_CONV_BIAS, FROM(QN_MIX_NORM)},
    [QN_CONV_TAPS] = {"conv.conv", QN_CONVOLUTION, QN_DIM_HIDDEN, QN_DIM_TAPS, QN_SHORT_CONV, .bias_if = QN_CONV_BIAS},
    [QN_CONV_OUT] = {"conv.out_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_HIDDEN, QN_SHORT_CONV, .bias_if = QN_CONV_BIAS,
                     .fed_by = QN_CONV_IN, .fold = QN_FOLD_MIDDLE, .ends_block = true},

    [QN_POST_MIX_NORM] = NORM("post_attention_layernorm", QN_POST_NORMS),

    [QN_FEED_NORM] = NORM("post_attention_layernorm", 0), /* a family with post norms renames it */
    [QN_GATE] = {"mlp.gate_proj", QN_LINEAR, QN_DIM_MLP, QN_DIM_HIDDEN, QN_MLP, QN_PLAIN_MLP, .bias_if = QN_MLP_BIAS,
                 FROM(QN_FEED_NORM), .fused_as = "gate_up_proj"},
    [QN_UP] = {"mlp.up_proj", QN_LINEAR, QN_DIM_MLP, QN_DIM_HIDDEN, QN_MLP, .bias_if = QN_MLP_BIAS,
               FROM(QN_FEED_NORM), .fused_as = "gate_up_proj"},
    [QN_DOWN] = {"mlp.down_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_MLP, QN_MLP, .bias_if = QN_MLP_BIAS, FROM(QN_UP),
                 .rigid_if = QN_PLAIN_MLP, .ends_block = true},
    [QN_MLP_GATE] = {"mlp.shared_expert_gate", QN_LINEAR, QN_DIM_ONE, QN_DIM_HIDDEN, QN_GATED_MLP,
                     FROM(QN_FEED_NORM), .routes = true},
    [QN_POST_MLP_NORM] = NORM("post_feedforward_layernorm_1", QN_EXPERT_NORMS),

    [QN_ROUTER_NORM] = {"router.scale", QN_PARAMETER, QN_DIM_HIDDEN, .only_if = QN_EXPERT_NORMS},
    [QN_ROUTER] = {"mlp.gate", QN_LINEAR, QN_DIM_EXPERTS, QN_DIM_HIDDEN, QN_EXPERTS,
                   FROM(QN_ROUTER_NORM), .or_by = QN_FEED_NORM, .routes = true},
    [QN_ROUTER_BIAS] = {"mlp.expert_bias", QN_PARAMETER, QN_DIM_EXPERTS, .only_if = QN_EXPERTS | QN_ROUTING_BIAS},
    [QN_ROUTER_GAINS] = {"router.per_expert_scale", QN_PARAMETER, QN_DIM_EXPERTS, .only_if = QN_EXPERT_NORMS},
    [QN_EXPERT_NORM] = NORM("pre_feedforward_layernorm_2", QN_EXPERT_NORMS),
    [QN_POST_EXPERT_NORM] = NORM("post_feedforward_layernorm_2", QN_EXPERT_NORMS),

    [QN_POST_FEED_NORM] = NORM("post_feedforward_layernorm", QN_POST_NORMS),

    [QN_INPUT_GATE] = {"per_layer_input_gate", QN_LINEAR, QN_DIM_INPUT, QN_DIM_HIDDEN, .only_if = QN_LAYER_INPUTS},
    [QN_INPUT_OUT] = {"per_layer_projection", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_INPUT, .only_if = QN_LAYER_INPUTS},
    [QN_POST_INPUT_NORM] = NORM("post_per_layer_input_norm", QN_LAYER_INPUTS),

    [QN_STREAM_SCALE] = {"layer_scalar", QN_PARAMETER, QN_DIM_ONE, .only_if = QN_SCALED_STREAM},

    /* These have no usual names. */
    [QN_PATCH_KERNEL] = {"", QN_CONVOLUTION, QN_DIM_HIDDEN, QN_DIM_PATCH, .bias_if = QN_CONV_BIAS,
                         .stage = QN_CONVOLVED_PATCHES},
    [QN_GRID_TABLE] = {"", QN_EMBEDDING, QN_DIM_GRID, QN_DIM_HIDDEN, QN_POSITION_GRID, .stage = QN_CONVOLVED_PATCHES},
    [QN_PATCH_PROJECTION] = {"", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_PATCH, .stage = QN_PROJECTED_PATCHES},
    [QN_AXIS_TABLES] = {"", QN_PARAMETER, QN_DIM_BOTH_AXES, QN_DIM_HIDDEN, .stage = QN_PROJECTED_PATCHES},
    [QN_MERGE_NORM] = {"", QN_NORM, QN_DIM_HIDDEN, .bias_if = QN_LAYER_NORMS, .stage = QN_MERGER},
    [QN_MERGE_UP] = {"", QN_LINEAR, QN_DIM_SQUARE, QN_DIM_SQUARE, .bias_if = QN_MLP_BIAS, FROM(QN_MERGE_NORM),
                     .stage = QN_MERGER},
    [QN_MERGE_DOWN] = {"", QN_LINEAR, QN_DIM_TOKEN, QN_DIM_SQUARE, .bias_if = QN_MLP_BIAS, .fed_by = QN_MERGE_UP,
                       .stage = QN_MERGER},
    [QN_POOL_BIAS] = {"", QN_PARAMETER, QN_DIM_HIDDEN, .only_if = QN_STANDARDIZED, .stage = QN_POOLER},
    [QN_POOL_SCALE] = {"", QN_PARAMETER, QN_DIM_HIDDEN, .only_if = QN_STANDARDIZED, .stage = QN_POOLER},
    [QN_POOL_OUT] = {"", QN_LINEAR, QN_DIM_TOKEN, QN_DIM_HIDDEN, .stage = QN_POOLER},

    [QN_EXPERT_GATE] = {"gate_proj", QN_LINEAR, QN_DIM_EXPERT_MLP, QN_DIM_HIDDEN, QN_EXPERTS,
                        FROM(QN_EXPERT_NORM), .or_by = QN_FEED_NORM, .fused_as = "gate_up_proj"},
    [QN_EXPERT_UP] = {"up_proj", QN_LINEAR, QN_DIM_EXPERT_MLP, QN_DIM_HIDDEN, QN_EXPERTS,
                      FROM(QN_EXPERT_NORM), .or_by = QN_FEED_NORM, .fused_as = "gate_up_proj"},
    [QN_EXPERT_DOWN] = {"down_proj", QN_LINEAR, QN_DIM_HIDDEN, QN_DIM_EXPERT_MLP, QN_EXPERTS, FROM(QN_EXPERT_UP)},
};
/* clang-format on */

size_t qn_dims_size(const qn_dims *dims, qn_dim dim) {
    const qn_delta_rule *delta = &dims->delta;
    const qn_patches *patches = &dims->patches;
    size_t mixed = dims->heads * dims->head_dim, delta_values = delta->value_heads * delta->value_dim;
    switch (dim) {
    case QN_DIM_ONE: break;
    case QN_DIM_HIDDEN: return dims->hidden;
    case QN_DIM_THRICE_HIDDEN: return 3 * dims->hidden;
    case QN_DIM_VOCAB: return dims->vocab;
    case QN_DIM_QUERIES: return qn_dims_have(dims, QN_GATED_QUERIES) ? 2 * mixed : mixed;
    case QN_DIM_MIXED: return mixed;
    case QN_DIM_KEYS: return dims->kv_heads * dims->head_dim;
    case QN_DIM_QKV: return mixed + 2 * dims->kv_heads * dims->head_dim;
    case QN_DIM_KV_HEADS: return dims->kv_heads;
    case QN_DIM_HEAD: return dims->head_dim;
    case QN_DIM_DELTA_QKV: return 2 * delta->key_heads * delta->key_dim + delta_values;
    case QN_DIM_DELTA_VALUES: return delta_values;
    case QN_DIM_DELTA_HEADS: return delta->value_heads;
    case QN_DIM_DELTA_HEAD: return delta->value_dim;
    case QN_DIM_TAPS: return dims->taps;
    case QN_DIM_MLP: return dims->mlp;
    case QN_DIM_EXPERTS: return dims->routing.experts;
    case QN_DIM_EXPERT_MLP: return dims->expert_mlp;
    case QN_DIM_INPUT: return dims->layer_input;
    case QN_DIM_ALL_INPUTS: return dims->layers * dims->layer_input;
    case QN_DIM_INPUT_VOCAB: return dims->layer_input_vocab;
    case QN_DIM_PATCH: return 3 * patches->frames * patches->side * patches->side;
    case QN_DIM_GRID: return patches->positions;
    case QN_DIM_BOTH_AXES: return 2 * patches->positions;
    case QN_DIM_SQUARE: return patches->merge * patches->merge * dims->hidden;
    case QN_DIM_TOKEN: return patches->token_width;
    }
    return 1;
}
