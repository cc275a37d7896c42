#include "data/tokenizer/classes.h"

#include <stdlib.h>

enum { TEKKEN_VOCABULARY = 100000 };

static const char QWEN2_WORDS[] = "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}|"
                                  " ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";
static const char TEKKEN_WORDS[] =
    "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]*[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]+|"
    "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]+[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]*|"
    "\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+";

static void describe_byte_level(qn_text *out, const qn_json *config, const char *words) {
    qn_text_printf(out, "\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [");
    if (words) {
        qn_text_printf(out, "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": ");
        qn_json_quote(out, words);
        qn_text_printf(out, "}}, ");
    }
    qn_text_printf(out, "{\"type\": \"ByteLevel\", \"add_prefix_space\": %s, \"use_regex\": %s}]}",
                   qn_field_flag(config, "add_prefix_space", false) ? "true" : "false", words ? "false" : "true");
}

static void describe_gpt2(qn_text *out, const qn_json *config) {
    qn_text_printf(out, "\"model\": {}, \"normalizer\": null, ");
    describe_byte_level(out, config, NULL);
}

static void describe_qwen2(qn_text *out, const qn_json *config) {
    qn_text_printf(out, "\"model\": {}, \"normalizer\": {\"type\": \"NFC\"}, ");
    describe_byte_level(out, config, QWEN2_WORDS);
}

static void describe_llama(qn_text *out, const qn_json *config) {
    const char *scheme = qn_field_flag(config, "legacy", false) ? "always" : "first";
    qn_text_printf(out,
                   "\"model\": {\"byte_fallback\": true}, \"normalizer\": null, \"pre_tokenizer\": {\"type\": "
                   "\"Metaspace\", \"replacement\": \"\\u2581\", \"split\": false, \"prepend_scheme\": \"%s\"}",
                   qn_field_flag(config, "add_prefix_space", true) ? scheme : "never");
}

#define END "<|endoftext|>"
enum { PLAIN, PLAIN_BY_OLD_NAME, GPT2, LLAMA, QWEN2 };
static const qn_tokenizer_class CLASSES[] = {
    [PLAIN] = {.name = "TokenizersBackend"},
    [PLAIN_BY_OLD_NAME] = {.name = "PreTrainedTokenizer"},
    [GPT2] = {"GPT2Tokenizer", describe_gpt2, {[QN_BOS] = END, [QN_EOS] = END, [QN_UNK] = END}, false},
    [LLAMA] = {"LlamaTokenizer", describe_llama, {[QN_BOS] = "<s>", [QN_EOS] = "</s>", [QN_UNK] = "<unk>"}, false},
    [QWEN2] = {"Qwen2Tokenizer", describe_qwen2, {[QN_EOS] = END, [QN_UNK] = END, [QN_PAD] = END}, true},
};

static bool is_mistral(const qn_tokenizer_files *files) {
    return qn_field_is(files->model_config, "model_type", "mistral") ||
           qn_field_is(files->model_config, "model_type", "ministral");
}

/* For some model types the class that the files name counts for nothing, unless the model brings its own code. */
static const char *class_name(const qn_tokenizer_files *files) {
    const qn_json *model = files->model_config, *own_code = qn_json_get(files->config, "auto_map");
    const char *named =
        qn_field_string(files->config, "tokenizer_class", qn_field_string(model, "tokenizer_class", NULL));
    if (named && (qn_json_length(own_code) || qn_json_get(own_code, "AutoTokenizer"))) return named;
    if (qn_field_is(model, "model_type", "qwen2")) return CLASSES[QWEN2].name;
    if (is_mistral(files)) return CLASSES[PLAIN].name;
    if (named) return named;
    if (qn_starts_with(qn_field_string(model, "model_type", ""), "qwen")) return CLASSES[QWEN2].name;
    return CLASSES[qn_field_is(model, "model_type", "gpt2") ? GPT2 : PLAIN].name;
}

static const qn_tokenizer_class *find_class(const char *name) {
    for (size_t i = 0; i < QN_COUNT(CLASSES); i++) {
        if (!qn_starts_with(name, CLASSES[i].name)) continue;
        const char *rest = name + strlen(CLASSES[i].name);
        if (!*rest || !strcmp(rest, "Fast")) return &CLASSES[i];
    }
    return NULL;
}

static bool is_byte_level(const qn_json *pre_tokenizer) {
    const qn_json *parts = qn_json_get(pre_tokenizer, "pretokenizers");
    for (size_t i = 0; i < qn_json_length(parts); i++)
        if (is_byte_level(qn_json_at(parts, i))) return true;
    return qn_field_is(pre_tokenizer, "type", "ByteLevel");
}

static bool copy_field(qn_json *to, const qn_json *from, const char *key) {
    qn_json *value = json_object_get(qn_json_get(from, key));
    if (!json_object_object_add(to, key, value)) return true;
    qn_json_free(value);
    return false;
}

static qn_status rebuild(qn_tokenizer_files *files, const qn_tokenizer_class *class, qn_error *err) {
    qn_text text = {0};
    qn_text_printf(&text, "{");
    class->describe(&text, files->config);
    qn_text_printf(&text, "}");
    qn_json *parts = NULL, *file = files->tokenizer;
    qn_status rc =
        text.failed ? qn_fail_memory(err) : qn_json_parse(&parts, text.data, text.length, class->name, 1, err);
    qn_json *old = qn_json_get(file, "model"), *model = qn_json_get(parts, "model");
    if (!rc && !(copy_field(model, old, "type") && copy_field(model, old, "vocab") &&
                 copy_field(model, old, "merges") && copy_field(file, parts, "model") &&
                 copy_field(file, parts, "normalizer") && copy_field(file, parts, "pre_tokenizer")))
        rc = qn_fail_memory(err);
    qn_text_free(&text);
    qn_json_free(parts);
    return rc;
}

/* The option mends the pattern of large vocabularies that were converted before transformers 5. */
static qn_status fix_mistral_regex(const qn_tokenizer_files *files, qn_error *err) {
    const char *version = qn_field_string(files->model_config, "transformers_version", NULL);
    qn_json *vocab = qn_json_get(qn_json_get(files->tokenizer, "model"), "vocab");
    if (!json_object_is_type(vocab, json_type_object) || json_object_object_length(vocab) <= TEKKEN_VOCABULARY ||
        (version && (strtol(version, NULL, 10) >= 5 || !is_mistral(files))))
        return QUERN_OK;
    const qn_json *parts = qn_json_get(qn_json_get(files->tokenizer, "pre_tokenizer"), "pretokenizers");
    qn_json *regex = qn_json_get(qn_json_get(qn_json_at(parts, 0), "pattern"), "Regex");
    if (!qn_json_string(regex)) return qn_fail_unsupported(err, files->folder, "tokenizer option", "fix_mistral_regex");
    return json_object_set_string(regex, TEKKEN_WORDS) ? QUERN_OK : qn_fail_memory(err);
}

qn_status qn_apply_class(const qn_tokenizer_class **out, qn_tokenizer_files *files, qn_error *err) {
    const char *name = class_name(files);
    const qn_tokenizer_class *class = find_class(name);
    if (!class) return qn_fail_unsupported(err, files->folder, "tokenizer_class", name);
    if (qn_field_flag(files->config, "split_special_tokens", false))
        return qn_fail_unsupported(err, files->folder, "tokenizer option", "split_special_tokens");
    /* Some byte-level models name Llama's class, which would drop their spaces. transformers exempts them by hub name.
     */
    if (class == &CLASSES[LLAMA] && is_byte_level(qn_json_get(files->tokenizer, "pre_tokenizer")))
        class = &CLASSES[PLAIN];
    qn_status rc = class->describe ? rebuild(files, class, err) : QUERN_OK;
    if (!rc && qn_field_flag(files->config, "fix_mistral_regex", false)) rc = fix_mistral_regex(files, err);
    if (!rc) *out = class;
    return rc;
}
