/* The functions of single numbers that all back ends share. */
#ifndef QN_COMPUTE_FORMULAS_H
#define QN_COMPUTE_FORMULAS_H

#include "compute/device.h"

/* GELU is x * sigmoid(SLOPE * (x + CUBIC * x^3)), where the slope is sqrt(8 / pi). */
#define QN_GELU_SLOPE 1.5957691216f
#define QN_GELU_CUBIC 0.044715f
#define QN_QUICK_GELU_SLOPE 1.702f

/* What has decayed below this counts as zero, so that no product of two such numbers is a slow subnormal. */
#define QN_FADED 0x1p-50f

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

#endif
