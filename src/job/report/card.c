/* The model card: a section of ours below the front matter, where nothing that the author left open can swallow it. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/utf8.h"
#include "checkpoint/files.h"
#include "job/report/card_text.h"
#include "job/report/parts.h"
#include "recipe/yaml_tree.h"

/* Within a word, an underscore means nothing to Markdown. */
static void escape(qn_text *out, const char *text) {
    for (const char *at = text; *at; at++) {
        bool in_word = *at == '_' && at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
        if (!in_word && strchr("\\`*_[]<>&|~$@", *at)) qn_text_printf(out, "\\");
        qn_text_append(out, at, 1);
    }
}

static void show_fact(qn_text *out, const char *label, const char *value) {
    qn_text_printf(out, "| %s | ", label);
    escape(out, value);
    qn_text_printf(out, " |\n");
}

/* Those who download a model read its card alone, and a warning may say what cannot load it. */
static void put_warnings(qn_text *out, const qn_strings *warnings) {
    enum { MOST_SHOWN = 10 };
    if (warnings->count) qn_text_printf(out, "\n");
    for (size_t i = 0; i < qn_min(warnings->count, MOST_SHOWN); i++) {
        qn_text_printf(out, "- Warning: "); /* at the start of a line, a name could be a heading */
        escape(out, warnings->items[i]);
        qn_text_printf(out, "\n");
    }
}

static void put_section(qn_text *out, const qn_report *r) {
    qn_text_printf(out, QN_CARD_BEGIN "\n## Quantization\n\n");
    if (r->run.rejected) qn_text_printf(out, "**This checkpoint has not passed its evaluation.**\n\n");
    qn_text_printf(out, "Quantized by quern " QUERN_VERSION ". %s\n\n| | |\n|---|---|\n",
                   r->is_bundle ? "This is a bundle, which is **not compressed-tensors**: vLLM and a plain "
                                  "`from_pretrained` refuse it, and the Python package `quern_bundle` loads it."
                                : "The format is compressed-tensors, and `" QN_RECIPE_FILE "` holds the recipe.");
    qn_show_settings(out, r, show_fact);
    qn_show_scores(out, r, show_fact);
    put_warnings(out, &r->warnings);
    qn_text_printf(out, "\n%s[" QN_REPORT_PAGE "](" QN_REPORT_PAGE ") has the error of each layer, and all warnings.\n",
                   r->run.trial->scored && r->run.trial->scores.samples > 1 ? "\xC2\xB1 is one standard error. " : "");
}

/* With a `base`, the front matter names it. */
static qn_status write_card(const char *folder, const qn_report *r, qn_card_text card, const char *base,
                            qn_error *err) {
    qn_text text = {0}, body = {0};
    if (base)
        qn_front_matter_with_base(&text, card.entries, base);
    else
        qn_text_append(&text, card.front.data, card.front.length);
    if (text.length && text.data[text.length - 1] != '\n') qn_text_printf(&text, "\n");
    put_section(&text, r);
    qn_card_body_without_section(&body, card.body);
    if (body.length) qn_text_printf(&text, "The rest of this card is the source model's.\n");
    qn_text_printf(&text, QN_CARD_END "\n%s", body.length ? "\n" : "");
    if (body.length) qn_text_append(&text, body.data, body.length);
    text.failed |= body.failed;
    qn_status rc = qn_write_text_in(folder, QN_CARD_FILE, &text, err);
    qn_text_free(&text);
    qn_text_free(&body);
    return rc;
}

/* The front matter is changed line by line, which keeps its comments and spelling but can break unusual YAML. */
static qn_status check_base(bool *found, const char *path, const char *base, qn_error *err) {
    qn_yaml_tree tree = {0};
    qn_status rc = qn_yaml_read(&tree, path, err);
    const qn_yaml *named = rc ? NULL : qn_yaml_get(tree.root, "base_model");
    *found = named && named->text && !strcmp(named->text, base);
    qn_yaml_free(&tree);
    return rc == QUERN_ENOMEM || rc == QUERN_EIO ? rc : QUERN_OK;
}

static qn_status replace_card(const char *folder, const char *path, const qn_report *r, qn_span old, qn_error *err) {
    qn_monitor *monitor = &r->run.preparation->job.monitor;
    if (!qn_utf8_is_valid(old))
        return qn_warn(monitor, err,
                       QN_CARD_FILE ": not UTF-8, so it is copied as it is, and says nothing of quantization");
    qn_card_text card = qn_card_text_of(old);
    if (unlink(path) && errno != ENOENT) return qn_fail_errno(err, path, "replace it");
    qn_status rc = write_card(folder, r, card, r->hub_id, err);
    bool named;
    if (rc || !r->hub_id || (rc = check_base(&named, path, r->hub_id, err)) || named) return rc;
    if (unlink(path)) return qn_fail_errno(err, path, "replace it");
    if ((rc = write_card(folder, r, card, NULL, err))) return rc;
    return qn_warn(monitor, err,
                   QN_CARD_FILE ": its front matter is invalid or unusual, so it stays as it is; set base_model to %s "
                                "and base_model_relation to quantized by hand",
                   r->hub_id);
}

qn_status qn_report_card(const char *folder, const qn_report *r, qn_error *err) {
    qn_path path;
    qn_file file = {0};
    qn_status rc = qn_path_format(&path, err, "%s/" QN_CARD_FILE, folder);
    bool found = false;
    if (!rc) rc = qn_find_file(&found, path.text, err);
    if (found) rc = qn_file_open(&file, path.text, err);
    char *old = qn_calloc(file.size + 1, 1);
    if (!rc && !old) rc = qn_fail_memory(err);
    if (!rc && file.size) rc = qn_file_read(&file, 0, old, file.size, err);
    if (!rc) rc = replace_card(folder, path.text, r, (qn_span){old, file.size}, err);
    qn_file_close(&file);
    free(old);
    return rc;
}
