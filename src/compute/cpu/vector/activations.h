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

static void clamp(float *y, const float *x, float low, float high, size_t count) {
    FOR_VECTORS(i, n, count, v_store(y + i, v_min(v_all(high), v_max(v_all(low), v_load(x + i, n))), n));
}

INLINE float mean_of(const float *x, size_t count) {
    vfloat sum = {0};
    FOR_VECTORS(i, n, count, sum += v_load(x + i, n));
    return v_sum(sum) / (float)count;
}

static void normalize(float *y, const float *x, qn_norm norm, size_t count) {
    float mean = norm.centered ? mean_of(x, count) : 0;
    vfloat sum = {0};
    FOR_VECTORS(i, n, count, {
        vfloat value = v_load_or(x + i, n, mean) - mean;
        sum += value * value;
    });
    float inverse = 1 / sqrtf(v_sum(sum) / (float)count + norm.epsilon);
    FOR_VECTORS(i, n, count, {
        vfloat normed = (v_load(x + i, n) - mean) * inverse;
        if (norm.gain) normed *= norm.offset + v_load(norm.gain + i, n);
        v_store(y + i, norm.bias ? normed + v_load(norm.bias + i, n) : normed, n);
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

INLINE void add_column_moments(float *sums, const float *x, size_t rows, size_t stride, size_t n) {
    vfloat moments[QN_MOMENTS];
    for (size_t m = 0; m < QN_MOMENTS; m++) moments[m] = v_load(sums + m * stride, n);
    for (size_t r = 0; r < rows; r++) {
        vfloat value = v_load(x + r * stride, n);
        moments[QN_SUM] += value;
        moments[QN_SUM_OF_SIZES] += v_abs(value);
        moments[QN_SUM_OF_SQUARES] += value * value;
        moments[QN_LOWEST] = v_min(moments[QN_LOWEST], value);
        moments[QN_HIGHEST] = v_max(moments[QN_HIGHEST], value);
    }
    for (size_t m = 0; m < QN_MOMENTS; m++) v_store(sums + m * stride, moments[m], n);
}

/* The sums stay in registers for as many rows as the CPU can prefetch at once. */
static void add_moments(float *sums, const float *x, size_t rows, size_t count) {
    enum { ROWS = 8 };
    for (size_t r = 0; r < rows; r += ROWS)
        FOR_VECTORS(i, n, count, add_column_moments(sums + i, x + r * count + i, qn_min(ROWS, rows - r), count, n));
}

#endif
