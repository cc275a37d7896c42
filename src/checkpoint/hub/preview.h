/* Lists a model's tensors without downloading its weights: of each shard that the cache lacks, only the header is
 * asked for. It stays in memory, since no hash vouches for a part of a file. */
#ifndef QN_CHECKPOINT_HUB_PREVIEW_H
#define QN_CHECKPOINT_HUB_PREVIEW_H

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/repo.h"
#include "checkpoint/store.h"

/* Every shard of `index` must be in the repository's listing. */
qn_status qn_preview_store(qn_store **out, const qn_repo *repo, const qn_cache *cache, const qn_index *index,
                           qn_monitor *monitor, qn_error *err);

#endif
