#include "base/digest.h"

#include <xxhash.h>

#include "base/alloc.h"

enum { CHUNK = 1 << 16 };

uint64_t qn_digest(const void *bytes, size_t length, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, length, seed);
}

qn_status qn_file_digest(uint64_t *out, const qn_file *file, size_t offset, size_t length, uint64_t seed,
                         qn_error *err) {
    qn_digester *digester = qn_digester_open(seed);
    qn_status rc = digester ? QUERN_OK : qn_fail_memory(err);
    for (size_t at = 0; !rc && at < length; at += CHUNK) {
        char chunk[CHUNK];
        size_t count = qn_min(CHUNK, length - at);
        if (!(rc = qn_file_read(file, offset + at, chunk, count, err))) qn_digester_add(digester, chunk, count);
    }
    *out = qn_digester_close(digester);
    return rc;
}

qn_digester *qn_digester_open(uint64_t seed) {
    qn_digester *digester = XXH3_createState();
    if (digester) XXH3_64bits_reset_withSeed(digester, seed);
    return digester;
}

void qn_digester_add(qn_digester *digester, const void *bytes, size_t length) {
    XXH3_64bits_update(digester, bytes, length);
}

uint64_t qn_digester_close(qn_digester *digester) {
    if (!digester) return 0;
    uint64_t digest = XXH3_64bits_digest(digester);
    XXH3_freeState(digester);
    return digest;
}
