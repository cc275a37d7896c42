/* Vectors of QN_LANES floats, on the compiler's vector types. No other file of this folder names an instruction set. */
#ifndef QN_COMPUTE_CPU_VECTOR_LANES_H
#define QN_COMPUTE_CPU_VECTOR_LANES_H

#include <math.h>
#include <string.h>

#include "compute/cpu/kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define LANES ((size_t)QN_LANES)

typedef float vfloat __attribute__((vector_size(4 * QN_LANES)));
typedef int32_t vint __attribute__((vector_size(4 * QN_LANES))); /* also what a comparison gives */
typedef uint32_t vbits __attribute__((vector_size(4 * QN_LANES)));
typedef uint16_t vhalf __attribute__((vector_size(2 * QN_LANES)));
typedef uint8_t vbyte __attribute__((vector_size(QN_LANES)));

INLINE vfloat v_all(float x) { return x - (vfloat){0}; }
INLINE vbits v_choose_bits(vint mask, vbits yes, vbits no) { return ((vbits)mask & yes) | (~(vbits)mask & no); }
INLINE vfloat v_choose(vint mask, vfloat yes, vfloat no) { return (vfloat)v_choose_bits(mask, (vbits)yes, (vbits)no); }
INLINE vfloat v_abs(vfloat x) { return (vfloat)((vbits)x & 0x7FFFFFFF); }

/* Minimum and maximum pass on a NaN in `b`. */
#if QN_LANES == 16 && defined __AVX512F__
#include <immintrin.h>
INLINE vfloat v_min(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
#elif QN_LANES == 8 && defined __FMA__
#include <immintrin.h>
INLINE vfloat v_min(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
#elif QN_LANES == 4 && defined __SSE2__
#include <emmintrin.h>
INLINE vfloat v_min(vfloat a, vfloat b) { return _mm_min_ps(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return _mm_max_ps(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return a * b + c; }
#elif QN_LANES == 4 && defined __aarch64__
#include <arm_neon.h>
INLINE vfloat v_min(vfloat a, vfloat b) { return vminq_f32(a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
#else
INLINE vfloat v_min(vfloat a, vfloat b) { return v_choose(a < b, a, b); }
INLINE vfloat v_max(vfloat a, vfloat b) { return v_choose(a > b, a, b); }
INLINE vfloat v_fma(vfloat a, vfloat b, vfloat c) { return a * b + c; }
#endif

/* Runs the statements with `i` at each vector of `count` elements and `n` as its length. They are compiled twice, so
 * that `n` is a constant everywhere but in the tail. */
#define FOR_VECTORS(i, n, count, ...)                                                                                  \
    do {                                                                                                               \
        size_t(i) = 0;                                                                                                 \
        for (const size_t(n) = LANES; (i) + (n) <= (count); (i) += (n)) {                                              \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
        if ((i) < (count)) {                                                                                           \
            const size_t(n) = (count) % LANES;                                                                         \
            __VA_ARGS__;                                                                                               \
        }                                                                                                              \
    } while (0)

/* Lanes from `n` on are loaded as `rest` or zero, and not stored. */
INLINE vfloat v_load_or(const float *from, size_t n, float rest) {
    vfloat x = v_all(rest);
    memcpy(&x, from, n * sizeof *from);
    return x;
}
INLINE vfloat v_load(const float *from, size_t n) { return v_load_or(from, n, 0); }
INLINE void v_store(float *to, vfloat x, size_t n) { memcpy(to, &x, n * sizeof *to); }

/* Integers that take the places of floats. */
INLINE vbits v_load_bits(const float *from) { return (vbits)v_load(from, LANES); }
INLINE vbits v_spread_bits(const float *from) {
    uint32_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits + (vbits){0};
}

/* One byte a lane. */
INLINE vbits v_load_bytes(const uint8_t *from, size_t n) {
    vbyte bytes = {0};
    memcpy(&bytes, from, n);
    return __builtin_convertvector(__builtin_convertvector(bytes, vhalf), vbits);
}
INLINE void v_store_bytes(uint8_t *to, vbits x, size_t n) {
    vbyte bytes = __builtin_convertvector(__builtin_convertvector(x, vhalf), vbyte);
    memcpy(to, &bytes, n);
}

INLINE vint v_lane_numbers(void) {
    static const int32_t numbers[QN_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vint lanes;
    memcpy(&lanes, numbers, sizeof lanes);
    return lanes;
}

/* Lanes by their numbers, where those of `b` follow those of `a`. Clang finds the shuffle in a loop; GCC does not. */
INLINE vfloat v_pick(vfloat a, vfloat b, vint lanes) {
#ifdef __clang__
    vfloat picked = a;
    for (size_t i = 0; i < LANES; i++) picked[i] = lanes[i] < QN_LANES ? a[lanes[i]] : b[lanes[i] - QN_LANES];
    return picked;
#else
    return __builtin_shuffle(a, b, lanes);
#endif
}

/* Exchanges each lane with the one `distance` away, a power of two. */
INLINE vfloat v_swap(vfloat x, size_t distance) { return v_pick(x, x, v_lane_numbers() ^ (int32_t)distance); }

INLINE float v_sum(vfloat x) {
#pragma GCC unroll 4
    for (size_t distance = LANES / 2; distance; distance /= 2) x += v_swap(x, distance);
    return x[0];
}

INLINE float v_largest(vfloat x) {
#pragma GCC unroll 4
    for (size_t distance = LANES / 2; distance; distance /= 2) x = v_max(x, v_swap(x, distance));
    return x[0];
}

/* A float of this size has no fraction, so adding it rounds to the nearest integer, ties to even. */
#define ROUNDER 0x1.8p23f
INLINE vfloat v_rint(vfloat x) { return (x + ROUNDER) - ROUNDER; } /* for |x| < 2^22 */

/* x less the nearest integer up to `limit`, for x >= 0 and a whole limit. */
#if QN_LANES == 16 && defined __AVX512DQ__
INLINE vfloat v_beyond_integer(vfloat x, vfloat limit) { return v_max(_mm512_reduce_ps(x, 0), x - limit); }
#else
INLINE vfloat v_beyond_integer(vfloat x, vfloat limit) { return x - v_rint(v_min(x, limit)); }
#endif

/* Within 3 ulps. Zero below e^-60, which no sum here can notice and which keeps slow subnormals out of products. */
INLINE vfloat v_exp(vfloat x) {
    vint negligible = x < -60.0f;
    x = v_min(v_all(88), v_max(v_all(-60), x));
    vfloat shifted = v_fma(x, v_all(1.44269504f), v_all(ROUNDER)), twos = shifted - ROUNDER;
    vfloat r = v_fma(twos, v_all(-0x1.62e4p-1f), x); /* ln 2 in two parts, the first short enough to be exact */
    r = v_fma(twos, v_all(-0x1.7f7d1cp-20f), r);
    static const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
    vfloat sum = v_all(1.0f / 5040);
    for (size_t i = 0; i < QN_COUNT(taylor); i++) sum = v_fma(sum, r, v_all(taylor[i]));
    return v_choose(negligible, v_all(0), sum * (vfloat)(((vbits)shifted + 127) << 23));
}

#endif
