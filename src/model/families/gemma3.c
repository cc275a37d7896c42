/* Gemma 3: norms that multiply by 1 + w on both sides of each branch, and a RoPE for each kind of attention. */
#include <math.h>

#include "model/family.h"

static void read_model(qn_dims *dims, qn_settings *config, qn_settings *outer) {
    dims->traits |= qn_traits_if(config, "attention_bias", false, QN_QKV_BIAS | QN_OUTPUT_BIAS);
    dims->score_scale = 1 / sqrtf((float)qn_setting_number(config, "query_pre_attn_scalar", 256));
    dims->logit_cap = (float)qn_setting_number_or_zero(config, "final_logit_softcapping");
    qn_setting_expect(config, "use_bidirectional_attention", "false");
    qn_setting_expect(config, "per_layer_config", "null");
    qn_setting_expect(config, "attn_logit_softcapping", "null");
    /* Beside a tower, vLLM applies this cap and transformers does not. */
    if (outer->object != config->object) qn_setting_expect(config, "final_logit_softcapping", "null");
}

static void read_layer(qn_dims *dims, qn_settings *config, size_t layer) {
    bool between = (layer + 1) % qn_setting_size(config, "sliding_window_pattern", 6) != 0;
    bool slides = qn_layer_is(config, layer, "sliding_attention", between);
    if (slides) dims->window = qn_read_window(config, 4096);
    dims->rope.theta =
        slides ? qn_setting_number(config, "rope_local_base_freq", 1e4) : qn_setting_number(config, "rope_theta", 1e6);
    qn_rope_find_by_kind(&dims->rope, config, slides);
    const qn_json *scaling = qn_json_get(config->object, "rope_scaling");
    if (slides || !scaling) return;
    if (!qn_json_has(scaling, "rope_type"))
        qn_setting_refuse(config, QUERN_EUNSUPPORTED, "rope_scaling", "but without a 'rope_type' the engines differ");
    dims->rope.parameters = scaling;
}

const qn_family qn_family_gemma3 = {
    .variants = {{"gemma3",
                  "Gemma3ForConditionalGeneration",
                  true,
                  {{"model.language_model", "lm_head"}, {"language_model.model", "language_model.lm_head"}},
                  .annexes = "vision_tower multi_modal_projector"},
                 {.model_type = "gemma3_text", .class_name = "Gemma3ForCausalLM"}},
    .norm_class = "Gemma3RMSNorm",
    .names = {[QN_FEED_NORM] = "pre_feedforward_layernorm"},
    .defaults = {QN_ATTENTION | QN_MLP | QN_QK_NORM | QN_POST_NORMS | QN_SCALED_TOKENS, .activation = QN_GELU_TANH,
                 .norm_offset = 1, .tied = true, .layers = 26, .hidden = 2304, .mlp = 9216, .vocab = 262208,
                 .positions = 131072, .heads = 8, .kv_heads = 4, .head_dim = 256},
    .uneven = true,
    .read = read_model,
    .read_layer = read_layer,
};
