#include "checkpoint/source.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/folder.h"
#include "checkpoint/files.h"

struct qn_source {
    qn_snapshot *snapshot; /* NULL for a folder of the user's */
    qn_path folder;
};

static qn_status open_folder(qn_source *source, const char *model, qn_error *err) {
    size_t length = strlen(model);
    while (length > 1 && model[length - 1] == '/') length--;
    qn_path config, snapshots;
    qn_status rc;
    if ((rc = qn_path_format(&source->folder, err, "%.*s", (int)length, model)) ||
        (rc = qn_path_format(&config, err, "%s/%s", source->folder.text, QN_CONFIG_FILE)) ||
        (rc = qn_path_format(&snapshots, err, "%s/snapshots", source->folder.text)))
        return rc;
    struct stat info;
    if (!stat(config.text, &info)) return QUERN_OK;
    if (errno != ENOENT) return qn_fail_errno(err, config.text, "open it");
    return qn_fail(err, QUERN_EINPUT, "%s: this folder has no %s; name %s", model, QN_CONFIG_FILE,
                   qn_is_folder(snapshots.text) ? "one of the folders in its snapshots/, or the model as org/name"
                                                : "the folder that holds the model");
}

static qn_status refuse_unknown(const char *model, qn_error *err) {
    if (strstr(model, "://"))
        return qn_fail(err, QUERN_EINPUT, "%s: this is an address; name a hub model as org/name[@revision]", model);
    if (model[0] == '~')
        return qn_fail(err, QUERN_EINPUT, "%s: no such folder, as the shell left the ~ in; write the full path", model);
    if (model[0] == '/' || model[0] == '.' || qn_ends_with(model, "/"))
        return qn_fail(err, QUERN_EINPUT, "%s: no such folder; check the path", model);
    return qn_fail(err, QUERN_EINPUT,
                   "%s: no such folder, and not org/name[@revision]; check the path, or give the hub name in full",
                   model);
}

static qn_status open_model(qn_source *source, const char *model, qn_source_need need, qn_monitor *monitor,
                            qn_error *err) {
    if (!model || !*model) return qn_fail(err, QUERN_EUSAGE, "the model's name is empty; give a folder or org/name");
    struct stat info;
    if (!stat(model, &info)) {
        if (S_ISDIR(info.st_mode)) return open_folder(source, model, err);
        return qn_fail(err, QUERN_EINPUT, "%s: this is a file; name the folder that holds the model's %s and weights",
                       model, QN_CONFIG_FILE);
    }
    bool forbidden = errno == EACCES;
    if (errno == EIO || errno == ESTALE) return qn_fail_errno(err, model, "examine it");
    qn_hub_name name;
    if (qn_hub_name_parse(&name, model))
        return qn_snapshot_open(&source->snapshot, &name, need == QN_NEED_CONFIG, monitor, err);
    return forbidden ? qn_fail(err, QUERN_EIO, "%s: permission denied; check the folders on the way to it", model)
                     : refuse_unknown(model, err);
}

qn_status qn_source_open_for(qn_source **out, const char *model, qn_source_need need, qn_monitor *monitor,
                             qn_error *err) {
    qn_source *source = qn_calloc(1, sizeof *source);
    if (!source) return qn_fail_memory(err);
    qn_status rc = open_model(source, model, need, monitor, err);
    if (rc)
        qn_source_close(source);
    else
        *out = source;
    return rc;
}

qn_status qn_source_open(qn_source **out, const char *model, qn_monitor *monitor, qn_error *err) {
    return qn_source_open_for(out, model, QN_NEED_SIDE_FILES, monitor, err);
}

qn_status qn_source_open_store(qn_store **out, qn_source *source, qn_error *err) {
    return source->snapshot ? qn_snapshot_open_store(out, source->snapshot, err)
                            : qn_store_open(out, source->folder.text, err);
}

void qn_source_stream(qn_source *source, const qn_scratch *scratch) {
    if (source->snapshot) qn_snapshot_stream(source->snapshot, scratch);
}

qn_status qn_source_fetch_weights(qn_source *source, qn_store *store, qn_error *err) {
    return source->snapshot ? qn_snapshot_fetch_weights(source->snapshot, store, err) : QUERN_OK;
}

const char *qn_source_folder(const qn_source *source) {
    return source->snapshot ? qn_snapshot_folder(source->snapshot) : source->folder.text;
}

const char *qn_source_hub_id(const qn_source *source) {
    return source->snapshot ? qn_snapshot_id(source->snapshot) : NULL;
}

const char *qn_source_commit(const qn_source *source) {
    return source->snapshot ? qn_snapshot_commit(source->snapshot) : NULL;
}

bool qn_source_streams(const qn_source *source) { return source->snapshot && qn_snapshot_streams(source->snapshot); }

size_t qn_source_disk_bytes(const qn_source *source, const qn_store *store) {
    return source->snapshot ? qn_snapshot_disk_bytes(source->snapshot, store) : 0;
}

void qn_source_close(qn_source *source) {
    if (!source) return;
    qn_snapshot_close(source->snapshot);
    free(source);
}
