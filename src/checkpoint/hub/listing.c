#include "checkpoint/hub/listing.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"

enum { LARGEST_RECORD = 128 << 20, FORMAT_VERSION = 1 };

/* The two have one format. huggingface_hub expects more fields in its own than quern knows. */
static const char OURS[] = "quern-trees", THEIRS[] = "trees";

static bool add_record(qn_repo *repo, const char *path, const qn_json *entry) {
    const char *lfs = qn_json_string(qn_json_get(entry, "lfs_sha256"));
    const char *hash = lfs ? lfs : qn_json_string(qn_json_get(entry, "blob_id"));
    size_t size;
    return qn_path_stays_inside(path) && qn_is_hex(hash, lfs ? QN_SHA256_DIGITS : QN_SHA1_DIGITS) &&
           qn_json_size(qn_json_get(entry, "size"), &size) && qn_repo_add(repo, path, size, hash);
}

static bool read_record(qn_repo *repo, const qn_cache *cache, const char *folder) {
    qn_error ignored; /* a record that is missing or damaged is only a miss */
    qn_path path;
    qn_json *record = NULL;
    if (qn_path_format(&path, &ignored, "%s/%s/%s.json", cache->folder.text, folder, repo->commit.text) ||
        qn_json_read_object(&record, path.text, LARGEST_RECORD, &ignored))
        return false;
    qn_json *files = qn_json_get(record, "files");
    size_t version;
    bool sound = qn_json_size(qn_json_get(record, "format_version"), &version) && version == FORMAT_VERSION &&
                 json_object_is_type(files, json_type_object);
    if (sound) {
        struct json_object_iter file;
        json_object_object_foreachC(files, file) sound = sound && add_record(repo, file.key, file.val);
    }
    qn_json_free(record);
    if (!sound) qn_repo_clear(repo);
    return sound;
}

bool qn_listing_read(qn_repo *repo, const qn_cache *cache) {
    return read_record(repo, cache, OURS) || read_record(repo, cache, THEIRS);
}

qn_status qn_listing_write(const qn_repo *repo, const qn_cache *cache, qn_error *err) {
    for (size_t i = 0; i < repo->file_count; i++)
        if (!repo->files[i].hash[0]) return QUERN_OK;
    qn_text text = {0};
    qn_text_printf(&text, "{\"format_version\": %d, \"files\": {", FORMAT_VERSION);
    for (size_t i = 0; i < repo->file_count; i++) {
        const qn_repo_file *file = &repo->files[i];
        qn_text_printf(&text, i ? ",\n" : "\n");
        qn_json_quote(&text, file->path);
        qn_text_printf(&text, ": {\"size\": %zu, \"%s\": \"%s\"}", file->size,
                       strlen(file->hash) == QN_SHA256_DIGITS ? "lfs_sha256" : "blob_id", file->hash);
    }
    qn_text_printf(&text, "}}\n");
    qn_path path;
    qn_status rc = text.failed
                       ? qn_fail_memory(err)
                       : qn_path_format(&path, err, "%s/%s/%s.json", cache->folder.text, OURS, repo->commit.text);
    if (!rc) rc = qn_cache_replace(cache, &path, text.data, text.length, err);
    qn_text_free(&text);
    return rc;
}

/* Links lead to blobs. One to a folder is not followed. */
static qn_status add_folder(qn_repo *repo, const char *folder, size_t root_length, qn_error *err) {
    qn_strings names = {0};
    qn_status rc = qn_folder_list(&names, folder, err);
    for (size_t i = 0; !rc && i < names.count; i++) {
        char *path = qn_format("%s/%s", folder, names.items[i]);
        struct stat info;
        if (path && !lstat(path, &info) && S_ISDIR(info.st_mode))
            rc = add_folder(repo, path, root_length, err);
        else if (!path || (!stat(path, &info) && S_ISREG(info.st_mode) &&
                           !qn_repo_add(repo, path + root_length + 1, (size_t)info.st_size, "")))
            rc = qn_fail_memory(err);
        free(path);
    }
    qn_strings_free(&names);
    return rc;
}

qn_status qn_listing_of_snapshot(qn_repo *repo, const qn_cache *cache, qn_error *err) {
    qn_path root;
    qn_status rc = qn_cache_snapshot(&root, cache, &repo->commit, err);
    return rc || !qn_is_folder(root.text) ? rc : add_folder(repo, root.text, strlen(root.text), err);
}
