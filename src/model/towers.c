#include "model/towers.h"

#include <stdio.h>
#include <string.h>

#include "checkpoint/quantization.h"
#include "model/assumed.h"

static const struct tower {
    const char *key;  /* of its settings */
    const char *part; /* of the names of all its tensors */
} VISION = {"vision_config", "vis"}, AUDIO = {"audio_config", "audio"};

static const qn_json *settings_of(const qn_model *model, const struct tower *tower) {
    return qn_json_get(model->config.json, tower->key);
}

static size_t size_of(const qn_json *settings, const char *key, size_t fallback) {
    size_t size;
    return qn_json_size(qn_json_get(settings, key), &size) ? size : fallback;
}

bool qn_module_in_siglip(const qn_model *model, const qn_module *module) {
    const char *type = qn_json_string(qn_json_get(settings_of(model, &VISION), "model_type"));
    return module->duty == QN_DUTY_ASIDE && strstr(module->name, "vision") && type && qn_starts_with(type, "siglip");
}

/* Unless their widths suit its kernels, it spares the MLPs of SigLIP and all of Gemma 4's towers. */
bool qn_tower_is_plain_in_vllm(const qn_model *model, const qn_module *module) {
    enum { TILE = 64 };
    const qn_json *settings = settings_of(model, strstr(module->name, AUDIO.part) ? &AUDIO : &VISION);
    if (size_of(settings, "hidden_size", 0) % TILE == 0 && size_of(settings, "intermediate_size", 0) % TILE == 0)
        return false;
    if (qn_module_in_siglip(model, module)) return strstr(module->name, ".mlp.") != NULL;
    return module->duty == QN_DUTY_ASIDE && !strcmp(qn_model_type(model), "gemma4") &&
           (strstr(module->name, VISION.part) || strstr(module->name, AUDIO.part));
}

/* Where the number of the tensor's layer starts, or NULL. */
static const char *layer_number(const char *name) {
    qn_word word = qn_word_at(name);
    while (!qn_word_among(word, "layers blocks"))
        if (!qn_word_next(&word)) return NULL;
    return qn_word_next(&word) && qn_word_is_number(word) ? word.text : NULL;
}

/* A tower's layers are alike, so the first and the next must have whatever one has. */
static qn_status check_neighbours(const qn_store *store, const char *name, size_t depth, qn_error *err) {
    const char *number = layer_number(name);
    char *rest = NULL;
    size_t layer = number ? strtoull(number, &rest, 10) : depth;
    const size_t others[] = {0, layer + 1};
    for (size_t i = 0; layer < depth && i < QN_COUNT(others) && others[i] < depth; i++) {
        qn_tensor_name like;
        snprintf(like.text, sizeof like.text, "%.*s%zu%s", (int)(number - name), name, others[i], rest);
        if (!qn_store_find(store, like.text, "")) return qn_store_fail_missing(store, like.text, err);
    }
    return QUERN_OK;
}

static qn_status check_tower(const qn_model *model, const struct tower *tower, qn_monitor *monitor, qn_error *err) {
    const qn_json *settings = settings_of(model, tower);
    const qn_tensors *tensors = &model->store->tensors;
    size_t depth = size_of(settings, "num_hidden_layers", size_of(settings, "depth", 0));
    bool found = false;
    qn_status rc = QUERN_OK;
    for (const qn_tensor *tensor = tensors->items;
         tensor && settings && !rc && tensor < tensors->items + tensors->count; tensor++) {
        if (!qn_model_annexes(model, tensor->name) || !strstr(tensor->name, tower->part)) continue;
        found = true;
        if (!qn_config_is_quantized(&model->config)) rc = check_neighbours(model->store, tensor->name, depth, err);
    }
    if (found || !settings) return rc;
    /* A fine-tune of the text alone often drops its towers, and keeps their settings. */
    return qn_warn(monitor, err,
                   "%s: it has '%s', but the weights have no such tower; loaders will make up a random one",
                   model->config.path.text, tower->key);
}

qn_status qn_towers_check(const qn_model *model, qn_monitor *monitor, qn_error *err) {
    if (!model->variant->nested) return QUERN_OK;
    qn_status rc = check_tower(model, &VISION, monitor, err);
    if (!rc) rc = check_tower(model, &AUDIO, monitor, err);
    for (size_t i = model->described_count; !rc && i < model->module_count; i++)
        if (qn_module_in_siglip(model, &model->modules[i]) && !strstr(model->modules[i].name, "vision_model."))
            return qn_warn(monitor, err,
                           "%s: vLLM stops at this tower, in the source too, since transformers 5 saved it without "
                           "'vision_model.' after 'vision_tower.'; for vLLM, put that back in its tensors' names",
                           model->store->folder);
    return rc;
}

qn_tensor_name qn_annexes_pattern(const qn_variant *variant) {
    qn_tensor_name pattern;
    snprintf(pattern.text, sizeof pattern.text, "re:(.*[.])?(%s)[.]", variant->annexes);
    for (char *blank = pattern.text; (blank = strchr(blank, ' '));) *blank = '|';
    return pattern;
}
