#include "checkpoint/hub/file_hash.h"

#include <nettle/base16.h>
#include <nettle/version.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char digits[QN_SHA256_DIGITS];
} hex;

qn_file_hash qn_file_hash_start(const qn_repo_file *file) {
    qn_file_hash digest = {.is_lfs = strlen(file->hash) == QN_SHA256_DIGITS};
    if (digest.is_lfs) {
        sha256_init(&digest.sha256);
        return digest;
    }
    char header[32];
    int length = snprintf(header, sizeof header, "blob %zu", file->size);
    sha1_init(&digest.sha1);
    qn_file_hash_add(&digest, header, (size_t)length + 1); /* git hashes this first, with its NUL */
    return digest;
}

void qn_file_hash_add(qn_file_hash *digest, const void *bytes, size_t length) {
    if (digest->is_lfs)
        sha256_update(&digest->sha256, length, bytes);
    else
        sha1_update(&digest->sha1, length, bytes);
}

static hex finish(qn_file_hash d) {
    uint8_t bytes[SHA256_DIGEST_SIZE] = {0};
#if NETTLE_VERSION_MAJOR >= 4
    d.is_lfs ? sha256_digest(&d.sha256, bytes) : sha1_digest(&d.sha1, bytes);
#else
    d.is_lfs ? sha256_digest(&d.sha256, SHA256_DIGEST_SIZE, bytes) : sha1_digest(&d.sha1, SHA1_DIGEST_SIZE, bytes);
#endif
    hex out;
    base16_encode_update(out.digits, sizeof bytes, bytes);
    return out;
}

bool qn_file_hash_equal(qn_file_hash a, qn_file_hash b) {
    return !memcmp(finish(a).digits, finish(b).digits, QN_SHA256_DIGITS);
}

bool qn_file_hash_is_listed(qn_file_hash digest, const qn_repo_file *file) {
    return !memcmp(finish(digest).digits, file->hash, digest.is_lfs ? QN_SHA256_DIGITS : QN_SHA1_DIGITS);
}

qn_status qn_fail_file_hash(const qn_repo *repo, const qn_repo_file *file, qn_error *err) {
    return qn_fail(err, QUERN_ENETWORK,
                   "%s/%s: what arrived does not have the hash that the hub lists; run again, and check any proxy",
                   repo->name->id, file->path);
}
