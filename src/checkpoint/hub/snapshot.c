#include "checkpoint/hub/snapshot.h"

#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/machine.h"
#include "checkpoint/files.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/preview.h"
#include "checkpoint/hub/remote.h"

struct qn_snapshot {
    qn_hub_name name;
    qn_hub_settings settings;
    qn_monitor *monitor;
    qn_cache cache;
    qn_repo repo;
    bool config_only;
    bool listed; /* if not, only what the folder holds already can be had */
    qn_path folder;
    bool streams;
    qn_scratch scratch;
    qn_remote *remote;
};

static bool holds(const qn_snapshot *s, const char *name) {
    qn_error ignored; /* no file has a path that is too long */
    qn_path path;
    return !qn_path_format(&path, &ignored, "%s/%s", s->folder.text, name) && qn_is_file(path.text);
}

static qn_status fail_uncached(const qn_snapshot *s, const char *what, qn_error *err) {
    if (s->settings.offline)
        return qn_fail(err, QUERN_EINPUT, "%s: %s is not in the cache, and HF_HUB_OFFLINE is set; unset it for one run",
                       s->name.id, what);
    return qn_fail(err, QUERN_ENETWORK, "%s: %s is not in the cache, and %s cannot be reached; run again when it can",
                   s->name.id, what, s->settings.host.text);
}

static bool is_extra(const char *path) {
    static const char *const endings[] = {
        "png",  "jpg", "jpeg", "gif", "webp", "svg", "bmp", "tif",     "tiff",  "avif", "pdf", "mp4",   "mov",
        "webm", "mkv", "avi",  "mp3", "wav",  "ogg", "m4a", "flac",    "zip",   "tar",  "gz",  "tgz",   "bz2",
        "xz",   "zst", "7z",   "rar", "whl",  "npy", "pkl", "parquet", "arrow", "pb",   "pte", "keras", "llamafile"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < QN_COUNT(endings); i++)
        if (!strcasecmp(dot + 1, endings[i])) return true;
    return false;
}

static qn_status fetch_one(qn_snapshot *s, const char *name, const char *task, qn_error *err) {
    const qn_repo_file *file = qn_repo_find(&s->repo, name);
    return s->listed ? qn_download(&s->repo, &s->cache, &file, 1, s->monitor, task, err) : QUERN_OK;
}

/* The revision is remembered only here, so that config.json alone neither passes for a cached model nor hides one. */
static qn_status fetch_side_files(qn_snapshot *s, qn_error *err) {
    const qn_repo_file **files = qn_calloc(s->repo.file_count, sizeof *files);
    if (!files) return qn_fail_memory(err);
    size_t count = 0;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < s->repo.file_count; i++) {
        const qn_repo_file *file = &s->repo.files[i];
        if (!qn_is_side_file(file->path) || is_extra(file->path)) continue;
        if (file->size <= QN_MAX_SIDE_FILE_BYTES)
            files[count++] = file;
        else
            rc = qn_warn(s->monitor, err, "%s/%s: not downloaded, since it is over %d MiB; copy it if it is needed",
                         s->name.id, file->path, QN_MAX_SIDE_FILE_BYTES >> 20);
    }
    /* Last, so that a download that was cut short does not pass for a cached model. */
    files[count++] = qn_repo_find(&s->repo, QN_CONFIG_FILE);
    if (!rc) rc = qn_download(&s->repo, &s->cache, files, count, s->monitor, "downloading side files", err);
    free(files);
    return rc ? rc : qn_cache_write_ref(&s->cache, s->name.revision, &s->repo.commit, err);
}

static qn_status open_online(qn_snapshot *s, bool cached, qn_error *err) {
    s->repo = (qn_repo){.settings = &s->settings, .name = &s->name};
    qn_status rc = qn_repo_list(&s->repo, cached, s->monitor, err);
    if (rc == QUERN_ENETWORK && cached) return qn_warn(s->monitor, err, QN_STALE_CACHE ": %s", err->message);
    if (rc == QUERN_ENETWORK) return qn_fail(err, rc, "%s (there is no folder of that name either)", err->message);
    if (rc || (rc = qn_cache_snapshot(&s->folder, &s->cache, &s->repo.commit, err))) return rc;
    if (!qn_repo_find(&s->repo, QN_CONFIG_FILE))
        return qn_fail(err, QUERN_EINPUT, "%s: the repository has no %s; name a model in the format of transformers",
                       s->name.id, QN_CONFIG_FILE);
    s->listed = true;
    return s->config_only ? fetch_one(s, QN_CONFIG_FILE, "downloading " QN_CONFIG_FILE, err) : fetch_side_files(s, err);
}

