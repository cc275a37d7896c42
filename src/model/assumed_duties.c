/* What a matrix is for, by the habits with which transformers' models are named. */
#include <string.h>

#include "model/assumed.h"
#include "model/towers.h"

static const char EMBEDDINGS[] = "wte wpe shared w relative_attention_bias bias_values audio_bos_eos_token codebook";
static const char HEADS[] = "lm_head embed_out output output_layer output_projection proj_out head unembed decoder";
static const char ROUTERS[] = "gate gating shared_expert_gate wg coefficient";
static const char CONV1D[] = "c_attn q_attn c_proj c_fc c_fc2";
static const char *const TOWERS[] = {"vision",    "visual",  "image",     "video",   "audio",     "speech",
                                     "projector", "merger",  "connector", "qformer", "resampler", "perceiver",
                                     "adapter",   "aligner", "talker",    "vqmodel", "token2wav", "codec"};

static bool word_has(qn_word word, const char *part) {
    return memmem(word.text, word.length, part, strlen(part)) != NULL;
}

/* The last word that is no number. */
static qn_word last_label(const char *name) {
    qn_word word = qn_word_at(name), label = word;
    while (qn_word_next(&word))
        if (!qn_word_is_number(word)) label = word;
    return label;
}

static bool is_embedding(const char *name) {
    qn_word label = last_label(name);
    if (qn_word_among(label, EMBEDDINGS)) return true;
    return word_has(label, "emb") && !word_has(label, "proj") && !qn_word_among(label, HEADS);
}

/* Some MLPs call their gate_proj "gate", but that one has more outputs than inputs. */
static bool is_router(const qn_module *module) {
    if (strstr(module->name, "router")) return true;
    return qn_word_among(qn_last_word(module->name), ROUTERS) &&
           (module->rows < module->cols || strstr(module->name, "moe"));
}

/* Moves to the number of the module's layer. A numbered module with nothing under it is in a list, not a layer. */
static bool find_layer(qn_word *word) {
    while (!qn_word_is_number(*word))
        if (!qn_word_next(word)) return false;
    return word->text[word->length] != 0;
}

static bool is_aside(const char *name) {
    qn_word layer = qn_word_at(name), word = layer;
    if (!find_layer(&layer)) return true;
    for (; word.text < layer.text; qn_word_next(&word)) {
        if (qn_word_among(word, "vit vpm apm sam_model radio_model")) return true;
        for (size_t i = 0; i < QN_COUNT(TOWERS); i++)
            if (word_has(word, TOWERS[i])) return true;
    }
    return false;
}

/* Layers for multi-token prediction have a name of their own, or follow the last one that config.json counts. */
static bool is_draft(const qn_model *model, const char *name) {
    qn_word word = qn_word_at(name);
    do {
        if (qn_word_among(word, "mtp mtp_layers mtp_block nextn")) return true;
    } while (qn_word_next(&word));
    size_t layers;
    word = qn_word_at(name);
    return qn_starts_with(name, "model.") && !is_aside(name) && find_layer(&word) &&
           (qn_text_setting(model, "num_nextn_predict_layers") || qn_text_setting(model, "num_mtp_layers")) &&
           qn_json_size(qn_text_setting(model, "num_hidden_layers"), &layers) &&
           strtoull(word.text, NULL, 10) >= layers;
}

static bool is_head(const qn_module *module, size_t vocab) {
    qn_word word = qn_word_at(module->name), last = qn_last_word(module->name);
    return !find_layer(&word) &&
           (qn_word_among(last, "lm_head") || (qn_word_among(last, HEADS) && (!vocab || module->rows == vocab)));
}

static qn_duty duty_of(const qn_model *model, const qn_module *module, size_t vocab) {
    if (is_draft(model, module->name)) return QN_DUTY_DRAFT;
    if (module->kind == QN_EMBEDDING || model->family) return QN_DUTY_ASIDE;
    if (is_head(module, vocab)) return QN_DUTY_HEAD;
    if (is_router(module)) return QN_DUTY_ROUTER;
    if (is_aside(module->name)) return QN_DUTY_ASIDE;
    return qn_experts_prefix(module->name) ? QN_DUTY_EXPERT : QN_DUTY_DECODER;
}

/* GPT-2's Conv1D stores its matrix transposed, which shows in the length of its bias. */
static bool is_transposed(const qn_model *model, const qn_module *module) {
    const qn_tensor *bias = qn_store_find(model->store, module->name, "bias");
    return bias && module->rows != module->cols && qn_shape_equal(bias->shape, QN_VECTOR(module->cols));
}

/* Recipes can claim only the classes Linear and Embedding. */
static const char *class_of(const qn_model *model, const qn_module *module) {
    if (!qn_module_looks_quantized(model, module)) {
        if (module->duty == QN_DUTY_DRAFT) return "Draft";
        if (module->duty == QN_DUTY_ROUTER) return "Router";
        if (is_transposed(model, module) || (model->has_conv1d && qn_word_among(qn_last_word(module->name), CONV1D)))
            return "Conv1D";
    }
    return module->kind == QN_EMBEDDING ? "Embedding" : "Linear";
}

void qn_assume_duties(qn_model *model) {
    qn_module *first = model->modules + model->described_count, *end = model->modules + model->module_count;
    size_t vocab = 0;
    qn_json_size(qn_text_setting(model, "vocab_size"), &vocab);
    for (qn_module *module = first; module < end; module++)
        model->has_conv1d |= module->kind != QN_CACHE && is_transposed(model, module);
    for (qn_module *module = first; module < end; module++) {
        if (module->kind == QN_CACHE) continue;
        module->kind = is_embedding(module->name) ? QN_EMBEDDING : QN_LINEAR;
        module->duty = duty_of(model, module, vocab);
        module->class_name = class_of(model, module);
        module->plain_in_vllm = qn_tower_is_plain_in_vllm(model, module);
    }
}
