#include "data/tokenizer/description.h"

#include "base/file.h"
#include "base/folder.h"
#include "data/tokenizer/classes.h"
#include "data/tokenizer/scanner.h"
#include "data/tokenizer/specials.h"

enum { LARGEST_FILE = 128 << 20 };

static qn_status read_text(qn_text *out, const char *path, qn_error *err) {
    qn_status rc = qn_read_whole(out, path, LARGEST_FILE, err);
    size_t valid = rc ? 0 : qn_utf8_valid_length(qn_span_of(out)), line = 1;
    if (rc || valid == out->length) return rc;
    for (size_t i = 0; i < valid; i++) line += out->data[i] == '\n';
    return qn_fail(err, QUERN_EINPUT, "%s:%zu: not valid UTF-8 (byte 0x%02X); fetch the file again", path, line,
                   (unsigned char)out->data[valid]);
}

static qn_status parse_object(qn_json **out, const qn_text *text, const char *path, qn_error *err) {
    qn_status rc = text->failed ? qn_fail_memory(err) : qn_json_parse(out, text->data, text->length, path, 1, err);
    if (!rc && !json_object_is_type(*out, json_type_object)) rc = qn_fail_damaged(err, path, "the outermost object");
    return rc;
}

/* Appends the text from `*copied` up to a table, and a null with as many lines in its place. */
static void leave_out(qn_text *out, const char **copied, qn_span table) {
    if (!table.data) return;
    qn_text_append(out, *copied, (size_t)(table.data - *copied));
    qn_text_printf(out, "null");
    *copied = table.data + table.length;
    for (const char *at = table.data; (at = memchr(at, '\n', (size_t)(*copied - at))); at++) qn_text_append(out, at, 1);
}

static qn_status read_tokenizer(qn_tokenizer_description *d, const char *path, qn_error *err) {
    qn_status rc = read_text(&d->file, path, err);
    if (rc) return rc;
    qn_span model = qn_scan_member(qn_span_of(&d->file), "model");
    d->vocab = qn_scan_member(model, "vocab");
    d->merges = qn_scan_member(model, "merges");
    bool swapped = d->vocab.data && d->merges.data && d->merges.data < d->vocab.data;
    qn_text rest = {0};
    const char *copied = d->file.data;
    leave_out(&rest, &copied, swapped ? d->merges : d->vocab);
    leave_out(&rest, &copied, swapped ? d->vocab : d->merges);
    qn_text_append(&rest, copied, d->file.length - (size_t)(copied - d->file.data));
    rc = parse_object(&d->json, &rest, path, err);
    qn_text_free(&rest);
    if (!rc && !json_object_is_type(qn_json_get(d->json, "model"), json_type_object))
        rc = qn_fail_damaged(err, path, "model");
    return rc;
}

/* Leaves `out` NULL if the folder has no such file. */
static qn_status read_side_file(qn_json **out, const char *folder, const char *name, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s", folder, name);
    if (rc || !qn_is_file(path.text)) return rc;
    qn_text text = {0};
    if (!(rc = read_text(&text, path.text, err))) rc = parse_object(out, &text, path.text, err);
    qn_text_free(&text);
    return rc;
}

static qn_status read_side_files(qn_tokenizer_files *files, const char *folder, qn_error *err) {
    qn_status rc = read_side_file(&files->model_config, folder, "config.json", err);
    if (!rc) rc = read_side_file(&files->config, folder, "tokenizer_config.json", err);
    if (rc || qn_json_has(files->config, "added_tokens_decoder")) return rc; /* it supersedes the other two */
    rc = read_side_file(&files->special_tokens, folder, "special_tokens_map.json", err);
    return rc ? rc : read_side_file(&files->added_tokens, folder, "added_tokens.json", err);
}

qn_status qn_tokenizer_describe(qn_tokenizer_description *out, const char *folder, const char *path, qn_error *err) {
    if (!qn_is_file(path))
        return qn_fail(err, QUERN_EINPUT,
                       "%s: no such file, so text cannot be encoded; write it with transformers' "
                       "AutoTokenizer.save_pretrained, or give --data rows of input_ids",
                       path);
    qn_status rc = read_tokenizer(out, path, err);
    qn_tokenizer_files files = {.folder = folder, .tokenizer = out->json, .vocab = out->vocab};
    const qn_tokenizer_class *class = NULL;
    if (!rc) rc = read_side_files(&files, folder, err);
    if (!rc) rc = qn_apply_class(&class, &files, err);
    if (!rc) rc = qn_gather_added_tokens(&files, class, err);
    qn_json *const side_files[] = {files.config, files.model_config, files.special_tokens, files.added_tokens};
    for (size_t i = 0; i < QN_COUNT(side_files); i++) qn_json_free(side_files[i]);
    return rc;
}

void qn_tokenizer_description_free(qn_tokenizer_description *description) {
    qn_json_free(description->json);
    qn_text_free(&description->file);
    *description = (qn_tokenizer_description){0};
}
