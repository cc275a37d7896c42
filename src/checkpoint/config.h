/* config.json: reading its settings, and copying it with one more key. */
#ifndef QN_CHECKPOINT_CONFIG_H
#define QN_CHECKPOINT_CONFIG_H

#include "base/folder.h"
#include "base/json.h"

/* Start from {0}. */
typedef struct {
    qn_path path;
    qn_text text;
    qn_json *json;
} qn_config;

qn_status qn_config_read(qn_config *config, const char *folder, qn_error *err);
/* After this no loader takes the folder for a checkpoint. It need not have one. */
qn_status qn_config_remove(const char *folder, qn_error *err);
void qn_config_free(qn_config *config);

/* Sets a top-level key in the text of a JSON object to the JSON `value`, and leaves every other byte as it was. The
 * key must be absent, null, true or false. */
void qn_config_set(qn_text *text, const char *key, const char *value);

/* Likewise turns a key that is true to false, at the top level or, unless `section` is NULL, in that object. */
void qn_config_clear(qn_text *text, const char *section, const char *key);

/* Reads the keys of one object. The first fault is kept in `status`, so one check after many reads serves. */
typedef struct {
    const char *path;
    const qn_json *object;
    qn_error *err;
    qn_status status;
} qn_settings;

enum { QN_REQUIRED = 0, QN_MAX_SETTING = 1 << 24 };

/* A key that is absent or null gives the fallback. Sizes and numbers must be positive, and are required if the
 * fallback is QN_REQUIRED. After a fault they come back as 1, so that arithmetic on them stays harmless. */
size_t qn_setting_size(qn_settings *settings, const char *key, size_t fallback);
double qn_setting_number(qn_settings *settings, const char *key, double fallback);
size_t qn_setting_count(qn_settings *settings, const char *key, size_t fallback); /* may be zero */
double qn_setting_number_or_zero(qn_settings *settings, const char *key);         /* zero if it is absent or null */
bool qn_setting_bool(qn_settings *settings, const char *key, bool fallback);
const char *qn_setting_string(qn_settings *settings, const char *key, const char *fallback);
/* Refuses as unsupported a key that is there, not null, and none of `values`: compact JSON, joined by " or ". */
void qn_setting_expect(qn_settings *settings, const char *key, const char *values);
/* Records a fault in a key, quoting its value. `problem` continues the sentence and gives the remedy. */
void qn_setting_refuse(qn_settings *settings, qn_status status, const char *key, const char *problem);

#endif
