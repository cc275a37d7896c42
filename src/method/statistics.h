/* What one pass over the data leaves behind: a few sums for each distinct Linear input of a layer. */
#ifndef QN_METHOD_STATISTICS_H
#define QN_METHOD_STATISTICS_H

#include "method/reservoir.h"
#include "model/blocks.h"

/* A layer may have hundreds of experts, so each keeps few. */
enum { QN_KEPT_TOKENS = 128, QN_KEPT_EXPERT_TOKENS = 16 };

/* Means and extremes over all tokens, for each channel of one input. */
typedef struct {
    size_t width, tokens;
    QN_DEV double *sums;
    float *mean;
    float *mean_size;   /* of |x| */
    float *mean_square; /* the diagonal of the Hessian */
    qn_ranges ranges;
    float *divisors; /* by which all of those have been divided */
    qn_reservoir kept;
} qn_input_statistics;

/* Start from {0}. */
typedef struct {
    qn_device *device;
    const qn_layer *layer;
    qn_input_statistics *inputs; /* at the place of each input's leader */
} qn_statistics;

qn_status qn_statistics_begin(qn_statistics *statistics, qn_device *device, const qn_layer *layer, qn_error *err);
/* Before the pass: has each input that can be smoothed keep some of its tokens, which takes so many bytes more. */
qn_status qn_statistics_keep_tokens(qn_statistics *statistics, qn_error *err);
size_t qn_statistics_kept_bytes(const qn_layer *layer);
qn_tap qn_statistics_tap(qn_statistics *statistics);
/* Turns the sums into means. Fails if the activations overflowed. */
qn_status qn_statistics_finish(qn_statistics *statistics, qn_error *err);
void qn_statistics_free(qn_statistics *statistics);
size_t qn_statistics_bytes(const qn_layer *layer);

static inline qn_input_statistics *qn_statistics_of(qn_statistics *statistics, const qn_module *module) {
    return &statistics->inputs[qn_module_place(module->leader)];
}

/* Makes them those of the input divided by `factors`, without a second pass. */
void qn_input_statistics_divide(qn_input_statistics *input, const float *factors);

#endif
