/* The formulas that all back ends share. */
#ifndef QN_COMPUTE_FORMULAS_H
#define QN_COMPUTE_FORMULAS_H

#include "compute/device.h"

/* GELU is x * sigmoid(SLOPE * (x + CUBIC * x^3)), where the slope is sqrt(8 / pi). */
#define QN_GELU_SLOPE 1.5957691216f
#define QN_GELU_CUBIC 0.044715f
#define QN_QUICK_GELU_SLOPE 1.702f

/* What has decayed below this counts as zero, so that no product of two such numbers is a slow subnormal. */
#define QN_FADED 0x1p-50f

enum { QN_FIXED_RUN = 32 }; /* columns that feedback rounds at a time, where their grids are given */

QN_PORTABLE float qn_activate(float x, qn_activation activation) {
    switch (activation) {
    case QN_SIGMOID: return 1 / (1 + expf(-x));
    case QN_SILU: return x / (1 + expf(-x));
    case QN_GELU_TANH: return x / (1 + expf(-QN_GELU_SLOPE * (x + QN_GELU_CUBIC * x * x * x)));
    case QN_GELU: return (float)(x * erfc(-x * M_SQRT1_2) / 2);
    case QN_QUICK_GELU: return x / (1 + expf(-QN_QUICK_GELU_SLOPE * x));
    default: return x;
    }
}

QN_PORTABLE double qn_softplus(double x) { return fmax(x, 0.0) + log1p(exp(-fabs(x))); }
QN_PORTABLE float qn_unless_faded(double factor) { return factor < QN_FADED ? 0 : (float)factor; }

typedef struct {
    size_t first, end;
} qn_key_span;

/* Positions within a sample. `ends` is the sample's part of the shape's. */
static inline qn_key_span qn_keys_seen(const qn_attention *shape, const size_t *ends, size_t length, size_t token) {
    qn_key_span seen = {shape->window && token >= shape->window ? token + 1 - shape->window : 0, length};
    if (!shape->bidirectional) seen.end = ends ? ends[token] : token + 1;
    return seen;
}

static inline qn_key_span qn_keys_of_either(qn_key_span a, qn_key_span b) {
    qn_key_span both_and_between = {qn_min(a.first, b.first), qn_max(a.end, b.end)};
    return both_and_between;
}

/* If they have none in common, it does not end after its first. */
static inline qn_key_span qn_keys_of_both(qn_key_span a, qn_key_span b) {
    qn_key_span common = {qn_max(a.first, b.first), qn_min(a.end, b.end)};
    return common;
}

/* Off the diagonal of a damped Hessian. The sums of products lie above theirs. */
QN_PORTABLE float qn_damped(const float *products, size_t width, const qn_damping *d, size_t i, size_t j) {
    return products[qn_min(i, j) * width + qn_max(i, j)] * d->scales[i] * d->scales[j] + d->common[i] * d->common[j] +
           d->sink[i] * d->sink[j];
}

#endif
