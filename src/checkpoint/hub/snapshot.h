/* A hub model as a folder in the cache: which of its files are needed, and when the cache alone must serve. */
#ifndef QN_CHECKPOINT_HUB_SNAPSHOT_H
#define QN_CHECKPOINT_HUB_SNAPSHOT_H

#include "base/folder.h"
#include "base/monitor.h"
#include "checkpoint/hub/name.h"
#include "checkpoint/store.h"

typedef struct qn_snapshot qn_snapshot;

/* Where streamed weights wait to be read. */
typedef struct {
    qn_path folder;    /* empty for the hub's cache */
    size_t spoken_for; /* the bytes that the run has yet to take on that file system for other things */
} qn_scratch;

/* These do for a hub name what their namesakes in checkpoint/source.h promise. */
qn_status qn_snapshot_open(qn_snapshot **out, const qn_hub_name *name, bool config_only, qn_monitor *monitor,
                           qn_error *err);
qn_status qn_snapshot_open_store(qn_store **out, qn_snapshot *s, qn_error *err);
void qn_snapshot_stream(qn_snapshot *s, const qn_scratch *scratch);
qn_status qn_snapshot_fetch_weights(qn_snapshot *s, qn_store *store, qn_error *err);
const char *qn_snapshot_folder(const qn_snapshot *s);
const char *qn_snapshot_id(const qn_snapshot *s);
const char *qn_snapshot_commit(const qn_snapshot *s);
bool qn_snapshot_streams(const qn_snapshot *s);
size_t qn_snapshot_disk_bytes(const qn_snapshot *s, const qn_store *store);
void qn_snapshot_close(qn_snapshot *s);

#endif
