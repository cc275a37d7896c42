/* Plain text, which gives windows. A short one is encoded whole. A long one is cut into blocks as it streams by, and
 * only a seeded choice of these is encoded. */
#ifndef QN_DATA_PROSE_H
#define QN_DATA_PROSE_H

#include "data/coder.h"

typedef struct {
    qn_coder *coder;
    qn_pick whole; /* of a long text, only what no block has yet */
    qn_pool blocks;
    uint64_t seed;
    bool is_long;
} qn_prose;

qn_prose qn_prose_start(qn_coder *coder, const char *name, uint64_t seed);
qn_status qn_prose_append(qn_prose *prose, qn_span text, qn_error *err);
/* Whether it surely has so many windows. */
bool qn_prose_suffices(const qn_prose *prose, size_t windows);
/* After the last append. Gives how many windows of `length` tokens there are to be had. */
qn_status qn_prose_finish(qn_prose *prose, size_t length, size_t *available, qn_error *err);
/* Leaves `count` windows in prose->blocks. */
qn_status qn_prose_choose(qn_prose *prose, size_t length, size_t count, qn_error *err);
void qn_prose_free(qn_prose *prose);

#endif
