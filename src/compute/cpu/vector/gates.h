/* The activation functions, and the soft cap. */
#ifndef QN_COMPUTE_CPU_VECTOR_GATES_H
#define QN_COMPUTE_CPU_VECTOR_GATES_H

#include "compute/cpu/vector/numbers.h"

/* x * sigmoid(z). It is zero where v_exp(z) is, so that a huge x cannot outweigh the clamped exponential. */
INLINE vfloat v_times_sigmoid(vfloat x, vfloat z) { return v_choose(z < -60.0f, v_all(0), x) / (1 + v_exp(-z)); }

/* The normal distribution's mass below x. Its tail beyond a is exp(-a^2 / 2) times a polynomial in 1 / (1 + 0.3 a),
 * fitted by least squares to a relative error of 6e-8 for a up to 11, where v_exp ends. */
INLINE vfloat v_normal_mass(vfloat x) {
    static const float fit[] = {-0.16453172f,  0.219091597f, -0.0655510388f, 0.134943672f,
                                0.0979375577f, 0.121079368f, 0.119607338f};
    vfloat t = 1 / v_fma(v_abs(x), v_all(0.3f), v_all(1)), sum = v_all(0.037423248f);
    for (size_t i = 0; i < QN_COUNT(fit); i++) sum = v_fma(sum, t, v_all(fit[i]));
    vfloat tail = sum * t * v_exp(-0.5f * x * x);
    return v_choose(x < 0.0f, tail, 1 - tail);
}

INLINE vfloat v_activate(vfloat x, qn_activation activation) {
    switch (activation) {
    case QN_SIGMOID: return v_times_sigmoid(v_all(1), x);
    case QN_SILU: return v_times_sigmoid(x, x);
    case QN_GELU_TANH: /* (1 + tanh(u)) / 2 is sigmoid(2 u), which cancels nothing */
        return v_times_sigmoid(x, x * v_fma(x * x, v_all(QN_GELU_SLOPE * QN_GELU_CUBIC), v_all(QN_GELU_SLOPE)));
    case QN_GELU: return x * v_normal_mass(x);
    case QN_QUICK_GELU: return v_times_sigmoid(x, QN_QUICK_GELU_SLOPE * x);
    default: return x;
    }
}

INLINE void gate_with(float *y, qn_activation activation, const float *x, const float *values, size_t count) {
    FOR_VECTORS(i, n, count, {
        vfloat opening = v_activate(v_load(x + i, n), activation);
        v_store(y + i, values ? opening * v_load(values + i, n) : opening, n);
    });
}

static void gate(float *y, qn_activation activation, const float *x, const float *values, size_t count) {
    switch (activation) {
    case QN_SIGMOID: gate_with(y, QN_SIGMOID, x, values, count); break;
    case QN_SILU: gate_with(y, QN_SILU, x, values, count); break;
    case QN_GELU_TANH: gate_with(y, QN_GELU_TANH, x, values, count); break;
    case QN_GELU: gate_with(y, QN_GELU, x, values, count); break;
    case QN_QUICK_GELU: gate_with(y, QN_QUICK_GELU, x, values, count); break;
    default: gate_with(y, QN_IDENTITY, x, values, count);
    }
}

/* Near zero the exponential's form of tanh cancels, and Lambert's continued fraction takes its place. */
static void soft_cap(float *x, float cap, size_t count) {
    float inverse = 1 / cap;
    FOR_VECTORS(i, n, count, {
        vfloat value = v_load(x + i, n), size = v_abs(value * inverse), square = size * size, tail = v_exp(-2 * size);
        vfloat limit = (vfloat)((vbits)v_abs(v_all(cap)) | ((vbits)value & SIGN_BIT));
        vint small = size < 0.75f;
        vfloat above = v_choose(small, 945 + square * (105 + square), 1 - tail);
        vfloat below = v_choose(small, 945 + square * (420 + square * 15), 1 + tail);
        v_store(x + i, v_choose(small, value, limit) * (above / below), n);
    });
}

#endif
