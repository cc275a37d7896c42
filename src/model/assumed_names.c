/* The words of a module's name, and the ways in which loaders respell them. */
#include <string.h>

#include "model/assumed.h"

static const char NAME_LETTERS[] = "abcdefghijklmnopqrstuvwxyz0123456789_";

qn_word qn_word_at(const char *text) { return (qn_word){text, strcspn(text, ".")}; }

bool qn_word_next(qn_word *word) {
    if (!word->text[word->length]) return false;
    *word = qn_word_at(word->text + word->length + 1);
    return true;
}

qn_word qn_last_word(const char *name) {
    const char *dot = strrchr(name, '.');
    return qn_word_at(dot ? dot + 1 : name);
}

bool qn_word_is_number(qn_word word) { return word.length && strspn(word.text, "0123456789") == word.length; }

bool qn_word_among(qn_word word, const char *choices) {
    for (size_t length; *choices; choices += length + (choices[length] != 0))
        if ((length = strcspn(choices, " ")) == word.length && !memcmp(choices, word.text, length)) return true;
    return false;
}

const char *qn_name_after(const char *name, const char *words) {
    qn_word word = qn_word_at(name);
    while (qn_word_among(word, words) && qn_word_next(&word)) continue;
    return word.text;
}

const char *qn_core_name(const qn_model *model, const char *name) { return qn_name_after(name, model->wrappers); }

size_t qn_experts_prefix(const char *name) {
    static const char experts[] = ".experts.";
    const char *at = strstr(name, experts);
    if (!at) return 0;
    at += strlen(experts);
    return qn_word_is_number(qn_word_at(at)) ? (size_t)(at - name) : 0;
}

const char *qn_word_respelt(const qn_module *module, qn_word word) {
    static const struct {
        const char *stored, *loaded;
        bool of_experts;
    } words[] = {{"block_sparse_moe", "mlp", false},
                 {"embed_out", "lm_head", false},
                 {"w1", "gate_proj", true},
                 {"w2", "down_proj", true},
                 {"w3", "up_proj", true}};
    for (size_t i = 0; i < QN_COUNT(words); i++)
        if (qn_word_among(word, words[i].stored) && (!words[i].of_experts || module->duty == QN_DUTY_EXPERT))
            return words[i].loaded;
    return NULL;
}

static bool any_tensor_under(const qn_model *model, const char *first_words) {
    const qn_tensors *tensors = &model->store->tensors;
    for (size_t i = 0; i < tensors->count; i++)
        if (qn_word_among(qn_word_at(tensors->items[i].name), first_words)) return true;
    return false;
}

/* Most classes keep their base model under "model". The others have a word of their own, which a file may lack. */
static char *list_wrappers(const qn_model *model) {
    static const char usual[] = QN_USUAL_WRAPPERS, others[] = "transformer backbone bert roberta";
    if (any_tensor_under(model, usual)) return qn_strdup(usual);
    qn_word type = qn_word_at(qn_model_type(model));
    bool fits = type.length && strspn(type.text, NAME_LETTERS) == strlen(type.text) && !qn_word_among(type, others);
    return qn_format("%s %s%s%s", usual, others, fits ? " " : "", fits ? type.text : "");
}

/* What transformers puts before the core of the name. */
static const char *loaded_wrapping(const qn_model *model, const qn_module *module, bool multimodal) {
    const char *core = qn_core_name(model, module->name);
    if (module->duty == QN_DUTY_HEAD) return "";
    if (module->slot && module->duty != QN_DUTY_ASIDE)
        return model->variant->nested ? "model.language_model." : "model.";
    if (multimodal && qn_word_among(qn_word_at(core), "layers embed_tokens")) return "model.language_model.";
    if (qn_starts_with(core, "h.")) return "transformer.";
    if (qn_starts_with(core, "encoder.layer.")) return strstr(qn_model_type(model), "roberta") ? "roberta." : "bert.";
    return "model.";
}

static char *loaded_name(const qn_model *model, const qn_module *module, bool multimodal) {
    qn_text name = {0};
    qn_text_printf(&name, "%s", loaded_wrapping(model, module, multimodal));
    qn_word word = qn_word_at(qn_core_name(model, module->name));
    bool in_tower = qn_word_among(word, "vision_tower");
    do {
        const char *other = qn_word_respelt(module, word);
        if (in_tower && qn_word_among(word, "vision_model")) continue;
        qn_text_printf(&name, "%.*s%.1s", (int)(other ? strlen(other) : word.length), other ? other : word.text,
                       word.text + word.length);
    } while (qn_word_next(&word));
    if (name.failed) qn_text_free(&name);
    return name.data;
}

/* Before transformers 4.52, towers stood beside "model" and not within it. */
static bool add_aliases(const qn_model *model, qn_module *module, bool multimodal) {
    char *loaded = loaded_name(model, module, multimodal);
    const char *core = qn_core_name(model, module->name);
    bool added = loaded && (!strcmp(loaded, module->name) || qn_strings_add(&module->aliases, loaded));
    free(loaded);
    bool in_decoder = module->slot && module != model->head && module->duty != QN_DUTY_ASIDE;
    /* Recipes for a multimodal class also serve its decoder alone. */
    if (in_decoder && model->family->variants->nested && !model->variant->nested)
        added = added && qn_strings_add(&module->aliases, qn_tensor_name_of("model.language_model", core).text);
    if (in_decoder && model->variant->was_flat && !module->aliases.count)
        added = added && qn_strings_add(&module->aliases, qn_tensor_name_of("model", core).text);
    if (!multimodal || module->duty != QN_DUTY_ASIDE || core == module->name) return added;
    return added && qn_strings_add(&module->aliases, core);
}

static bool is_multimodal(const qn_model *model) {
    return qn_json_get(model->config.json, "text_config") || qn_json_get(model->config.json, "vision_config");
}

char *qn_loaded_name(const qn_model *model, const qn_module *module) {
    return model->wrappers ? loaded_name(model, module, is_multimodal(model)) : qn_strdup(module->name);
}

bool qn_assume_spellings(qn_model *model) {
    bool multimodal = is_multimodal(model);
    bool done = model->wrappers || (model->wrappers = list_wrappers(model));
    for (size_t i = 0; done && i < model->module_count; i++) done = add_aliases(model, &model->modules[i], multimodal);
    return done;
}
