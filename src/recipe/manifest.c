#include "recipe/manifest.h"

#include <string.h>

#include "base/alloc.h"
#include "base/misspelling.h"
#include "checkpoint/config.h"
#include "data/bytes/charset.h"

static const char BOM[] = "\xEF\xBB\xBF";

static const char *const KEYS[] = {"quant_meta",
                                   "quant_module_class",
                                   "smoothquant_alpha",
                                   "format_version",
                                   "base_model_id",
                                   "model_id",
                                   "processor_id",
                                   "dataset_id",
                                   "converted_layers",
                                   "skipped_layers",
                                   "self_contained_bundle",
                                   "requires_base_model_download",
                                   "method"};
static const char *const ENTRY_KEYS[] = {"in_features", "out_features", "act_scale", "smoothquant_alpha"};
enum { TELLING_KEYS = 5 }; /* the first, which no recipe of llm-compressor has */

static const char *after_bom(const char *text) { return qn_starts_with(text, BOM) ? text + strlen(BOM) : text; }

static bool is_manifest(const char *text) {
    if (strstr(text, "\"quant_meta\":")) return true; /* whatever stands before it */
    text = after_bom(text);
    if (text[strspn(text, " \t\r\n")] != '{') return false;
    for (size_t i = 0; i < TELLING_KEYS; i++)
        if (strstr(text, KEYS[i])) return true;
    return strstr(text, QN_MANIFEST_METHOD) != NULL;
}

qn_status qn_manifest_recognize(qn_text *text, qn_span bytes, qn_error *err) {
    qn_charset charset = {0};
    size_t used;
    qn_status rc = bytes.length ? qn_charset_open(&charset, bytes, err) : QUERN_EINPUT;
    if (!rc) rc = qn_charset_decode(&charset, bytes, true, text, &used, err);
    if (rc || !text->data || !is_manifest(text->data)) qn_text_free(text);
    qn_charset_close(&charset);
    return rc == QUERN_ENOMEM ? rc : QUERN_OK; /* the reader of YAML has its own word for what is no text */
}

/* A misspelt alpha would otherwise pass for an absent one. Only the first such key is worth a warning. */
typedef struct {
    qn_settings settings;
    qn_monitor *monitor;
    bool warned;
} reader;

static void check_keys(reader *in, const char *const *known, size_t count) {
    json_object_object_foreach(in->settings.object, key, value) {
        (void)value;
        size_t i = 0;
        while (i < count && strcmp(key, known[i]) != 0) i++;
        if (i < count || in->warned || in->settings.status) continue;
        const char *meant = qn_nearest(key, known, count);
        in->warned = true;
        in->settings.status =
            qn_warn(in->monitor, in->settings.err, "%s: unknown keys, such as '%.100s', have no effect%s%s%s",
                    in->settings.path, key, meant ? "; did you mean '" : "", meant ? meant : "", meant ? "'?" : "");
    }
}

static double read_alpha(qn_settings *settings, double alpha) {
    const qn_json *value = qn_json_get(settings->object, "smoothquant_alpha");
    if (value && !(qn_json_number(value, &alpha) && alpha >= 0 && alpha <= 1))
        qn_setting_refuse(settings, QUERN_EINPUT, "smoothquant_alpha", "but must be a number from 0 to 1; mend it");
    return alpha;
}

static void check_method(qn_settings *settings) {
    double version = QN_MANIFEST_VERSION;
    const qn_json *stated = qn_json_get(settings->object, "format_version");
    if (strcmp(qn_setting_string(settings, "method", ""), QN_MANIFEST_METHOD) != 0)
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "method",
                          "but quern knows only \"" QN_MANIFEST_METHOD "\"; write that if it is meant");
    if (stated && !(qn_json_number(stated, &version) && version == QN_MANIFEST_VERSION))
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "format_version",
                          "but quern knows only version 2; write that if the keys mean the same");
    if (strcmp(qn_setting_string(settings, "quant_module_class", QN_MANIFEST_CLASS), QN_MANIFEST_CLASS) != 0)
        qn_setting_refuse(settings, QUERN_EUNSUPPORTED, "quant_module_class",
                          "but quern knows only \"" QN_MANIFEST_CLASS "\"; write that if it is meant");
}

static void read_entry(qn_manifest_entry *entry, reader *in) {
    qn_settings *settings = &in->settings;
    check_keys(in, ENTRY_KEYS, QN_COUNT(ENTRY_KEYS));
    entry->alpha = read_alpha(settings, entry->alpha);
    entry->cols = qn_setting_count(settings, "in_features", 0);
    entry->rows = qn_setting_count(settings, "out_features", 0);
    qn_json_number(qn_json_get(settings->object, "act_scale"), &entry->act_scale); /* a recipe has no use for it */
}

static qn_status read_entries(qn_manifest *out, reader *in, const qn_json *entries) {
    qn_settings *settings = &in->settings;
    const char *path = settings->path;
    if (!(out->entries = qn_calloc((size_t)json_object_object_length(entries), sizeof *out->entries)))
        return qn_fail_memory(settings->err);
    json_object_object_foreach(entries, name, value) {
        qn_manifest_entry *entry = &out->entries[out->count++];
        *entry = (qn_manifest_entry){qn_strdup(name), .alpha = out->alpha};
        if (!entry->name) return qn_fail_memory(settings->err);
        if (!json_object_is_type(value, json_type_object))
            return qn_fail(settings->err, QUERN_EINPUT, "%s: %.300s: an entry must be an object; write at least {}",
                           path, name);
        qn_error place;
        qn_error_set(&place, QUERN_OK, "%s: %.300s", path, name);
        *settings = (qn_settings){place.message, value, settings->err, QUERN_OK};
        read_entry(entry, in);
        settings->path = path;
        if (settings->status) break;
    }
    return settings->status;
}

static qn_status read_root(qn_manifest *out, reader *in) {
    qn_settings *settings = &in->settings;
    const qn_json *entries = qn_json_get(settings->object, "quant_meta");
    check_method(settings);
    check_keys(in, KEYS, QN_COUNT(KEYS));
    out->alpha = read_alpha(settings, QN_MANIFEST_ALPHA);
    qn_json_size(qn_json_get(settings->object, "converted_layers"), &out->converted);
    if (!json_object_is_type(entries, json_type_object) || !json_object_object_length(entries))
        qn_setting_refuse(settings, QUERN_EINPUT, "quant_meta",
                          "but must be an object with a key for each Linear; mend it, or for all Linears use --scheme "
                          "W8A8_SMOOTH");
    return settings->status ? settings->status : read_entries(out, in, entries);
}

qn_status qn_manifest_parse(qn_manifest *out, qn_span text, const char *path, qn_monitor *monitor, qn_error *err) {
    qn_json *json = NULL;
    text = qn_slice(text, (size_t)(after_bom(text.data) - text.data), text.length);
    qn_status rc = qn_json_parse(&json, text.data, text.length, path, 1, err);
    if (!rc) rc = read_root(out, &(reader){{path, json, err, QUERN_OK}, monitor, false});
    qn_json_free(json);
    return rc;
}

void qn_manifest_free(qn_manifest *manifest) {
    for (size_t i = 0; i < manifest->count; i++) free(manifest->entries[i].name);
    free(manifest->entries);
    *manifest = (qn_manifest){0};
}
