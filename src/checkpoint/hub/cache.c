#include "checkpoint/hub/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

static const double LOCK_POLL_SECONDS = 0.1;

qn_status qn_cache_locate(qn_cache *cache, const char *root, const qn_hub_name *name, qn_error *err) {
    const char *kind = name->is_dataset ? "datasets" : "models";
    qn_status rc = qn_path_format(&cache->folder, err, "%s/%s--%s--%s", root, kind, name->org, name->model);
    return rc ? rc : qn_path_format(&cache->locks, err, "%s/.locks/%s--%s--%s", root, kind, name->org, name->model);
}

qn_status qn_cache_snapshot(qn_path *out, const qn_cache *cache, const qn_commit *commit, qn_error *err) {
    return qn_path_format(out, err, "%s/snapshots/%s", cache->folder.text, commit->text);
}

qn_status qn_cache_blob(qn_path *out, const qn_cache *cache, const char *hash, qn_error *err) {
    return qn_path_format(out, err, "%s/blobs/%s", cache->folder.text, hash);
}

static qn_status make_parent(const qn_path *path, qn_error *err) {
    qn_path parent;
    qn_status rc = qn_path_format(&parent, err, "%.*s", (int)(strrchr(path->text, '/') - path->text), path->text);
    return rc ? rc : qn_folder_make(parent.text, err);
}

bool qn_cache_read_ref(qn_commit *commit, const qn_cache *cache, const char *revision) {
    if (qn_commit_parse(commit, revision)) return true;
    qn_error ignored; /* a ref that is missing or damaged is only a miss */
    qn_path path;
    qn_text text = {0};
    bool known = !qn_path_format(&path, &ignored, "%s/refs/%s", cache->folder.text, revision) &&
                 !qn_read_whole(&text, path.text, QN_SHA1_DIGITS, &ignored) && qn_commit_parse(commit, text.data);
    qn_text_free(&text);
    return known;
}

qn_status qn_cache_replace(const qn_cache *cache, const qn_path *path, const void *bytes, size_t length,
                           qn_error *err) {
    unsigned long tag; /* containers that share a cache share process ids too */
    if (getrandom(&tag, sizeof tag, 0) < 0) return qn_fail_errno(err, cache->folder.text, "name a new file in it");
    qn_path draft;
    qn_status rc = qn_path_format(&draft, err, "%s/draft.%lx.tmp", cache->folder.text, tag);
    if (rc || (rc = make_parent(path, err))) return rc;
    rc = qn_write_whole(draft.text, bytes, length, err);
    if (!rc && rename(draft.text, path->text)) rc = qn_fail_errno(err, path->text, "write it");
    if (rc) unlink(draft.text);
    return rc;
}

qn_status qn_cache_write_ref(const qn_cache *cache, const char *revision, const qn_commit *commit, qn_error *err) {
    qn_commit known;
    if (qn_cache_read_ref(&known, cache, revision) && !strcmp(known.text, commit->text)) return QUERN_OK;
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/refs/%s", cache->folder.text, revision);
    return rc ? rc : qn_cache_replace(cache, &path, commit->text, QN_SHA1_DIGITS, err);
}

static qn_status open_or_create(qn_file *file, const qn_path *path, qn_error *err) {
    qn_status rc = make_parent(path, err);
    if (rc) return rc;
    int fd = open(path->text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0) return qn_fail_errno(err, path->text, "create it");
    *file = (qn_file){.path = qn_strdup(path->text), .fd = fd};
    if (file->path) return QUERN_OK;
    close(fd);
    return qn_fail_memory(err);
}

/* A holder may delete its lock file on release, and a lock on a deleted file keeps nobody out. */
static bool is_deleted(const qn_file *file) {
    struct stat info;
    return !fstat(file->fd, &info) && !info.st_nlink;
}

qn_status qn_cache_lock(qn_file *lock, const qn_cache *cache, const char *hash, const qn_meter *meter, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s/%s.lock", cache->locks.text, hash);
    while (!rc && !(rc = open_or_create(lock, &path, err))) {
        if (!flock(lock->fd, LOCK_EX | LOCK_NB)) {
            if (!is_deleted(lock)) break;
        } else if (errno == ENOSYS || errno == ENOLCK || errno == ENOTSUP) {
            return qn_warn(meter->monitor, err, "%s: this file system has no locks; run one download at a time",
                           cache->locks.text);
        } else if (errno != EWOULDBLOCK) {
            return qn_fail_errno(err, path.text, "lock it");
        }
        qn_file_close(lock);
        rc = qn_meter_wait(meter, LOCK_POLL_SECONDS, err);
    }
    return rc;
}

qn_status qn_cache_open_partial(qn_file *partial, const qn_path *blob, qn_error *err) {
    qn_path path;
    qn_status rc = qn_path_format(&path, err, "%s" QN_PARTIAL_ENDING, blob->text);
    if (rc || (rc = open_or_create(partial, &path, err))) return rc;
    struct stat info;
    if (fstat(partial->fd, &info)) return qn_fail_errno(err, path.text, "examine it");
    partial->size = (size_t)info.st_size;
    return QUERN_OK;
}

qn_status qn_cache_link(const qn_cache *cache, const qn_commit *commit, const char *path, const char *hash,
                        qn_error *err) {
    qn_path link, target, blob;
    qn_status rc = qn_path_format(&target, err, "../../blobs/%s", hash);
    for (const char *at = path; !rc && *at; at++)
        if (*at == '/') rc = qn_path_format(&target, err, "../%s", target.text);
    if (rc || (rc = qn_cache_blob(&blob, cache, hash, err)) || (rc = qn_cache_snapshot(&link, cache, commit, err)) ||
        (rc = qn_path_format(&link, err, "%s/%s", link.text, path)) || (rc = make_parent(&link, err)))
        return rc;
    unlink(link.text); /* one that dangles, or a copy of the wrong size */
    if (!symlink(target.text, link.text)) return QUERN_OK;
    /* Where there are no links, as on exFAT, the snapshot holds the file itself. */
    if ((errno == EPERM || errno == ENOTSUP) && !rename(blob.text, link.text)) return QUERN_OK;
    return qn_fail_errno(err, link.text, "create it");
}
