/* The hash by which the hub names a file: SHA-256 for one in LFS, or else git's SHA-1. */
#ifndef QN_CHECKPOINT_HUB_DIGEST_H
#define QN_CHECKPOINT_HUB_DIGEST_H

#include <nettle/sha1.h>
#include <nettle/sha2.h>

#include "checkpoint/hub/repo.h"

/* Of the file's first bytes so far. A copy can go on by itself. */
typedef struct {
    bool is_lfs;
    union {
        struct sha256_ctx sha256;
        struct sha1_ctx sha1;
    };
} qn_digest;

qn_digest qn_digest_start(const qn_repo_file *file);
void qn_digest_add(qn_digest *digest, const void *bytes, size_t length);
bool qn_digest_equal(qn_digest a, qn_digest b);
bool qn_digest_is_listed(qn_digest digest, const qn_repo_file *file);
qn_status qn_fail_digest(const qn_repo *repo, const qn_repo_file *file, qn_error *err);

#endif
