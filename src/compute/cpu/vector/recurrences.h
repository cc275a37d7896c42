/* What carries from token to token in a convolution and in the delta rule. */
#ifndef QN_COMPUTE_CPU_VECTOR_RECURRENCES_H
#define QN_COMPUTE_CPU_VECTOR_RECURRENCES_H

#include "compute/cpu/vector/lanes.h"

static void convolve(float *y, const float *x, const float *taps, const float *bias, size_t rows, size_t count) {
    FOR_VECTORS(i, n, count, {
        vfloat sum = bias ? v_load(bias + i, n) : v_all(0);
        for (size_t r = 0; r < rows; r++) sum += v_load(taps + r * count + i, n) * v_load(x + r * count + i, n);
        v_store(y + i, sum, n);
    });
}

static void fade(float *x, float factor, size_t count) {
    FOR_VECTORS(i, n, count, {
        vfloat faded = v_load(x + i, n) * factor;
        v_store(x + i, v_choose(v_abs(faded) < QN_FADED, v_all(0), faded), n);
    });
}

/* Several sums at once hide the latency of each. */
INLINE void add_rows_to_vectors(float *y, qn_view x, const float *weights, size_t rows, size_t vectors, size_t n) {
    vfloat sums[4];
    for (size_t v = 0; v < vectors; v++) sums[v] = v_load(y + v * LANES, n);
    for (size_t r = 0; r < rows; r++)
        for (size_t v = 0; v < vectors; v++)
            sums[v] = v_fma(v_all(weights[r]), v_load(x.data + r * x.stride + v * LANES, n), sums[v]);
    for (size_t v = 0; v < vectors; v++) v_store(y + v * LANES, sums[v], n);
}

static void add_rows(float *y, qn_view x, const float *weights, size_t rows, size_t count) {
    for (; count >= 4 * LANES; count -= 4 * LANES, y += 4 * LANES, x.data += 4 * LANES)
        add_rows_to_vectors(y, x, weights, rows, 4, LANES);
    FOR_VECTORS(i, n, count, add_rows_to_vectors(y + i, qn_rows_of(x.data + i, x.stride), weights, rows, 1, n));
}

#endif
