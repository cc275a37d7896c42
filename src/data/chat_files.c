#include "data/chat_files.h"

#include "base/file.h"
#include "checkpoint/files.h"
#include "data/template/template.h"
#include "data/tokenizer/names.h"

static const char *const USES[QN_CHAT_USES] = {"default", "tool_use"};

/* Leaves `source` as it is if the file is not there. */
static qn_status read_source(qn_chat_files *files, qn_chat_source *source, const qn_path *path, qn_error *err) {
    bool found;
    qn_status rc = qn_find_file(&found, path->text, err);
    if (!found) return rc;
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
    bool found;
    if (rc || (rc = qn_find_folder(&found, path.text, err)) || !found) return rc;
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
    qn_status rc = qn_read_side_file(&json, folder, name, err);
    const qn_json *entry = qn_json_get(json, "chat_template");
    if (!rc && entry && !(rc = qn_path_format(&path, err, "%s/%s", folder, name)))
        rc = take_entry(files, entry, path.text, err);
    qn_json_free(json);
    return rc;
}

qn_status qn_chat_files_read(qn_chat_files *files, const char *folder, bool as_processor, qn_error *err) {
    /* Where the tokenizer looks, and then where only a processor does, which looks there before all else. */
    static const char *const json_files[] = {"tokenizer_config.json", "processor_config.json", "chat_template.json"};
    qn_status rc = QUERN_OK;
    for (size_t i = 1; as_processor && !rc && !files->found && i < QN_COUNT(json_files); i++)
        rc = find_in_json(files, folder, json_files[i], err);
    if (!rc && !files->found) rc = find_in_own_files(files, folder, err);
    for (size_t i = 0; !rc && !files->found && i < QN_COUNT(json_files); i++)
        rc = find_in_json(files, folder, json_files[i], err);
    return rc || !files->found ? rc : qn_read_named_tokens(&files->tokens, folder, err);
}

void qn_chat_files_free(qn_chat_files *files) {
    for (size_t use = 0; use < QN_CHAT_USES; use++) qn_text_free(&files->sources[use].text);
    qn_json_free(files->tokens);
    files->tokens = NULL;
}
