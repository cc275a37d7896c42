/* Qwen2-VL and Qwen2.5-VL: Qwen2's decoder, whose RoPE gives runs of its pairs to time, height and width. */
#include "model/families/qwen.h"

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    (void)outer;
    dims->tied |= qn_setting_bool(config, "tie_word_embeddings", false); /* where transformers 4 put it */
    if (dims->head_dim * dims->heads != dims->hidden)
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "head_dim", "but in this family the heads divide hidden_size");
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    qn_qwen_read_window(dims, config, layer, 80);
}

#define QWEN2_VL(type, class)                                                                                          \
    .variants = {{type,                                                                                                \
                  class "ForConditionalGeneration",                                                                    \
                  true,                                                                                                \
                  {{"model.language_model", "lm_head"}, {"model", "lm_head"}},                                         \
                  "visual",                                                                                            \
                  .was_flat = true}},                                                                                  \
    .norm_class = class "RMSNorm", .read = read_model, .read_layer = read_layer,                                       \
    .defaults = {QN_ATTENTION | QN_MLP | QN_QKV_BIAS,                                                                  \
                 .activation = QN_SILU,                                                                                \
                 .layers = 80,                                                                                         \
                 .hidden = 8192,                                                                                       \
                 .mlp = 29568,                                                                                         \
                 .vocab = 152064,                                                                                      \
                 .positions = 32768,                                                                                   \
                 .norm_epsilon = 1e-5f,                                                                                \
                 .heads = 64,                                                                                          \
                 .kv_heads = 8,                                                                                        \
                 .rope = {.theta = 1e6, .axes = QN_AXES_IN_RUNS, .sections = {16, 24, 24}}}

const qn_family qn_family_qwen2_vl = {QWEN2_VL("qwen2_vl", "Qwen2VL"), .tower = &qn_tower_qwen2_vl};
const qn_family qn_family_qwen2_5_vl = {QWEN2_VL("qwen2_5_vl", "Qwen2_5_VL"), .tower = &qn_tower_qwen2_5_vl};
