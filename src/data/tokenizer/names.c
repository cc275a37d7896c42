#include "data/tokenizer/names.h"

const char *const qn_role_names[QN_ROLE_COUNT] = {
    [QN_BOS] = "bos_token", [QN_EOS] = "eos_token", [QN_UNK] = "unk_token",  [QN_SEP] = "sep_token",
    [QN_PAD] = "pad_token", [QN_CLS] = "cls_token", [QN_MASK] = "mask_token"};

bool qn_is_role(const char *name) {
    for (size_t role = 0; role < QN_ROLE_COUNT; role++)
        if (!strcmp(name, qn_role_names[role])) return true;
    return false;
}

qn_json *qn_token_content(qn_json *token) { return qn_json_string(token) ? token : qn_json_get(token, "content"); }

/* What is no token, such as null, unsets the name. */
static bool set_token(qn_json *tokens, const char *name, qn_json *token) {
    qn_json *content = qn_token_content(token);
    json_object_object_del(tokens, name);
    if (!qn_json_string(content)) return true;
    if (qn_json_add(tokens, name, content)) return false;
    json_object_get(content);
    return true;
}

/* Sets the roles, or else the other tokens, whose names in `object` end in `suffix`. */
static bool set_tokens(qn_json *tokens, const qn_json *object, const char *suffix, bool roles) {
    if (!json_object_is_type(object, json_type_object)) return true;
    struct json_object_iter field;
    json_object_object_foreachC(object, field) {
        if (qn_ends_with(field.key, suffix) && qn_is_role(field.key) == roles && (roles || field.val) &&
            !set_token(tokens, field.key, field.val))
            return false;
    }
    return true;
}

static bool set_defaults(qn_json *tokens, const qn_tokenizer_class *class) {
    bool ok = true;
    for (size_t role = 0; ok && class && role < QN_ROLE_COUNT; role++) {
        if (!class->default_tokens[role]) continue;
        qn_json *token = json_object_new_string(class->default_tokens[role]);
        ok = token && set_token(tokens, qn_role_names[role], token);
        qn_json_free(token);
    }
    return ok;
}

/* A saved tokenizer lists its named tokens a second time. That list counts only if the config names none otherwise. */
static const qn_json *saved_tokens(const qn_json *config) {
    const qn_json *saved = qn_json_get(config, "model_specific_special_tokens");
    const qn_json *extra = qn_json_get(config, "extra_special_tokens");
    if (!saved || (json_object_is_type(extra, json_type_object) && json_object_object_length(extra))) return NULL;
    struct json_object_iter field;
    json_object_object_foreachC(config, field) {
        if (qn_ends_with(field.key, "_token") && !qn_is_role(field.key) && qn_json_string(field.val)) return NULL;
    }
    return saved;
}

/* From the weakest source to the strongest. For roles the map wins over the config, and for other names it loses. */
static bool gather_tokens(qn_json *tokens, const qn_tokenizer_files *files) {
    const qn_json *config = files->config, *map = files->special_tokens;
    return set_defaults(tokens, qn_named_class(files)) && set_tokens(tokens, config, "", true) &&
           set_tokens(tokens, map, "", true) && set_tokens(tokens, map, "_token", false) &&
           set_tokens(tokens, saved_tokens(config), "", false) && set_tokens(tokens, config, "_token", false) &&
           set_tokens(tokens, qn_json_get(config, "extra_special_tokens"), "", false) &&
           set_tokens(tokens, qn_json_get(map, "extra_special_tokens"), "", false);
}

qn_status qn_read_named_tokens(qn_json **out, const char *folder, qn_error *err) {
    qn_tokenizer_files files = {.folder = folder};
    qn_status rc = qn_read_side_files(&files, err);
    if (!rc && !((*out = json_object_new_object()) && gather_tokens(*out, &files))) rc = qn_fail_memory(err);
    qn_free_side_files(&files);
    return rc;
}
