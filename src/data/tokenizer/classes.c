#include "data/tokenizer/classes.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "data/tokenizer/scanner.h"
#include "data/tokenizer/words.h"

enum { TEKKEN_VOCABULARY = 100000 };

static void describe_byte_level(qn_text *out, const qn_json *config, const char *words) {
    qn_text_printf(out, "\"model\": {}, \"decoder\": {\"type\": \"ByteLevel\"}, ");
    qn_text_printf(out, "\"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [");
    if (words) {
        qn_text_printf(out, "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": ");
        qn_json_quote(out, words);
        qn_text_printf(out, "}}, ");
    }
    qn_text_printf(out, "{\"type\": \"ByteLevel\", \"add_prefix_space\": %s, \"use_regex\": %s}]}",
                   qn_field_flag(config, "add_prefix_space", false) ? "true" : "false", words ? "false" : "true");
}

static void describe_gpt2(qn_text *out, const qn_json *config) { describe_byte_level(out, config, NULL); }

static void describe_qwen2(qn_text *out, const qn_json *config) {
    qn_text_printf(out, "\"normalizer\": {\"type\": \"NFC\"}, ");
    describe_byte_level(out, config, QN_QWEN2_WORDS);
}

static void describe_qwen3_5(qn_text *out, const qn_json *config) {
    qn_text_printf(out, "\"normalizer\": {\"type\": \"NFC\"}, ");
    describe_byte_level(out, config, QN_QWEN3_5_WORDS);
}

static void describe_piece_decoder(qn_text *out, bool strips_space) {
    qn_text_printf(
        out,
        "\"decoder\": {\"type\": \"Sequence\", \"decoders\": [{\"type\": \"Replace\", \"pattern\": "
        "{\"String\": \"\\u2581\"}, \"content\": \" \"}, {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"}, "
        "{\"type\": \"Strip\", \"content\": \" \", \"start\": %d}]}, ",
        strips_space);
}

static void describe_llama(qn_text *out, const qn_json *config) {
    const char *scheme = qn_field_flag(config, "legacy", false) ? "always" : "first";
    bool prefixed = qn_field_flag(config, "add_prefix_space", true);
    describe_piece_decoder(out, prefixed);
    qn_text_printf(out,
                   "\"model\": {\"byte_fallback\": true}, \"pre_tokenizer\": {\"type\": \"Metaspace\", "
                   "\"replacement\": \"\\u2581\", \"split\": false, \"prepend_scheme\": \"%s\"}",
                   prefixed ? scheme : "never");
}

/* The class also splits at spaces, of which its normalizer leaves none. */
static void describe_gemma(qn_text *out, const qn_json *config) {
    describe_piece_decoder(out, false);
    qn_text_printf(out, "\"normalizer\": {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": "
                        "\"\\u2581\"}, \"model\": {\"byte_fallback\": true, \"fuse_unk\": true, \"unk_token\": ");
    const char *unknown = qn_field_string(qn_json_get(config, "unk_token"), "content", "<unk>");
    qn_json_quote(out, qn_field_string(config, "unk_token", unknown));
    qn_text_printf(out, "}");
}

#define END "<|endoftext|>"
enum { PLAIN, PLAIN_BY_OLD_NAME, GEMMA, GPT2, LLAMA, QWEN2, QWEN3_5 };
static const qn_tokenizer_class CLASSES[] = {
    [PLAIN] = {.name = "TokenizersBackend"},
    [PLAIN_BY_OLD_NAME] = {.name = "PreTrainedTokenizer"},
    [GEMMA] = {"GemmaTokenizer",
               describe_gemma,
               {[QN_BOS] = "<bos>", [QN_EOS] = "<eos>", [QN_UNK] = "<unk>", [QN_PAD] = "<pad>", [QN_MASK] = "<mask>"},
               false},
    [GPT2] = {"GPT2Tokenizer", describe_gpt2, {[QN_BOS] = END, [QN_EOS] = END, [QN_UNK] = END}, false},
    [LLAMA] = {"LlamaTokenizer", describe_llama, {[QN_BOS] = "<s>", [QN_EOS] = "</s>", [QN_UNK] = "<unk>"}, false},
    [QWEN2] = {"Qwen2Tokenizer", describe_qwen2, {[QN_EOS] = END, [QN_UNK] = END, [QN_PAD] = END}, true},
    [QWEN3_5] = {"Qwen3_5Tokenizer", describe_qwen3_5, {[QN_EOS] = END, [QN_UNK] = END, [QN_PAD] = END}, false},
};

