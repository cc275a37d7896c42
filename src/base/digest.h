/* Quick 64-bit digests (XXH3). They show damage and change, and are no defence against forgery. */
#ifndef QN_BASE_DIGEST_H
#define QN_BASE_DIGEST_H

#include "base/file.h"

uint64_t qn_digest(const void *bytes, size_t length, uint64_t seed);
/* Of bytes that lie in a file. */
qn_status qn_file_digest(uint64_t *out, const qn_file *file, size_t offset, size_t length, uint64_t seed,
                         qn_error *err);

/* The same digest, of bytes that come in pieces. */
typedef struct XXH3_state_s qn_digester;
qn_digester *qn_digester_open(uint64_t seed); /* NULL if memory runs out */
void qn_digester_add(qn_digester *digester, const void *bytes, size_t length);
uint64_t qn_digester_close(qn_digester *digester); /* takes NULL */

#endif
