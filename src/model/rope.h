/* Rotary position embeddings: the frequencies that config.json asks for. */
#ifndef QN_MODEL_ROPE_H
#define QN_MODEL_ROPE_H

#include "model/family.h"

typedef struct {
    size_t pairs;
    float *frequencies; /* [pairs] */
    float amplitude;
    size_t longest; /* sample for which these frequencies hold */
} qn_rope;

qn_status qn_rope_read(qn_rope *rope, const qn_config *config, const qn_dims *dims, qn_error *err);
void qn_rope_free(qn_rope *rope);

/* Fills row[2 * pairs] with the cosines, then the sines. */
void qn_rope_angles(float *row, const qn_rope *rope, size_t position);

#endif