static qn_status open_snapshot(qn_snapshot *s, qn_error *err) {
    qn_status rc = qn_hub_settings_read(&s->settings, err);
    if (rc || (rc = qn_cache_locate(&s->cache, s->settings.cache.text, &s->name, err))) return rc;
    qn_commit commit;
    bool known = qn_cache_read_ref(&commit, &s->cache, s->name.revision);
    if (known && (rc = qn_cache_snapshot(&s->folder, &s->cache, &commit, err))) return rc;
    bool cached = known && holds(s, QN_CONFIG_FILE);
    if (!s->settings.offline) return open_online(s, cached, err);
    if (cached) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: no such folder, revision '%s' is not in the cache at %s, and HF_HUB_OFFLINE is set; check the "
                   "spelling, or unset it for one run",
                   s->name.id, s->name.revision, s->settings.cache.text);
}

qn_status qn_snapshot_open(qn_snapshot **out, const qn_hub_name *name, bool config_only, qn_monitor *monitor,
                           qn_error *err) {
    qn_snapshot *s = qn_calloc(1, sizeof *s);
    if (!s) return qn_fail_memory(err);
    s->name = *name;
    s->config_only = config_only;
    s->monitor = monitor;
    qn_status rc = open_snapshot(s, err);
    if (rc)
        qn_snapshot_close(s);
    else
        *out = s;
    return rc;
}

static bool can_have(const qn_snapshot *s, const char *name) {
    return s->listed ? qn_repo_find(&s->repo, name) != NULL : holds(s, name);
}

static qn_status check_shard(const qn_snapshot *s, const char *index, const char *shard, qn_error *err) {
    if (qn_ends_with(shard, ".safetensors") && can_have(s, shard)) return QUERN_OK;
    if (!s->listed) return fail_uncached(s, shard, err);
    return qn_fail(err, QUERN_EINPUT,
                   "%s/%s: names %s, which is not among the repository's safetensors files; try another revision",
                   s->name.id, index, shard);
}

static const qn_weight_names *names_of_weights(const qn_snapshot *s) {
    for (const qn_weight_names *names = qn_namings; names < qn_namings + QN_NAMINGS; names++)
        if (can_have(s, names->file) || can_have(s, names->index)) return names;
    return NULL;
}

static qn_status list_shards(qn_index *index, qn_snapshot *s, qn_error *err) {
    const qn_weight_names *names = names_of_weights(s);
    if (!names) {
        if (!s->listed) return fail_uncached(s, QN_WEIGHTS_FILE " or its index", err);
        return qn_fail(err, QUERN_EUNSUPPORTED,
                       "%s: the repository has neither %s nor %s, and only safetensors can be read; name a revision "
                       "that has them, or save the model again with transformers",
                       s->name.id, QN_WEIGHTS_FILE, QN_INDEX_FILE);
    }
    if (can_have(s, names->file)) return qn_strings_add(&index->shards, names->file) ? QUERN_OK : qn_fail_memory(err);
    qn_path path;
    qn_status rc = fetch_one(s, names->index, "downloading the index", err);
    if (!rc) rc = qn_path_format(&path, err, "%s/%s", s->folder.text, names->index);
    if (!rc) rc = qn_index_read(index, path.text, err);
    for (size_t i = 0; !rc && i < index->shards.count; i++)
        rc = check_shard(s, names->index, index->shards.items[i], err);
    return rc;
}

qn_status qn_snapshot_open_store(qn_store **out, qn_snapshot *s, qn_error *err) {
    qn_index index = {0};
    qn_status rc = list_shards(&index, s, err);
    if (!rc)
        rc = s->listed ? qn_preview_store(out, &s->repo, &s->cache, &index, s->monitor, err)
                       : qn_store_open_shards(out, s->folder.text, &index, NULL, NULL, err);
    qn_index_free(&index);
    return rc;
}

/* NULL for a shard that can be read in the folder. */
static const qn_repo_file *absent_file(const qn_snapshot *s, const qn_store *store, size_t i) {
    const char *shard = qn_store_absent_shard(store, i);
    return shard ? qn_repo_find(&s->repo, shard) : NULL;
}

