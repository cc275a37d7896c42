/* Where transformers would misread a checkpoint without an error. */
#include "job/serving/serving.h"
#include "model/assumed.h"
#include "model/towers.h"

/* transformers 5.21 renames, splits or shares the Linears of these as it loads them, so no pattern can follow. */
static const char RESHAPED_TYPES[] =
    "audio-spectrogram-transformer axk2 bailing_hybrid beit cohere_asr conditional_detr cosmos3_edge cosmos3_omni "
    "d_fine deepseek_ocr2 deepseek_v4 deformable_detr deit detr dinov2 dinov2_with_registers ernie4_5_vl_moe "
    "glm5_next glm5_next_text gte hrm_text hunyuan_vl hy_v3 hy_v4 ijepa inkling_mm_model jina_embeddings_v3 kimi_k25 "
    "kimi_linear laguna llama4 llama4_text lw_detr maskformer minimax_m3_vl molmo2 nemotron_h_omni nomic_bert pi0 "
    "pixio qianfan_ocr radio rf_detr rt_detr rt_detr_v2 sapiens2 segformer step3p7 swin t5gemma2 timm_wrapper tipsv2 "
    "ultrabert unlimited_ocr videomae vision-encoder-decoder vit vit_mae vit_msn vivit yolos zamba zamba2";
/* Of these it renames only Linears outside the decoder. */
static const char RESHAPED_ASIDE_TYPES[] = "gemma4_unified hyperclovax_vision_v2 paddleocr_vl";

static bool has_fp8_codes(const qn_scheme *scheme) {
    return scheme->weights.type == QN_TYPE_FLOAT && scheme->weights.bits == 8;
}

/* transformers decodes experts itself, from nothing but codes and plain scales. */
static bool transformers_decodes(const qn_scheme *scheme) {
    const qn_quant_args *weights = &scheme->weights;
    if (scheme->storage == QN_STORAGE_PACKED) return weights->symmetric;
    if (scheme->storage == QN_STORAGE_MXFP4) return true;
    return has_fp8_codes(scheme) &&
           (weights->strategy == QN_STRATEGY_CHANNEL || weights->strategy == QN_STRATEGY_TENSOR);
}

static bool packs(const qn_scheme *scheme) {
    return scheme->storage != QN_STORAGE_INT && scheme->storage != QN_STORAGE_NAIVE && !has_fp8_codes(scheme);
}

static bool has_usual_heads(const qn_model *model, const qn_layer *layer) {
    return layer->dims.head_dim == model->dims.head_dim && layer->dims.kv_heads == model->dims.kv_heads;
}

/* The faults below say why transformers would misread `culprit`, with a remedy; or they are NULL. */

static const char *module_fault(const qn_model *model, const qn_module *culprit, const qn_scheme *scheme) {
    qn_word type = qn_word_at(qn_model_type(model));
    if (qn_word_among(type, RESHAPED_TYPES) ||
        (qn_word_among(type, RESHAPED_ASIDE_TYPES) && culprit->duty == QN_DUTY_ASIDE))
        return "it rearranges this architecture's Linears as it loads them; for transformers, use llm-compressor";
    if (culprit->duty == QN_DUTY_EXPERT && model->family && model->family->stacked_in_transformers)
        return "it reads this family's experts only unquantized, and makes up random ones otherwise; for "
               "transformers, use a recipe whose 'ignore' has 're:.*experts.*'";
    if (culprit->duty == QN_DUTY_EXPERT && !transformers_decodes(scheme))
        return "it cannot decode experts in this scheme; for transformers, give them W4A16 or FP8_DYNAMIC";
    if (culprit->duty == QN_DUTY_EXPERT && qn_args_need_data(&scheme->inputs))
        return "it drops the scales of experts' inputs; for transformers, give them W4A16 or FP8_DYNAMIC";
    if (culprit->kind == QN_CACHE && culprit->layer && !has_usual_heads(model, culprit->layer))
        return "it stops at a KV cache scheme where layers differ in their heads; for transformers, leave that out";
    if (qn_module_in_siglip(model, culprit) && packs(scheme))
        return "it cannot load a SigLIP tower whose weights are packed; for transformers, ignore the tower";
    return NULL;
}

/* It reads the experts of all layers by one scheme, which may be any group's if they have none. Only FP8's way of
 * reading passes plain weights through, unless they are stacked. */
static const char *experts_fault(const qn_model *model, const qn_scheme *const *schemes, const qn_module **culprit) {
    const qn_module *plain = NULL, *modules = model->modules;
    const qn_scheme *theirs = NULL;
    bool all_fp8 = true;
    for (size_t i = 0; i < model->module_count; i++) {
        const qn_scheme *scheme = schemes[i];
        all_fp8 &= !scheme || has_fp8_codes(scheme);
        if (modules[i].duty != QN_DUTY_EXPERT) continue;
        *culprit = &modules[i];
        if (scheme && theirs && !qn_scheme_equal(theirs, scheme))
            return "it applies one scheme to the experts of all layers; for transformers, treat them alike";
        if (scheme) theirs = scheme;
        qn_stacking stacking;
        if (!scheme && !plain && !qn_module_stacking(&stacking, model, &modules[i])) plain = &modules[i];
    }
    if (!plain || (theirs ? has_fp8_codes(theirs) : all_fp8)) return NULL;
    *culprit = plain;
    return "it drops unquantized experts unless the scheme is FP8; for transformers, quantize them too";
}

qn_status qn_serving_check_transformers(const qn_model *model, const qn_scheme *const *schemes, qn_error *err) {
    const qn_module *culprit = NULL;
    const char *fault = NULL;
    for (size_t i = 0; !fault && i < model->module_count; i++)
        if (schemes[i]) fault = module_fault(model, culprit = &model->modules[i], schemes[i]);
    if (!fault && !(fault = experts_fault(model, schemes, &culprit))) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED, "transformers gets %s wrong: %s",
                   culprit->kind == QN_CACHE ? "the KV cache" : culprit->name, fault);
}
