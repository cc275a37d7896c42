/* Brings files from a repository into the cache. A blob gets its name only once its hash is right. */
#ifndef QN_CHECKPOINT_HUB_DOWNLOAD_H
#define QN_CHECKPOINT_HUB_DOWNLOAD_H

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/repo.h"

/* Whether the snapshot of the repository's commit has the file, in its full size. */
qn_status qn_is_downloaded(bool *linked, const qn_repo *repo, const qn_cache *cache, const qn_repo_file *file,
                           qn_error *err);
/* How much of a file the cache's blobs lack. */
size_t qn_download_bytes(const qn_cache *cache, const qn_repo_file *file);
/* Puts these files in the snapshot of the repository's commit, in order. Progress counts those that it lacks. */
qn_status qn_download(const qn_repo *repo, const qn_cache *cache, const qn_repo_file *const *files, size_t count,
                      qn_monitor *monitor, const char *task, qn_error *err);

#endif
