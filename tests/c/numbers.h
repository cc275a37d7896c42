/* Seeded numbers for the tests of arithmetic. */
#ifndef QN_TESTS_NUMBERS_H
#define QN_TESTS_NUMBERS_H

#include <math.h>

#include "support.h"

static inline uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static inline float random_uniform(void) { return (float)(random_bits() >> 8) * 0x1p-24f; }

/* Bell-shaped, with a standard deviation of about `size`. */
static inline void fill_random(float *x, size_t n, float size) {
    for (size_t i = 0; i < n; i++) x[i] = 2 * size * (random_uniform() + random_uniform() + random_uniform() - 1.5f);
}

static inline float *random_array(size_t n) {
    float *x = qn_calloc(n, sizeof *x);
    assert_non_null(x);
    fill_random(x, n, 1);
    return x;
}

static inline void fill_positive(float *x, size_t n) {
    for (size_t i = 0; i < n; i++) x[i] = expf(4 * random_uniform() - 2);
}

static inline void assert_all_near(const float *got, const float *want, size_t n, double tolerance) {
    for (size_t i = 0; i < n; i++) assert_near(got[i], want[i], tolerance * (1 + fabsf(want[i])));
}

static inline double dot(const float *a, const float *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)a[i] * b[i];
    return sum;
}

#endif
