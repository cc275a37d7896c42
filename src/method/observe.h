/* llm-compressor's observers: the range of each unit of a matrix. */
#ifndef QN_METHOD_OBSERVE_H
#define QN_METHOD_OBSERVE_H

#include "model/matrix.h"
#include "scheme/observer.h"

/* Start from {0}. */
typedef struct {
    qn_ranges ranges; /* [unit rows, units], in the coding's dtype */
    size_t count;
} qn_observation;

/* All zeros. */
bool qn_observation_alloc(qn_observation *observation, size_t count);
void qn_observation_free(qn_observation *observation);
float qn_observation_largest(const qn_observation *observation);

/* `mean_square` is that of each column's input, for an observer that weighs columns; or NULL. */
qn_status qn_observe(qn_observation *out, qn_matrix *matrix, const qn_coding *coding, const qn_observer *observer,
                     const float *mean_square, qn_error *err);

#endif
