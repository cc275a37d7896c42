/* A few of an input's tokens, drawn evenly from however many come. Sums over channels cannot tell how large a token's
 * largest value is, on which a dynamic scale depends. Which are kept does not depend on how they come in batches. */
#ifndef QN_METHOD_RESERVOIR_H
#define QN_METHOD_RESERVOIR_H

#include "compute/device.h"

/* {0} keeps nothing. */
typedef struct {
    QN_DEV float *rows; /* [capacity, width] */
    size_t capacity, width, seen;
} qn_reservoir;

qn_status qn_reservoir_begin(qn_reservoir *reservoir, qn_device *device, size_t capacity, size_t width, qn_error *err);
void qn_reservoir_add(qn_reservoir *reservoir, qn_device *device, const QN_DEV float *x, size_t tokens);
/* A few tokens, such as a sample's first, can be a hundred times the size of the others, yet their errors matter only
 * relative to that size. This gives the kept tokens with such ones scaled down, and each channel's `mean_square`
 * without what only such ones can have put there. */
qn_status qn_reservoir_temper(QN_DEV float *rows, float *tempered, const qn_reservoir *reservoir, qn_device *device,
                              const float *mean_square, qn_error *err);
void qn_reservoir_free(qn_reservoir *reservoir, qn_device *device);

static inline size_t qn_reservoir_count(const qn_reservoir *reservoir) {
    return qn_min(reservoir->seen, reservoir->capacity);
}

#endif
