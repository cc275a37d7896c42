/* A data set's list of files, kept in the cache. The samples depend on the whole list, though few of its files are
 * ever fetched, so a run without the hub needs it. A commit's list never changes. */
#ifndef QN_CHECKPOINT_HUB_LISTING_H
#define QN_CHECKPOINT_HUB_LISTING_H

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/repo.h"

/* Each of these is about repo->commit. */

/* Fills the empty list of `repo` from quern's record or huggingface_hub's. False if there is no sound one. */
bool qn_listing_read(qn_repo *repo, const qn_cache *cache);
/* Keeps nothing if the hub withheld a hash. */
qn_status qn_listing_write(const qn_repo *repo, const qn_cache *cache, qn_error *err);
/* Fills the empty list of `repo` with the files that the cache holds, without hashes. */
qn_status qn_listing_of_snapshot(qn_repo *repo, const qn_cache *cache, qn_error *err);

#endif
