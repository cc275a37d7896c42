/* Makes the shards that are not on this machine readable, by fetching them as they are read.
 *
 * The hub's hash vouches only for a whole file. So the first read of a shard downloads all of it, shelves what fits,
 * and notes the hash's state after each block. A block that is downloaded again must lead from one noted state to the
 * next. No byte is handed out before it has passed one of these checks. */
#ifndef QN_CHECKPOINT_HUB_REMOTE_H
#define QN_CHECKPOINT_HUB_REMOTE_H

#include "checkpoint/hub/repo.h"
#include "checkpoint/store.h"

typedef struct qn_remote qn_remote;

/* The least room in which a pass over the store downloads a byte no more than about twice. */
size_t qn_remote_least_bytes(const qn_store *store);
/* Takes charge of the store's absent shards, which may be read until it is closed, by this thread alone. Its temporary
 * file, in `folder`, grows to `room` or the least room, whichever is more. */
qn_status qn_remote_open(qn_remote **out, qn_store *store, const qn_repo *repo, const char *folder, size_t room,
                         qn_monitor *monitor, qn_error *err);
void qn_remote_close(qn_remote *remote);

#endif
