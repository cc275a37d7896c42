/* The hub's protocol for one model or data set: its commit, its list of files, their bytes, and what a refusal means.
 */
#ifndef QN_CHECKPOINT_HUB_REPO_H
#define QN_CHECKPOINT_HUB_REPO_H

#include "checkpoint/hub/http.h"
#include "checkpoint/hub/name.h"

typedef struct {
    char *path; /* stays inside a folder */
    size_t size;
    /* SHA-256 of an LFS file, or else git's SHA-1. Empty if the hub withholds it, as it does behind a gate. */
    char hash[QN_SHA256_DIGITS + 1];
} qn_repo_file;

/* Start from {0}, with the first two fields set. */
typedef struct {
    const qn_hub_settings *settings;
    const qn_hub_name *name;
    qn_http *http;
    qn_commit commit;
    qn_repo_file *files;
    size_t file_count, file_capacity;
} qn_repo;

/* Resolves the revision and lists that commit. QUERN_ENETWORK means that the hub gave no usable answer, and
 * QUERN_EINPUT that it said no. */
qn_status qn_repo_list(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err);
/* Its two halves. */
qn_status qn_repo_resolve(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err);
qn_status qn_repo_list_commit(qn_repo *repo, bool hurried, qn_monitor *monitor, qn_error *err);
/* These two change only the list. Adding returns false if memory runs out. */
bool qn_repo_add(qn_repo *repo, const char *path, size_t size, const char *hash);
void qn_repo_clear(qn_repo *repo);
const qn_repo_file *qn_repo_find(const qn_repo *repo, const char *path);
/* Fails if the listing shows that the hub will not hand the file over. */
qn_status qn_repo_check_access(const qn_repo *repo, const qn_repo_file *file, qn_error *err);
/* Sends a file to a sink. Of `request`, the caller sets only `held`, `stop`, `sink`, `context` and `meter`. */
qn_status qn_repo_get(const qn_repo *repo, const qn_repo_file *file, qn_http_request request, bool *resumed,
                      qn_error *err);
/* Extends `start`, which holds a file's first bytes, to `length` of them, or to the whole of a shorter file. */
qn_status qn_repo_get_start(qn_text *start, const qn_repo *repo, const qn_repo_file *file, size_t length,
                            const qn_meter *meter, qn_error *err);
void qn_repo_free(qn_repo *repo);

#endif