/* The class that transformers has on record for a model type. The first row that fits counts. */
static const struct {
    const char *type; /* a glob */
    int class;
    bool overrules; /* the class that the files name counts for nothing */
} RECORDS[] = {{"qwen2", QWEN2, true},      {"qwen3_5_text", QWEN3_5, false}, {"qwen3_5*", QWEN3_5, true},
               {"qwen[23]*", QWEN2, false}, {"gemma", GEMMA, false},          {"gemma[23]*", GEMMA, false},
               {"gpt2", GPT2, false},       {"mi[sx]tral", PLAIN, true},      {"mistral3", PLAIN, true},
               {"ministral*", PLAIN, true}};

static const char *class_name(const qn_tokenizer_files *files) {
    const qn_json *model = files->model_config, *auto_map = qn_json_get(files->config, "auto_map");
    const char *named =
        qn_field_string(files->config, "tokenizer_class", qn_field_string(model, "tokenizer_class", NULL));
    bool own_code = qn_json_length(auto_map) || qn_json_get(auto_map, "AutoTokenizer");
    for (size_t i = 0; i < QN_COUNT(RECORDS); i++)
        if (!fnmatch(RECORDS[i].type, qn_field_string(model, "model_type", ""), 0))
            return named && (own_code || !RECORDS[i].overrules) ? named : CLASSES[RECORDS[i].class].name;
    return named ? named : CLASSES[PLAIN].name;
}

static const qn_tokenizer_class *find_class(const char *name) {
    for (size_t i = 0; i < QN_COUNT(CLASSES); i++) {
        if (!qn_starts_with(name, CLASSES[i].name)) continue;
        const char *rest = name + strlen(CLASSES[i].name);
        if (!*rest || !strcmp(rest, "Fast")) return &CLASSES[i];
    }
    return NULL;
}

const qn_tokenizer_class *qn_named_class(const qn_tokenizer_files *files) { return find_class(class_name(files)); }

static bool is_byte_level(const qn_json *pre_tokenizer) {
    const qn_json *parts = qn_json_get(pre_tokenizer, "pretokenizers");
    for (size_t i = 0; i < qn_json_length(parts); i++)
        if (is_byte_level(qn_json_at(parts, i))) return true;
    return qn_field_is(pre_tokenizer, "type", "ByteLevel");
}

static bool copy_field(qn_json *to, const qn_json *from, const char *key) {
    qn_json *value = json_object_get(qn_json_get(from, key));
    if (!qn_json_add(to, key, value)) return true;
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
    if (!rc &&
        !(copy_field(model, old, "type") && copy_field(file, parts, "model") && copy_field(file, parts, "normalizer") &&
          copy_field(file, parts, "pre_tokenizer") && copy_field(file, parts, "decoder")))
        rc = qn_fail_memory(err);
    qn_text_free(&text);
    qn_json_free(parts);
    return rc;
}

static bool is_mistral(const qn_json *model_config) {
    const char *const types[] = {"mistral", "mistral3", "ministral", "pixtral", "voxtral"};
    for (size_t i = 0; i < QN_COUNT(types); i++)
        if (qn_field_is(model_config, "model_type", types[i])) return true;
    return false;
}

/* The option mends the pattern of large vocabularies that were converted before transformers 5. */
static qn_status fix_mistral_regex(const qn_tokenizer_files *files, qn_error *err) {
    const char *version = qn_field_string(files->model_config, "transformers_version", NULL);
    if (qn_scan_count(files->vocab) <= TEKKEN_VOCABULARY ||
        (version && (strtol(version, NULL, 10) >= 5 || !is_mistral(files->model_config))))
        return QUERN_OK;
    const qn_json *parts = qn_json_get(qn_json_get(files->tokenizer, "pre_tokenizer"), "pretokenizers");
    qn_json *regex = qn_json_get(qn_json_get(qn_json_at(parts, 0), "pattern"), "Regex");
    if (!qn_json_string(regex)) return qn_fail_unsupported(err, files->folder, "tokenizer option", "fix_mistral_regex");
    return json_object_set_string(regex, QN_TEKKEN_WORDS) ? QUERN_OK : qn_fail_memory(err);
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
