#include "checkpoint/hub/download.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "checkpoint/hub/file_hash.h"

enum { CHUNK = 1 << 16 };

/* One file on its way. It is hashed as it arrives, so that it need not be read back. */
typedef struct {
    const qn_repo *repo;
    const qn_repo_file *file;
    qn_meter *meter;
    size_t bytes_before; /* the step's progress when this file began */
    qn_file partial;
    qn_file_hash digest;
} arrival;

static void absorb(arrival *a, size_t offset, const void *bytes, size_t length) {
    qn_file_hash_add(&a->digest, bytes, length);
    a->meter->done = qn_max(a->meter->done, a->bytes_before + offset + length);
}

static qn_status receive(void *context, size_t offset, const void *bytes, size_t length, qn_error *err) {
    arrival *a = context;
    if (!offset) a->digest = qn_file_hash_start(a->file);
    absorb(a, offset, bytes, length);
    return qn_file_write(&a->partial, offset, bytes, length, err);
}

static qn_status absorb_held(arrival *a, size_t held, qn_error *err) {
    a->digest = qn_file_hash_start(a->file);
    for (size_t at = 0; at < held; at += CHUNK) {
        char chunk[CHUNK];
        size_t length = qn_min(CHUNK, held - at);
        qn_status rc = qn_file_read(&a->partial, at, chunk, length, err);
        if (rc || (rc = qn_meter_report(a->meter, err))) return rc;
        absorb(a, at, chunk, length);
    }
    return QUERN_OK;
}

/* Keeps the first `held` bytes of the partial file and gets the rest. */
static qn_status complete(arrival *a, size_t held, qn_error *err) {
    if (ftruncate(a->partial.fd, (off_t)held)) return qn_fail_errno(err, a->partial.path, "write it");
    qn_http_request request = {.held = held, .sink = receive, .context = a, .meter = a->meter};
    bool resumed = held > 0;
    qn_status rc = absorb_held(a, held, err);
    if (!rc && held < a->file->size) rc = qn_repo_get(a->repo, a->file, request, &resumed, err);
    if (rc || qn_file_hash_is_listed(a->digest, a->file)) return rc;
    if (resumed) { /* the older part may be the damaged one */
        if (ftruncate(a->partial.fd, 0)) return qn_fail_errno(err, a->partial.path, "write it");
        request.held = 0;
        if ((rc = qn_repo_get(a->repo, a->file, request, &resumed, err)) || qn_file_hash_is_listed(a->digest, a->file))
            return rc;
    }
    unlink(a->partial.path);
    return qn_fail_file_hash(a->repo, a->file, err);
}

static qn_status fetch_blob(const qn_repo *repo, const qn_repo_file *file, const qn_path *blob, qn_meter *meter,
                            qn_error *err) {
    arrival a = {.repo = repo, .file = file, .meter = meter, .bytes_before = meter->done};
    qn_status rc = qn_cache_open_partial(&a.partial, blob, err);
    if (!rc) rc = complete(&a, a.partial.size <= file->size ? a.partial.size : 0, err);
    if (!rc) rc = qn_file_sync(&a.partial, err);
    if (!rc && rename(a.partial.path, blob->text)) rc = qn_fail_errno(err, blob->text, "create it");
    qn_file_close(&a.partial);
    return rc;
}

static bool has_size(const qn_path *path, size_t size) {
    struct stat info;
    return !stat(path->text, &info) && S_ISREG(info.st_mode) && (size_t)info.st_size == size;
}

qn_status qn_is_downloaded(bool *linked, const qn_repo *repo, const qn_cache *cache, const qn_repo_file *file,
                           qn_error *err) {
    qn_path path;
    qn_status rc = qn_cache_snapshot(&path, cache, &repo->commit, err);
    if (!rc) rc = qn_path_format(&path, err, "%s/%s", path.text, file->path);
    *linked = !rc && has_size(&path, file->size);
    return rc;
}

size_t qn_download_bytes(const qn_cache *cache, const qn_repo_file *file) {
    qn_error ignored; /* the download itself reports a path that is too long */
    qn_path path;
    struct stat info;
    if (qn_cache_blob(&path, cache, file->hash, &ignored)) return file->size;
    if (has_size(&path, file->size)) return 0;
    bool begun = !qn_path_format(&path, &ignored, "%s" QN_PARTIAL_ENDING, path.text) && !stat(path.text, &info);
    return file->size - (begun ? qn_min((size_t)info.st_size, file->size) : 0);
}

/* Another process may have brought the file while this one waited for the lock, or for another commit. */
static qn_status fetch_file(const qn_repo *repo, const qn_cache *cache, const qn_repo_file *file, qn_meter *meter,
                            qn_error *err) {
    size_t end = qn_add(meter->done, file->size);
    qn_path blob;
    qn_file lock = {0};
    bool linked = false;
    qn_status rc = qn_cache_blob(&blob, cache, file->hash, err);
    if (!rc) rc = qn_cache_lock(&lock, cache, file->hash, meter, err);
    if (!rc) rc = qn_is_downloaded(&linked, repo, cache, file, err);
    if (!rc && !linked && !has_size(&blob, file->size)) rc = fetch_blob(repo, file, &blob, meter, err);
    if (!rc && !linked) rc = qn_cache_link(cache, &repo->commit, file->path, file->hash, err);
    qn_file_close(&lock);
    meter->done = end;
    return rc ? rc : qn_meter_report(meter, err);
}

qn_status qn_download(const qn_repo *repo, const qn_cache *cache, const qn_repo_file *const *files, size_t count,
                      qn_monitor *monitor, const char *task, qn_error *err) {
    bool *linked = qn_calloc(count, sizeof *linked);
    if (!linked) return qn_fail_memory(err);
    qn_meter meter = {.monitor = monitor, .task = task};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < count; i++) {
        if ((rc = qn_is_downloaded(&linked[i], repo, cache, files[i], err)) || linked[i]) continue;
        rc = qn_repo_check_access(repo, files[i], err);
        meter.total = qn_add(meter.total, files[i]->size);
    }
    for (size_t i = 0; !rc && i < count; i++)
        if (!linked[i]) rc = fetch_file(repo, cache, files[i], &meter, err);
    free(linked);
    return rc;
}
