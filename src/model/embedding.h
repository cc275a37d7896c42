/* From token ids to what the layers start from. Of a table, only the rows that are used are read. */
#ifndef QN_MODEL_EMBEDDING_H
#define QN_MODEL_EMBEDDING_H

#include "model/layer.h"

typedef struct {
    const int32_t *ids;
    size_t count;
} qn_tokens;

/* Fills to[tokens, hidden]. `ends` holds the layer model->ends, here and below. */
qn_status qn_embed_tokens(QN_DEV float *to, const qn_layer_weights *ends, qn_tokens tokens, qn_error *err);

/* Fills to[tokens, layer_input] for one layer, from its slice of a second table and its projection of the
 * first embedding. */
qn_status qn_embed_layer_input(QN_DEV float *to, qn_layer_weights *ends, size_t layer, qn_tokens tokens,
                               const QN_DEV float *embedded, qn_error *err);

#endif
