/* One repository's place in the cache that quern shares with huggingface_hub. A data set's starts with datasets--.
 *
 *   models--ORG--NAME/blobs/HASH              a file's bytes; HASH.incomplete while they arrive
 *   models--ORG--NAME/snapshots/COMMIT/PATH   a relative link to its blob
 *   models--ORG--NAME/refs/REVISION           the commit that a branch or tag last stood for
 *   .locks/models--ORG--NAME/HASH.lock        under flock while the blob is written
 *
 * Callers vouch that hashes are hexadecimal, and that paths and revisions stay inside a folder. */
#ifndef QN_CHECKPOINT_HUB_CACHE_H
#define QN_CHECKPOINT_HUB_CACHE_H

#include "base/file.h"
#include "base/folder.h"
#include "checkpoint/hub/meter.h"
#include "checkpoint/hub/name.h"

#define QN_PARTIAL_ENDING ".incomplete"
#define QN_STALE_CACHE "using the cached copy, which may be out of date" /* a warning, before its cause */

typedef struct {
    qn_path folder, locks;
} qn_cache;

/* These three only name paths. */
qn_status qn_cache_locate(qn_cache *cache, const char *root, const qn_hub_name *name, qn_error *err);
qn_status qn_cache_snapshot(qn_path *out, const qn_cache *cache, const qn_commit *commit, qn_error *err);
qn_status qn_cache_blob(qn_path *out, const qn_cache *cache, const char *hash, qn_error *err);

/* Writes a file below cache->folder, so that others see all of it or none. */
qn_status qn_cache_replace(const qn_cache *cache, const qn_path *path, const void *bytes, size_t length, qn_error *err);

/* False if the cache does not know the revision. A commit stands for itself. */
bool qn_cache_read_ref(qn_commit *commit, const qn_cache *cache, const char *revision);
/* Writes nothing if the ref is right already, so a full cache may be read-only. */
qn_status qn_cache_write_ref(const qn_cache *cache, const char *revision, const qn_commit *commit, qn_error *err);

/* Waits until no other process is writing the blob. Closing `lock` releases it; do so after a failure too. */
qn_status qn_cache_lock(qn_file *lock, const qn_cache *cache, const char *hash, const qn_meter *meter, qn_error *err);
/* Opens what has arrived of a blob, perhaps nothing, for reading and writing. Close it after a failure too. */
qn_status qn_cache_open_partial(qn_file *partial, const qn_path *blob, qn_error *err);
/* Makes the blob appear at `path` in a snapshot. */
qn_status qn_cache_link(const qn_cache *cache, const qn_commit *commit, const char *path, const char *hash,
                        qn_error *err);

#endif
