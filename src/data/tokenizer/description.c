#include "data/tokenizer/description.h"

#include "base/file.h"
#include "base/folder.h"
#include "data/tokenizer/classes.h"
#include "data/tokenizer/specials.h"

enum { LARGEST_FILE = 128 << 20 };

/* In a key, NUL becomes U+0001 "0" and U+0001 becomes U+0001 "1". JSON has one spelling for each of the two. */
static void escape_key(qn_text *out, const char *at, const char *end) {
    for (; at < end; at++) {
        bool low = qn_starts_with(at, "\\u0000") || qn_starts_with(at, "\\u0001");
        if (low)
            qn_text_printf(out, "\\u0001%c", at[5]);
        else
            qn_text_append(out, at, *at == '\\' ? 2 : 1);
        at += low ? 5 : *at == '\\';
    }
}

static void escape_keys(qn_text *out, const qn_text *json) {
    const char *copied = json->data, *end = json->data + json->length;
    for (const char *open = strchr(copied, '"'), *close; open; open = strchr(close + 1, '"')) {
        bool has_escape = false;
        for (close = open + 1; close < end && *close != '"'; close++)
            if (*close == '\\' && close + 1 < end) has_escape |= *++close == 'u';
        if (close == end) break;
        if (!has_escape || close[1 + strspn(close + 1, " \t\r\n")] != ':') continue;
        qn_text_append(out, copied, (size_t)(open - copied));
        escape_key(out, open, close);
        copied = close;
    }
    qn_text_append(out, copied, (size_t)(end - copied));
}

void qn_description_key(qn_text *out, const char *key) {
    out->length = 0;
    for (const char *escape; (escape = strchr(key, 1)) && escape[1]; key = escape + 2) {
        qn_text_append(out, key, (size_t)(escape - key));
        qn_text_append(out, escape[1] == '0' ? "\0" : "\1", 1);
    }
    qn_text_append(out, key, strlen(key));
}

static qn_status read_object(qn_json **out, const char *path, qn_error *err) {
    qn_text file = {0}, escaped = {0};
    qn_status rc = qn_read_whole(&file, path, LARGEST_FILE, err);
    if (!rc) rc = qn_utf8_check(qn_span_of(&file), path, 1, err);
    if (!rc) escape_keys(&escaped, &file);
    qn_text_free(&file);
    if (!rc) rc = escaped.failed ? qn_fail_memory(err) : qn_json_parse(out, escaped.data, escaped.length, path, 1, err);
    qn_text_free(&escaped);
    if (!rc && !json_object_is_type(*out, json_type_object)) rc = qn_fail_damaged(err, path, "the outermost object");
    return rc;
}

/* Leaves `out` NULL if the folder has no such file. */
static qn_status read_side_file(qn_json **out, const char *folder, const char *name, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
    return rc || !qn_is_file(path.text) ? rc : read_object(out, path.text, err);
}

static qn_status read_side_files(qn_tokenizer_files *files, const char *folder, qn_error *err) {
    qn_status rc = read_side_file(&files->model_config, folder, "config.json", err);
    if (!rc) rc = read_side_file(&files->config, folder, "tokenizer_config.json", err);
    if (rc || qn_json_has(files->config, "added_tokens_decoder")) return rc; /* it supersedes the other two */
    rc = read_side_file(&files->special_tokens, folder, "special_tokens_map.json", err);
    return rc ? rc : read_side_file(&files->added_tokens, folder, "added_tokens.json", err);
}

qn_status qn_tokenizer_describe(qn_json **out, const char *folder, const char *path, qn_error *err) {
    if (!qn_is_file(path))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: no such file, so text cannot be encoded; write it with transformers' "
                       "AutoTokenizer.save_pretrained, or give --data rows of input_ids",
                       path);
    qn_tokenizer_files files = {.folder = folder};
    const qn_tokenizer_class *class = NULL;
    qn_status rc = read_object(&files.tokenizer, path, err);
    if (!rc && !json_object_is_type(qn_json_get(files.tokenizer, "model"), json_type_object))
        rc = qn_fail_damaged(err, path, "model");
    if (!rc) rc = read_side_files(&files, folder, err);
    if (!rc) rc = qn_apply_class(&class, &files, err);
    if (!rc) rc = qn_gather_added_tokens(&files, class, err);
    if (!rc) *out = json_object_get(files.tokenizer);
    qn_json *const all[] = {files.tokenizer, files.config, files.model_config, files.special_tokens,
                            files.added_tokens};
    for (size_t i = 0; i < QN_COUNT(all); i++) qn_json_free(all[i]);
    return rc;
}
