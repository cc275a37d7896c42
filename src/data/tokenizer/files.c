#include "data/tokenizer/files.h"

#include "base/file.h"
#include "base/folder.h"
#include "checkpoint/files.h"

enum { LARGEST_FILE = 128 << 20 };

qn_status qn_read_utf8_file(qn_text *out, const char *path, qn_error *err) {
    qn_status rc = qn_read_whole(out, path, LARGEST_FILE, err);
    size_t valid = rc ? 0 : qn_utf8_valid_length(qn_span_of(out)), line = 1;
    if (rc || valid == out->length) return rc;
    for (size_t i = 0; i < valid; i++) line += out->data[i] == '\n';
    return qn_fail(err, QUERN_EINPUT, "%s:%zu: not valid UTF-8 (byte 0x%02X); fetch the file again", path, line,
                   (unsigned char)out->data[valid]);
}

qn_status qn_parse_object(qn_json **out, const qn_text *text, const char *path, qn_error *err) {
    qn_status rc = text->failed ? qn_fail_memory(err) : qn_json_parse(out, text->data, text->length, path, 1, err);
    if (!rc && !json_object_is_type(*out, json_type_object)) rc = qn_fail_damaged(err, path, "the outermost object");
    return rc;
}

qn_status qn_read_side_file(qn_json **out, const char *folder, const char *name, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
    bool found;
    if (rc || (rc = qn_find_file(&found, path.text, err)) || !found) return rc;
    qn_text text = {0};
    if (!(rc = qn_read_utf8_file(&text, path.text, err))) rc = qn_parse_object(out, &text, path.text, err);
    qn_text_free(&text);
    return rc;
}

qn_status qn_read_side_files(qn_tokenizer_files *files, qn_error *err) {
    const char *folder = files->folder;
    qn_status rc = qn_read_side_file(&files->model_config, folder, QN_CONFIG_FILE, err);
    if (!rc) rc = qn_read_side_file(&files->config, folder, "tokenizer_config.json", err);
    if (rc || qn_json_has(files->config, "added_tokens_decoder")) return rc; /* it supersedes the other two */
    rc = qn_read_side_file(&files->special_tokens, folder, "special_tokens_map.json", err);
    return rc ? rc : qn_read_side_file(&files->added_tokens, folder, "added_tokens.json", err);
}

void qn_free_side_files(qn_tokenizer_files *files) {
    qn_json *const side_files[] = {files->config, files->model_config, files->special_tokens, files->added_tokens};
    for (size_t i = 0; i < QN_COUNT(side_files); i++) qn_json_free(side_files[i]);
}
