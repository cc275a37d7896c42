#include "checkpoint/config.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/files.h"

enum { MAX_CONFIG_BYTES = 16 << 20 };

static const char BLANKS[] = " \t\r\n";

qn_status qn_config_read(qn_config *config, const char *folder, qn_error *err) {
    const char *path = config->path.text;
    qn_status rc = qn_path_format(&config->path, err, "%s/" QN_CONFIG_FILE, folder);
    bool found;
    if (rc || (rc = qn_find_file(&found, path, err))) return rc;
    if (!found)
        return qn_fail(err, QUERN_EINPUT, "%s: no " QN_CONFIG_FILE "; name the folder of a Hugging Face model", folder);
    if ((rc = qn_read_whole(&config->text, path, MAX_CONFIG_BYTES, err)) ||
        (rc = qn_json_parse(&config->json, config->text.data, config->text.length, path, 1, err)))
        return rc;
    if (json_object_is_type(config->json, json_type_object)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT, "%s: expected a JSON object; fetch the file again", path);
}

qn_status qn_config_remove(const char *folder, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/" QN_CONFIG_FILE, folder);
    return rc || !unlink(path.text) || errno == ENOENT ? rc : qn_fail_errno(err, path.text, "remove it");
}

void qn_config_free(qn_config *config) {
    qn_text_free(&config->text);
    qn_json_free(config->json);
    config->json = NULL;
}

/* Whether a valid JSON string, after its first quote, is this plain key. Escapes may spell it, and to json-c a NUL ends
 * it. */
static bool spells(const char *at, const char *key) {
    for (;; key++) {
        char digits[5] = {0};
        bool escaped = qn_starts_with(at, "\\u");
        if (escaped) memcpy(digits, at + 2, 4);
        long code = escaped ? strtol(digits, NULL, 16) : *at == '"' ? 0 : *at;
        if (code != *key || !code) return code == *key;
        at += escaped ? strlen("\\u0000") : 1;
    }
}

/* Where the last value of a key starts in the valid JSON object that `text` starts with, or NULL. */
static const char *find_value(const char *text, const char *key) {
    const char *found = NULL;
    for (size_t depth = 0; *text; text++) {
        if (*text == '{') depth++;
        if (*text == '}' && !--depth) break;
        if (*text != '"') continue;
        const char *start = ++text;
        while (*text && *text != '"') text += text[0] == '\\' && text[1] ? 2 : 1;
        if (!*text) break;
        const char *colon = text + 1 + strspn(text + 1, BLANKS);
        if (depth == 1 && *colon == ':' && spells(start, key)) found = colon + 1 + strspn(colon + 1, BLANKS);
    }
    return found;
}

static void replace_value(qn_text *text, const char *old, const char *value) {
    qn_text out = {0};
    qn_text_printf(&out, "%.*s%s%s", (int)(old - text->data), text->data, value, old + strcspn(old, ",} \t\r\n"));
    qn_text_free(text);
    *text = out;
}

void qn_config_clear(qn_text *text, const char *section, const char *key) {
    const char *object = text->failed ? NULL : section ? find_value(text->data, section) : text->data;
    const char *value = object && (!section || *object == '{') ? find_value(object, key) : NULL;
    if (value && qn_starts_with(value, "true")) replace_value(text, value, "false");
}

void qn_config_set(qn_text *text, const char *key, const char *value) {
    if (text->failed) return;
    const char *old = text->data, *cut = find_value(old, key);
    if (cut) {
        replace_value(text, cut, value);
        return;
    }
    qn_text out = {0};
    cut = strrchr(old, '}');
    while (strchr(BLANKS, cut[-1])) cut--;
    qn_text_printf(&out, "%.*s%s\n  \"%s\": %s%s", (int)(cut - old), old, cut[-1] == '{' ? "" : ",", key, value, cut);
    qn_text_free(text);
    *text = out;
}

void qn_setting_refuse(qn_settings *settings, qn_status status, const char *key, const char *problem) {
    if (settings->status) return;
    qn_text value = {0};
    if (qn_json_has(settings->object, key)) qn_json_write(&value, qn_json_get(settings->object, key));
    settings->status = value.failed ? qn_fail_memory(settings->err)
                                    : qn_fail(settings->err, status, "%s: '%s' is %.200s, %s", settings->path, key,
                                              value.data ? value.data : "missing", problem);
    qn_text_free(&value);
}

size_t qn_setting_size(qn_settings *settings, const char *key, size_t fallback) {
    const qn_json *value = qn_json_get(settings->object, key);
    size_t size = fallback;
    if ((!value || qn_json_size(value, &size)) && size && size <= QN_MAX_SETTING) return size;
    qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a whole number from 1 to 16777216; mend it");
    return 1;
}

double qn_setting_number(qn_settings *settings, const char *key, double fallback) {
    const qn_json *value = qn_json_get(settings->object, key);
    double number = fallback;
    if ((!value || qn_json_number(value, &number)) && number > 0) return number;
    qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a positive number; mend it");
    return 1;
}

size_t qn_setting_count(qn_settings *settings, const char *key, size_t fallback) {
    const qn_json *value = qn_json_get(settings->object, key);
    size_t count = fallback;
    if ((!value || qn_json_size(value, &count)) && count <= QN_MAX_SETTING) return count;
    qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a whole number from 0 to 16777216; mend it");
    return 0;
}

double qn_setting_number_or_zero(qn_settings *settings, const char *key) {
    return qn_json_get(settings->object, key) ? qn_setting_number(settings, key, QN_REQUIRED) : 0;
}

static bool is_among(const qn_text *given, const char *values) {
    static const char joint[] = " or ";
    for (const char *choice = values, *end; choice; choice = end ? end + strlen(joint) : NULL) {
        end = strstr(choice, joint);
        size_t length = end ? (size_t)(end - choice) : strlen(choice);
        if (length == given->length && !memcmp(choice, given->data, length)) return true;
    }
    return false;
}

void qn_setting_expect(qn_settings *settings, const char *key, const char *values) {
    const qn_json *value = qn_json_get(settings->object, key);
    if (!value || settings->status) return;
    qn_text given = {0};
    qn_json_write(&given, value);
    if (given.failed) settings->status = qn_fail_memory(settings->err);
    bool expected = !given.failed && is_among(&given, values);
    qn_text_free(&given);
    if (expected) return;
    qn_error problem;
    qn_error_set(&problem, QUERN_EUNSUPPORTED, "but for this family quern implements only %s", values);
    qn_setting_refuse(settings, QUERN_EUNSUPPORTED, key, problem.message);
}

bool qn_setting_bool(qn_settings *settings, const char *key, bool fallback) {
    const qn_json *value = qn_json_get(settings->object, key);
    if (value && !qn_json_bool(value, &fallback))
        qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be true or false; mend it");
    return fallback;
}

const char *qn_setting_string(qn_settings *settings, const char *key, const char *fallback) {
    const qn_json *value = qn_json_get(settings->object, key);
    if (qn_json_string(value)) return qn_json_string(value);
    if (value) qn_setting_refuse(settings, QUERN_EINPUT, key, "but must be a string; mend it");
    return fallback;
}
