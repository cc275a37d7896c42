/* The hash by which the hub names a file: SHA-256 for one in LFS, or else git's SHA-1. */
#ifndef QN_CHECKPOINT_HUB_FILE_HASH_H
#define QN_CHECKPOINT_HUB_FILE_HASH_H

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
} qn_file_hash;

qn_file_hash qn_file_hash_start(const qn_repo_file *file);
void qn_file_hash_add(qn_file_hash *digest, const void *bytes, size_t length);
bool qn_file_hash_equal(qn_file_hash a, qn_file_hash b);
bool qn_file_hash_is_listed(qn_file_hash digest, const qn_repo_file *file);
qn_status qn_fail_file_hash(const qn_repo *repo, const qn_repo_file *file, qn_error *err);

#endif
