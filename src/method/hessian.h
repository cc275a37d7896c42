/* The Hessian of a Linear's output error: the sum of x x' over its inputs, and its damped factor. */
#ifndef QN_METHOD_HESSIAN_H
#define QN_METHOD_HESSIAN_H

#include "method/statistics.h"

/* What is factored is (1 - shrinkage) H + shrinkage T + damping mean(diag H) I. The target T has the diagonal of H.
 * Elsewhere it has what H would have if channels had nothing in common but their means, times `mean_share`.
 *
 * Attention dwells on a sample's first token, the sink, so an error in its key and value reaches every token and is not
 * averaged away. For an input of attention, the mean first token is added `sink_share` times for each token. */
typedef struct {
    float shrinkage, damping;
    size_t run;   /* this many adjacent columns stay together; it divides the width */
    bool ordered; /* runs, and the columns in each, are rounded by falling diag(H), and otherwise from left to right */
    float mean_share; /* below 1 */
    float sink_share;
} qn_factoring;

/* Start from {0}. */
typedef struct {
    size_t width, tokens, samples;
    QN_DEV float *products;
    QN_DEV float *first_tokens;       /* their sum, for an input of causal attention, or NULL */
    const float *divisors;            /* by which smoothing has divided the input since, or NULL */
    const qn_input_statistics *input; /* needed for a `mean_share` */

    /* Once factored */
    qn_factoring asked;
    qn_curvature curvature;
    float *diagonal; /* of H */
    float damping;   /* that it took, or infinity if none was enough */
} qn_hessian;

qn_status qn_hessian_begin(qn_hessian *hessian, qn_device *device, const qn_module *module, qn_error *err);
void qn_hessian_add(qn_hessian *hessian, qn_device *device, const QN_DEV float *x, qn_batch batch);
/* Adds the first row of each sample to `sum`. */
void qn_add_first_tokens(qn_device *device, QN_DEV float *sum, const QN_DEV float *x, qn_batch batch, size_t width);
/* Raises the damping until it succeeds. Does nothing if the last call asked for the same. */
qn_status qn_hessian_factor(qn_hessian *hessian, qn_device *device, qn_factoring how, qn_error *err);
void qn_hessian_unfactor(qn_hessian *hessian, qn_device *device); /* frees what factoring took */
void qn_hessian_free(qn_hessian *hessian, qn_device *device);

/* Those of a layer, by the slot of each input's leader. Experts take turns. Start from {0}, and set the device. */
typedef struct {
    qn_device *device;
    qn_hessian slots[QN_SLOTS];
    qn_tap next; /* sees everything too; `see` may be NULL */
} qn_hessians;

/* Adds to those that have been begun. */
qn_tap qn_hessians_tap(qn_hessians *hessians);
void qn_hessians_free(qn_hessians *hessians);

static inline qn_hessian *qn_hessian_of(qn_hessians *hessians, const qn_module *module) {
    return &hessians->slots[module->leader->slot];
}

#endif
