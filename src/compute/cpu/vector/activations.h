/* The elementwise work of a forward pass, and its statistics. */
#ifndef QN_COMPUTE_CPU_VECTOR_ACTIVATIONS_H
#define QN_COMPUTE_CPU_VECTOR_ACTIVATIONS_H

#include "compute/cpu/vector/lanes.h"

static void add(float *y, const float *x, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, v_load(y + i, n) + v_load(x + i, n), n));
}

static void subtract(float *y, const float *x, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, v_load(y + i, n) - v_load(x + i, n), n));
}

static void multiply(float *y, const float *x, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, v_load(y + i, n) * v_load(x + i, n), n));
}

static void scale(float *y, const float *x, float factor, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, v_load(x + i, n) * factor, n));
}

static void blend(float *y, float keep, const float *x, float gain, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, keep * v_load(y + i, n) + gain * v_load(x + i, n), n));
}

static void rms_norm(float *y, const float *x, qn_norm norm, size_t count) {
    vfloat sum = {0};
    FOR_VECTORS(i, n, count, {
        vfloat value = v_load(x + i, n);
        sum += value * value;
    });
    float inverse = 1 / sqrtf(v_sum(sum) / (float)count + norm.epsilon);
    FOR_VECTORS(i, n, count, {
        vfloat normed = v_load(x + i, n) * inverse;
        v_store(y + i, norm.gain ? normed * (norm.offset + v_load(norm.gain + i, n)) : normed, n);
    });
}

static void rotate(float *x, const float *angles, size_t pairs) {
    FOR_VECTORS(i, n, pairs, {
        vfloat a = v_load(x + i, n), b = v_load(x + pairs + i, n);
        vfloat cosine = v_load(angles + i, n), sine = v_load(angles + pairs + i, n);
        v_store(x + i, a * cosine - b * sine, n);
        v_store(x + pairs + i, b * cosine + a * sine, n);
    });
}

static float largest(const float *x, size_t count) {
    vfloat peak = v_all(-INFINITY);
    FOR_VECTORS(i, n, count, peak = v_max(peak, v_load_or(x + i, n, -INFINITY)));
    return v_largest(peak);
}

static float exp_sum(float *y, const float *x, float peak, size_t count) {
    vfloat sum = {0};
    FOR_VECTORS(i, n, count, {
        vfloat term = v_exp(v_load_or(x + i, n, -INFINITY) - peak);
        v_store(y + i, term, n);
        sum += term;
    });
    return v_sum(sum);
}

static float weighted_gap(const float *weights, const float *a, const float *b, size_t count) {
    vfloat sum = {0};
    FOR_VECTORS(i, n, count, sum += v_load(weights + i, n) * (v_load(a + i, n) - v_load(b + i, n)));
    return v_sum(sum);
}

static void add_moments(float *sums, const float *x, size_t count) {
    float *plain = sums + QN_SUM * count, *absolute = sums + QN_SUM_OF_SIZES * count,
          *squared = sums + QN_SUM_OF_SQUARES * count;
    float *lowest = sums + QN_LOWEST * count, *highest = sums + QN_HIGHEST * count;
    FOR_VECTORS(i, n, count, {
        vfloat value = v_load(x + i, n);
        v_store(plain + i, v_load(plain + i, n) + value, n);
        v_store(absolute + i, v_load(absolute + i, n) + v_abs(value), n);
        v_store(squared + i, v_load(squared + i, n) + value * value, n);
        v_store(lowest + i, v_min(v_load(lowest + i, n), value), n);
        v_store(highest + i, v_max(v_load(highest + i, n), value), n);
    });
}

#endif
