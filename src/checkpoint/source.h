/* Where a model's files are: a folder that the user named, or a snapshot in the hub's cache. The weights are
 * fetched in a step of their own, so that every check that needs none can come before a long download. */
#ifndef QN_CHECKPOINT_SOURCE_H
#define QN_CHECKPOINT_SOURCE_H

#include "base/monitor.h"
#include "checkpoint/hub/snapshot.h"

typedef struct qn_source qn_source;

typedef enum { QN_NEED_CONFIG, QN_NEED_SIDE_FILES } qn_source_need;

/* `model` is a folder or org/name[@revision]. Afterwards the folder holds config.json, and the side files if they
 * are needed. `monitor` must outlive the source. */
qn_status qn_source_open_for(qn_source **out, const char *model, qn_source_need need, qn_monitor *monitor,
                             qn_error *err);
qn_status qn_source_open(qn_source **out, const char *model, qn_monitor *monitor, qn_error *err); /* with side files */
/* Lists the model's tensors. Of weights that are not on this machine it fetches only the headers, and their bytes
 * cannot be read until qn_source_fetch_weights. The caller closes the store. */
qn_status qn_source_open_store(qn_store **out, qn_source *source, qn_error *err);
/* Has qn_source_fetch_weights download nothing: weights will come from the hub as they are read, which only the
 * calling thread may do. `scratch` may be NULL, or be given in a second call. A folder is not affected. */
void qn_source_stream(qn_source *source, const qn_scratch *scratch);
/* Fetches what the store lacks, and makes it readable. Its tensors stay where they are in memory. */
qn_status qn_source_fetch_weights(qn_source *source, qn_store *store, qn_error *err);
const char *qn_source_folder(const qn_source *source);
const char *qn_source_hub_id(const qn_source *source); /* org/name; NULL for a folder of the user's */
const char *qn_source_commit(const qn_source *source); /* NULL for a folder of the user's */
/* Whether weights come from the hub as they are read, so that one more pass over them is one more download. */
bool qn_source_streams(const qn_source *source);
/* What qn_source_fetch_weights has still to put into the hub's cache. If the source streams, the least room for its
 * temporary file instead. */
size_t qn_source_disk_bytes(const qn_source *source, const qn_store *store);
void qn_source_close(qn_source *source);

#endif
