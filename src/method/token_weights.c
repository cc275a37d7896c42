#include "method/token_weights.h"

#include <math.h>

#include "base/alloc.h"

/* Half of what the norm alone calls for: later layers add to a small state, and dilute its error. */
static const float POWER_OF_MEAN_SQUARE = -0.25f;
static const float LEAST_MEAN_SQUARE = 1e-6f;

qn_status qn_token_weights_begin(qn_token_weights *weights, qn_device *device, size_t most_tokens, size_t width,
                                 qn_error *err) {
    *weights = (qn_token_weights){width, device->alloc(device, width, sizeof(float)),
                                  device->alloc(device, most_tokens, sizeof(float)),
                                  qn_calloc(qn_max(most_tokens, width), sizeof(float))};
    if (!weights->ones || !weights->sums || !weights->factors) return qn_fail_memory(err);
    for (size_t j = 0; j < width; j++) weights->factors[j] = 1;
    device->upload(device, weights->ones, weights->factors, QN_F32, width);
    return QUERN_OK;
}

qn_status qn_token_weights_find(const qn_token_weights *weights, qn_device *device, const float *states, float *scratch,
                                size_t tokens, qn_error *err) {
    qn_view rows = qn_rows_of(states, weights->width);
    device->gate(device, scratch, QN_IDENTITY, rows, rows, tokens, weights->width);
    device->linear(device, weights->sums, scratch, weights->ones, NULL, tokens, 1, weights->width, false);
    qn_status rc = device->download(device, weights->factors, QN_F32, weights->sums, tokens, err);
    for (size_t t = 0; t < tokens; t++)
        weights->factors[t] =
            powf(weights->factors[t] / (float)weights->width + LEAST_MEAN_SQUARE, POWER_OF_MEAN_SQUARE);
    return rc;
}

void qn_token_weights_free(qn_token_weights *weights, qn_device *device) {
    device->release(device, weights->ones);
    device->release(device, weights->sums);
    free(weights->factors);
    *weights = (qn_token_weights){0};
}
