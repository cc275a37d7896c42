/* What a recipe may do to a model that no family describes. */
#include "job/assumed.h"

#include <string.h>

#include "model/assumed.h"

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

static qn_status ignore_all_but_the_decoder(qn_recipe *recipe, const qn_model *model, qn_error *err) {
    bool *chosen = qn_calloc(model->module_count, sizeof *chosen);
    if (!chosen) return qn_fail_memory(err);
    for (size_t i = 0; i < model->module_count; i++) {
        const qn_module *module = &model->modules[i];
        chosen[i] = module->kind == QN_LINEAR && module->duty != QN_DUTY_DECODER && module->duty != QN_DUTY_EXPERT &&
                    strcmp(module->name, "lm_head") != 0;
    }
    qn_strings patterns = {0};
    qn_status rc = qn_assumed_patterns(&patterns, model, chosen, err);
    for (size_t i = 0; !rc && i < patterns.count; i++)
        rc = qn_targets_add(&recipe->ignore, patterns.items[i], recipe->place, err);
    qn_strings_free(&patterns);
    free(chosen);
    return rc;
}

qn_status qn_assumed_adapt_preset(qn_recipe *recipe, const qn_model *model, qn_monitor *monitor, qn_error *err) {
    qn_status rc = ignore_all_but_the_decoder(recipe, model, err);
    if (rc || !recipe->awq || qn_args_need_data(&recipe->groups[0].scheme.inputs)) return rc;
    free(recipe->awq); /* a preset's has no mappings */
    recipe->awq = NULL;
    return qn_warn(monitor, err,
                   "%s: AWQ needs a model that quern can run, so the weights are only rounded, which is less accurate",
                   recipe->place);
}

static qn_status check_data(const qn_plan *plan, qn_error *err) {
    if (!plan->needs_data && !plan->recipe->cache) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s. So it cannot run the model on data, which %s needs; use a scheme that needs none, such as "
                   "FP8_DYNAMIC, W4A16 or NVFP4A16, without AWQ or KV-cache scales",
                   plan->model->why_unknown, plan->recipe->place);
}

/* The class decides whether its head can be untied, and whether a loader can take a quantized embedding. */
static qn_status check_end(const qn_plan *plan, const qn_module *module, qn_error *err) {
    const char *place = plan->groups[module->index]->place;
    if (module->kind == QN_EMBEDDING)
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: quern quantizes no embedding of a model that it does not know; add %s to 'ignore'", place,
                       module->name);
    if (module != plan->model->head || !plan->model->dims.tied) return QUERN_OK;
    return qn_fail(err, QUERN_EUNSUPPORTED,
                   "%s: the head and the embedding may be tied, and quern cannot untie a model that it does not know; "
                   "add %s to 'ignore', or save the model with both and 'tie_word_embeddings' false",
                   place, module->name);
}

/* Both engines make one module of a layer's experts, which the model lists side by side. */
static qn_status check_experts_alike(const qn_plan *plan, const qn_module *a, const qn_module *b, qn_error *err) {
    if (strncmp(a->name, b->name, qn_experts_prefix(a->name)) != 0 ||
        qn_scheme_equal(plan->schemes[a->index], plan->schemes[b->index]))
        return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: %s and %s are treated differently, but loaders apply one scheme to all experts of a layer; "
                   "treat them alike",
                   plan->recipe->place, a->name, b->name);
}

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

static bool has_siglip_tower(const qn_model *model) {
    const char *type = qn_json_string(qn_json_get(qn_json_get(model->config.json, "vision_config"), "model_type"));
    return type && qn_starts_with(type, "siglip");
}

/* The faults below say why transformers would misread `culprit`, with a remedy; or they are NULL. */

static const char *module_fault(const qn_model *model, const qn_module *culprit, const qn_scheme *scheme) {
    qn_word type = qn_word_at(qn_model_type(model));
    if (qn_word_among(type, RESHAPED_TYPES) ||
        (qn_word_among(type, RESHAPED_ASIDE_TYPES) && culprit->duty == QN_DUTY_ASIDE))
        return "it rearranges this architecture's Linears as it loads them; for transformers, use llm-compressor";
    if (culprit->duty == QN_DUTY_EXPERT && !transformers_decodes(scheme))
        return "it cannot decode experts in this scheme; for transformers, give them W4A16 or FP8_DYNAMIC";
    if (culprit->duty == QN_DUTY_ASIDE && strstr(culprit->name, "vision") && has_siglip_tower(model) && packs(scheme))
        return "it cannot load a SigLIP tower whose weights are packed; for transformers, ignore the tower";
    return NULL;
}

/* It reads the experts of all layers by one scheme, which may be any group's if they have none. Only FP8's way of
 * reading passes plain weights through. */
static const char *experts_fault(const qn_plan *plan, const qn_module **culprit) {
    const qn_module *plain = NULL, *modules = plan->model->modules;
    const qn_scheme *theirs = NULL;
    bool all_fp8 = true;
    for (size_t i = 0; i < plan->model->module_count; i++) {
        const qn_scheme *scheme = plan->schemes[i];
        all_fp8 &= !scheme || has_fp8_codes(scheme);
        if (modules[i].duty != QN_DUTY_EXPERT) continue;
        *culprit = &modules[i];
        if (scheme && theirs && !qn_scheme_equal(theirs, scheme))
            return "it applies one scheme to the experts of all layers; for transformers, treat them alike";
        if (scheme) theirs = scheme;
        if (!scheme && !plain) plain = &modules[i];
    }
    if (!plain || (theirs ? has_fp8_codes(theirs) : all_fp8)) return NULL;
    *culprit = plain;
    return "it drops unquantized experts unless the scheme is FP8; for transformers, quantize them too";
}

static const char *transformers_fault(const qn_plan *plan, const qn_module **culprit) {
    for (size_t i = 0; i < plan->model->module_count; i++) {
        *culprit = &plan->model->modules[i];
        const char *fault = plan->schemes[i] ? module_fault(plan->model, *culprit, plan->schemes[i]) : NULL;
        if (fault) return fault;
    }
    return experts_fault(plan, culprit);
}

static qn_status check_transformers(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const qn_module *culprit = NULL;
    const char *fault = transformers_fault(plan, &culprit);
    if (!fault) return QUERN_OK;
    if (engine == QUERN_ENGINE_TRANSFORMERS)
        return qn_fail(err, QUERN_EUNSUPPORTED, "%s: transformers would misread %s: %s", plan->recipe->place,
                       culprit->name, fault);
    return qn_warn(monitor, err, "%s: this checkpoint is for vLLM alone, as transformers will misread %s: %s",
                   plan->recipe->place, culprit->name, fault);
}

qn_status qn_assumed_check(const qn_plan *plan, quern_engine engine, qn_monitor *monitor, qn_error *err) {
    const qn_model *model = plan->model;
    const qn_module *last_expert = NULL;
    qn_status rc = check_data(plan, err);
    for (const qn_module *module = model->modules; !rc && module < model->modules + model->module_count; module++) {
        if (plan->schemes[module->index]) rc = check_end(plan, module, err);
        if (rc || module->duty != QN_DUTY_EXPERT) continue;
        if (last_expert) rc = check_experts_alike(plan, last_expert, module, err);
        last_expert = module;
    }
    return rc ? rc : check_transformers(plan, engine, monitor, err);
}