static size_t bytes_to_download(const qn_snapshot *s, const qn_store *store) {
    size_t bytes = 0;
    for (size_t i = 0; i < store->file_count; i++) {
        const qn_repo_file *file = absent_file(s, store, i);
        if (file) bytes = qn_add(bytes, qn_download_bytes(&s->cache, file));
    }
    return bytes;
}

static qn_status check_room_in_cache(const qn_snapshot *s, const qn_store *store, qn_error *err) {
    size_t needed = bytes_to_download(s, store), free_bytes = qn_machine_free_disk(s->cache.folder.text);
    if (needed <= free_bytes) return QUERN_OK;
    return qn_fail(err, QUERN_EIO,
                   "%s: its weights need %s more in %s, where %s are free; quantize or evaluate it with "
                   "--stream, which keeps none of them, or set HF_HUB_CACHE to a larger disk",
                   s->name.id, qn_size_print(needed).text, s->settings.cache.text, qn_size_print(free_bytes).text);
}

/* When streaming, these are only the shards that the cache has for another commit. */
static qn_status bring_into_cache(qn_snapshot *s, qn_store *store, qn_error *err) {
    const qn_repo_file **files = qn_calloc(store->file_count, sizeof *files);
    size_t *places = qn_calloc(store->file_count, sizeof *places), count = 0;
    qn_status rc = files && places ? QUERN_OK : qn_fail_memory(err);
    for (size_t i = 0; !rc && i < store->file_count; i++) {
        const qn_repo_file *file = absent_file(s, store, i);
        if (!file || (s->streams && qn_download_bytes(&s->cache, file))) continue;
        files[count] = file;
        places[count++] = i;
    }
    if (!rc) rc = qn_download(&s->repo, &s->cache, files, count, s->monitor, "downloading weights", err);
    for (size_t i = 0; !rc && i < count; i++) rc = qn_store_complete(store, places[i], err);
    free(files);
    free(places);
    return rc;
}

/* Beyond the least it takes a third of what is left, since two models may stream at once. */
static qn_status start_streaming(qn_snapshot *s, qn_store *store, qn_error *err) {
    const char *folder = s->scratch.folder.text[0] ? s->scratch.folder.text : s->cache.folder.text;
    size_t least = qn_remote_least_bytes(store), needed = qn_add(least, s->scratch.spoken_for);
    size_t free_bytes = qn_machine_free_disk(folder);
    if (!least) return QUERN_OK;
    if (needed > free_bytes)
        return qn_fail(err, QUERN_EIO,
                       "%s: with --stream the run needs %s there, %s of that for weights on their way, and %s "
                       "are free; free some space, or choose another disk",
                       folder, qn_size_print(needed).text, qn_size_print(least).text, qn_size_print(free_bytes).text);
    size_t room = least + qn_min((free_bytes - needed) / 3, s->settings.stream_spare);
    return qn_remote_open(&s->remote, store, &s->repo, folder, room, s->monitor, err);
}

qn_status qn_snapshot_fetch_weights(qn_snapshot *s, qn_store *store, qn_error *err) {
    if (!s->listed) return QUERN_OK; /* the store could be opened only because the cache had all of it */
    qn_status rc = s->streams ? QUERN_OK : check_room_in_cache(s, store, err);
    /* Weights never come without the side files, or a later run offline would write a checkpoint that lacks them. */
    if (!rc && s->config_only) rc = fetch_side_files(s, err);
    if (!rc) rc = bring_into_cache(s, store, err);
    return rc || !s->streams ? rc : start_streaming(s, store, err);
}

void qn_snapshot_stream(qn_snapshot *s, const qn_scratch *scratch) {
    s->streams = s->listed;
    if (scratch) s->scratch = *scratch;
}

const char *qn_snapshot_folder(const qn_snapshot *s) { return s->folder.text; }
const char *qn_snapshot_id(const qn_snapshot *s) { return s->name.id; }
const char *qn_snapshot_commit(const qn_snapshot *s) { return strrchr(s->folder.text, '/') + 1; }
bool qn_snapshot_streams(const qn_snapshot *s) { return s->streams; }

size_t qn_snapshot_disk_bytes(const qn_snapshot *s, const qn_store *store) {
    return s->streams ? qn_remote_least_bytes(store) : bytes_to_download(s, store);
}

void qn_snapshot_close(qn_snapshot *s) {
    if (!s) return;
    qn_remote_close(s->remote);
    qn_repo_free(&s->repo);
    free(s);
}
