/* Fixed point on AVX2. CPUs add faster than they multiply, so Winograd's identity trades half of the dot products of
 * pairs for additions:
 *
 *     x0 . w0 + x1 . w1 = (x0 + w1) . (x1 + w0) - x0 . x1 - w0 . w1
 *
 * The last two terms are found once for each line. Sums may wrap around on the way, since the result fits. The build
 * gives this file its instruction set. */
#define QN_LANES 8
#include "compute/cpu/vector/lanes.h"

enum { STRIP = 4, VECTORS = 2 };

INLINE vfloat v_sqrt(vfloat x) { return _mm256_sqrt_ps(x); }
INLINE __m256i v_integers(vfloat x) { return _mm256_cvtps_epi32(x); }
INLINE vbits v_neighbours(__m256i low, __m256i high) {
    return (vbits)_mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xD8);
}
INLINE vbits v_pairs(__m256i even, __m256i odd) {
    return (vbits)_mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xAA);
}

INLINE vbits add_halves(vbits a, vbits b) { return (vbits)_mm256_add_epi16((__m256i)a, (__m256i)b); }
INLINE vbits dot(vbits a, vbits b) { return (vbits)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
INLINE vbits excess_of(vbits first, vbits second) { return dot(first, second); }

INLINE void add_two_pairs(vbits sums[STRIP][VECTORS], const float *x, size_t across, size_t along, const float *w) {
#pragma GCC unroll 4
    for (size_t r = 0; r < STRIP; r++) {
        vbits first = v_spread_bits(x + r * across), second = v_spread_bits(x + r * across + along);
#pragma GCC unroll 2
        for (size_t v = 0; v < VECTORS; v++)
            sums[r][v] += dot(add_halves(first, v_load_bits(w + (VECTORS + v) * LANES)),
                              add_halves(second, v_load_bits(w + v * LANES)));
        __asm__("" : "+x"(sums[r][0]), "+x"(sums[r][1])); /* or the compiler regroups the additions, and spills */
    }
}

#include "compute/cpu/vector/fixed_products.h"

const qn_fixed_point qn_fixed_point_avx2 = {product, add_products};
