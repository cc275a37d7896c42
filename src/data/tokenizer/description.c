#include "data/tokenizer/description.h"

#include "base/file.h"
#include "base/folder.h"
#include "data/tokenizer/classes.h"
#include "data/tokenizer/scanner.h"
#include "data/tokenizer/specials.h"

/* Appends the text from `*copied` up to a table, and a null with as many lines in its place. */
static void leave_out(qn_text *out, const char **copied, qn_span table) {
    if (!table.data) return;
    qn_text_append(out, *copied, (size_t)(table.data - *copied));
    qn_text_printf(out, "null");
    *copied = table.data + table.length;
    for (const char *at = table.data; (at = memchr(at, '\n', (size_t)(*copied - at))); at++) qn_text_append(out, at, 1);
}

static qn_status read_tokenizer(qn_tokenizer_description *d, const char *path, qn_error *err) {
    qn_status rc = qn_read_utf8_file(&d->file, path, err);
    if (rc) return rc;
    qn_text key = {0};
    qn_span model = qn_scan_member(qn_span_of(&d->file), "model", &key);
    d->vocab = qn_scan_member(model, "vocab", &key);
    d->merges = qn_scan_member(model, "merges", &key);
    qn_text rest = {.failed = key.failed};
    qn_text_free(&key);
    bool swapped = d->vocab.data && d->merges.data && d->merges.data < d->vocab.data;
    const char *copied = d->file.data;
    leave_out(&rest, &copied, swapped ? d->merges : d->vocab);
    leave_out(&rest, &copied, swapped ? d->vocab : d->merges);
    qn_text_append(&rest, copied, d->file.length - (size_t)(copied - d->file.data));
    rc = qn_parse_object(&d->json, &rest, path, err);
    qn_text_free(&rest);
    if (!rc && !json_object_is_type(qn_json_get(d->json, "model"), json_type_object))
        rc = qn_fail_damaged(err, path, "model");
    return rc;
}

qn_status qn_tokenizer_describe(qn_tokenizer_description *out, const char *folder, const char *path, qn_error *err) {
    bool found;
    qn_status rc = qn_find_file(&found, path, err);
    if (rc) return rc;
    if (!found)
        return qn_fail(err, QUERN_EINPUT,
                       "%s: no such file, so text cannot be encoded; write it with transformers' "
                       "AutoTokenizer.save_pretrained, or give --data rows of input_ids",
                       path);
    rc = read_tokenizer(out, path, err);
    qn_tokenizer_files files = {.folder = folder, .tokenizer = out->json, .vocab = out->vocab};
    const qn_tokenizer_class *class = NULL;
    if (!rc) rc = qn_read_side_files(&files, err);
    if (!rc) rc = qn_apply_class(&class, &files, err);
    if (!rc) rc = qn_gather_added_tokens(&files, class, err);
    qn_free_side_files(&files);
    return rc;
}

void qn_tokenizer_description_free(qn_tokenizer_description *description) {
    qn_json_free(description->json);
    qn_text_free(&description->file);
    *description = (qn_tokenizer_description){0};
}
