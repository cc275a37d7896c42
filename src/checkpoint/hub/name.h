/* Hub names, and the checks that make a user's or a server's words safe as parts of a path. */
#ifndef QN_CHECKPOINT_HUB_NAME_H
#define QN_CHECKPOINT_HUB_NAME_H

#include "base/error.h"

enum { QN_HUB_MAX_PART = 96, QN_HUB_MAX_REVISION = 255, QN_SHA1_DIGITS = 40, QN_SHA256_DIGITS = 64 };

typedef struct {
    char org[QN_HUB_MAX_PART + 1], model[QN_HUB_MAX_PART + 1];
    char id[2 * QN_HUB_MAX_PART + 2];       /* org/model, which needs no escaping in a URL */
    char revision[QN_HUB_MAX_REVISION + 1]; /* may hold slashes, but stays inside a folder */
    bool is_dataset;
} qn_hub_name;

typedef struct {
    qn_hub_name repo;
    char subset[QN_HUB_MAX_REVISION + 1], split[QN_HUB_MAX_REVISION + 1]; /* empty if not given */
} qn_dataset_name;

typedef struct {
    char text[QN_SHA1_DIGITS + 1];
} qn_commit;

/* False unless `text` is org/name[@revision]. */
bool qn_hub_name_parse(qn_hub_name *name, const char *text);
/* False unless `text` is org/name[/subset][@revision][:split]. The last two may change places. */
bool qn_dataset_name_parse(qn_dataset_name *name, const char *text);
/* These two take NULL, and lower case only. */
bool qn_is_hex(const char *text, size_t digits);
bool qn_commit_parse(qn_commit *commit, const char *text);

#endif
