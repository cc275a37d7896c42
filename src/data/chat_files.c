#include "data/chat_files.h"

#include "base/file.h"
#include "checkpoint/files.h"
#include "data/template/template.h"
#include "data/tokenizer/classes.h"

static const char *const USES[QN_CHAT_USES] = {"default", "tool_use"};
static const char *const ROLES[QN_ROLE_COUNT] = {
    [QN_BOS] = "bos_token", [QN_EOS] = "eos_token", [QN_UNK] = "unk_token",  [QN_SEP] = "sep_token",
    [QN_PAD] = "pad_token", [QN_CLS] = "cls_token", [QN_MASK] = "mask_token"};

/* Leaves `out` NULL if the folder has no such file. */
static qn_status read_object(qn_json **out, const char *folder, const char *name, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
    return rc || !qn_is_file(path.text) ? rc : qn_json_read_object(out, path.text, QN_MAX_SIDE_FILE_BYTES, err);
}

/* Leaves `source` as it is if the file is not there. */
static qn_status read_source(qn_chat_files *files, qn_chat_source *source, const qn_path *path, qn_error *err) {
    if (!qn_is_file(path->text)) return QUERN_OK;
    files->found = true;
    source->place = *path;
    qn_text_free(&source->text);
    return qn_read_whole(&source->text, path->text, QN_MAX_TEMPLATE_BYTES, err);
}

static qn_status find_in_own_files(qn_chat_files *files, const char *folder, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/chat_template.jinja", folder);
    if (!rc) rc = read_source(files, &files->sources[QN_CHAT_DEFAULT], &path, err);
    if (!rc) rc = qn_path_format(&path, err, "%s/" QN_TEMPLATES_FOLDER, folder);
    if (rc || !qn_is_folder(path.text)) return rc;
    qn_strings names = {0};
    rc = qn_folder_list(&names, path.text, err);
    for (size_t i = 0; i < names.count; i++) files->found |= qn_ends_with(names.items[i], ".jinja");
    qn_strings_free(&names);
    for (size_t use = 0; !rc && use < QN_CHAT_USES; use++)
        if (!(rc = qn_path_format(&path, err, "%s/" QN_TEMPLATES_FOLDER "/%s.jinja", folder, USES[use])))
            rc = read_source(files, &files->sources[use], &path, err);
    return rc;
}

static qn_status take_named(qn_chat_files *files, const char *name, const qn_json *text, const char *path,
                            qn_error *err) {
    if (!name || !qn_json_string(text))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: chat_template is neither a string nor a list of names and templates; fetch the file again",
                       path);
    for (size_t use = 0; use < QN_CHAT_USES; use++) {
        qn_chat_source *source = &files->sources[use];
        if (strcmp(name, USES[use]) != 0) continue;
        qn_text_free(&source->text);
        qn_text_append(&source->text, qn_json_string(text), (size_t)json_object_get_string_len(text));
        if (source->text.failed) return qn_fail_memory(err);
        return qn_path_format(&source->place, err, "%s (%s)", path, use == QN_CHAT_DEFAULT ? "chat_template" : name);
    }
    return QUERN_OK;
}

static qn_status take_entry(qn_chat_files *files, const qn_json *entry, const char *path, qn_error *err) {
    qn_status rc = QUERN_OK;
    files->found = true;
    if (json_object_is_type(entry, json_type_array)) {
        for (size_t i = 0; !rc && i < qn_json_length(entry); i++) {
            const qn_json *item = qn_json_at(entry, i);
            rc = take_named(files, qn_json_string(qn_json_get(item, "name")), qn_json_get(item, "template"), path, err);
        }
    } else if (json_object_is_type(entry, json_type_object)) {
        struct json_object_iter field;
        json_object_object_foreachC(entry, field) {
            if (!rc) rc = take_named(files, field.key, field.val, path, err);
        }
    } else {
        rc = take_named(files, USES[QN_CHAT_DEFAULT], entry, path, err);
    }
    return rc;
}

static qn_status find_in_json(qn_chat_files *files, const char *folder, const char *name, qn_error *err) {
    qn_json *json = NULL;
    qn_path path;
    qn_status rc = read_object(&json, folder, name, err);
    const qn_json *entry = qn_json_get(json, "chat_template");
    if (!rc && entry && !(rc = qn_path_format(&path, err, "%s/%s", folder, name)))
        rc = take_entry(files, entry, path.text, err);
    qn_json_free(json);
    return rc;
}

/* A token is a string, or an object that has it as its content. Anything else, such as null, unsets the name. */
static bool set_token(qn_json *tokens, const char *name, qn_json *token) {
    qn_json *content = qn_json_string(token) ? token : qn_json_get(token, "content");
    json_object_object_del(tokens, name);
    if (!qn_json_string(content)) return true;
    if (json_object_object_add(tokens, name, content)) return false;
    json_object_get(content);
    return true;
}

static bool is_role(const char *name) {
    for (size_t role = 0; role < QN_ROLE_COUNT; role++)
        if (!strcmp(name, ROLES[role])) return true;
    return false;
}

/* Sets the roles, or else the other tokens, whose names in `object` end in `suffix`. */
static bool set_tokens(qn_json *tokens, const qn_json *object, const char *suffix, bool roles) {
    if (!json_object_is_type(object, json_type_object)) return true;
    struct json_object_iter field;
    json_object_object_foreachC(object, field) {
        if (qn_ends_with(field.key, suffix) && is_role(field.key) == roles && (roles || field.val) &&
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
        ok = token && set_token(tokens, ROLES[role], token);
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
        if (qn_ends_with(field.key, "_token") && !is_role(field.key) && qn_json_string(field.val)) return NULL;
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

static qn_status read_tokens(qn_chat_files *chat, const char *folder, qn_error *err) {
    qn_tokenizer_files files = {.folder = folder};
    qn_status rc = read_object(&files.config, folder, "tokenizer_config.json", err);
    if (!rc) rc = read_object(&files.model_config, folder, QN_CONFIG_FILE, err);
    if (!rc && !qn_json_has(files.config, "added_tokens_decoder")) /* which supersedes the map */
        rc = read_object(&files.special_tokens, folder, "special_tokens_map.json", err);
    if (!rc && !((chat->tokens = json_object_new_object()) && gather_tokens(chat->tokens, &files)))
        rc = qn_fail_memory(err);
    qn_json_free(files.config);
    qn_json_free(files.model_config);
    qn_json_free(files.special_tokens);
    return rc;
}

qn_status qn_chat_files_read(qn_chat_files *files, const char *folder, qn_error *err) {
    /* Where the tokenizer looks, and then where only a processor does. */
    static const char *const json_files[] = {"tokenizer_config.json", "processor_config.json", "chat_template.json"};
    qn_status rc = find_in_own_files(files, folder, err);
    for (size_t i = 0; !rc && !files->found && i < QN_COUNT(json_files); i++)
        rc = find_in_json(files, folder, json_files[i], err);
    return rc || !files->found ? rc : read_tokens(files, folder, err);
}

void qn_chat_files_free(qn_chat_files *files) {
    for (size_t use = 0; use < QN_CHAT_USES; use++) qn_text_free(&files->sources[use].text);
    qn_json_free(files->tokens);
    files->tokens = NULL;
}
