/* How much each token's errors in the residual stream count. All that reads the stream norms it first, so they matter
 * relative to the token's size. Unweighted, the few tokens whose states are a hundred times the others' would decide
 * a whole fit. */
#ifndef QN_METHOD_TOKEN_WEIGHTS_H
#define QN_METHOD_TOKEN_WEIGHTS_H

#include "compute/device.h"

/* Start from {0}. */
typedef struct {
    size_t width;
    QN_DEV float *ones, *sums;
    float *factors; /* on each token's errors, before they are squared */
} qn_token_weights;

qn_status qn_token_weights_begin(qn_token_weights *weights, qn_device *device, size_t most_tokens, size_t width,
                                 qn_error *err);
/* `scratch` is as large as `states`. */
qn_status qn_token_weights_find(const qn_token_weights *weights, qn_device *device, const QN_DEV float *states,
                                QN_DEV float *scratch, size_t tokens, qn_error *err);
void qn_token_weights_free(qn_token_weights *weights, qn_device *device);

#endif
