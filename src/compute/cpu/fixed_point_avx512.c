/* Fixed point on AVX-512 with VNNI, where one instruction adds the dot products of pairs to the sums. The build gives
 * this file its instruction set. */
#define QN_LANES 16
#include "compute/cpu/vector/lanes.h"

enum { STRIP = 8, VECTORS = 3 };

INLINE vfloat v_sqrt(vfloat x) { return _mm512_sqrt_ps(x); }
INLINE __m512i v_integers(vfloat x) { return _mm512_cvtps_epi32(x); }
INLINE vbits v_neighbours(__m512i low, __m512i high) {
    return (vbits)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packs_epi32(low, high));
}
INLINE vbits v_pairs(__m512i even, __m512i odd) {
    return (vbits)_mm512_mask_blend_epi16(0xAAAAAAAA, even, _mm512_slli_epi32(odd, 16));
}

/* Pairs are multiplied as they are, so nothing is to be taken off. */
INLINE vbits excess_of(vbits first, vbits second) {
    (void)first, (void)second;
    return (vbits){0};
}

INLINE void add_pair(vbits sums[STRIP][VECTORS], const float *x, size_t across, const float *w) {
#pragma GCC unroll 8
    for (size_t r = 0; r < STRIP; r++) {
        vbits pair = v_spread_bits(x + r * across);
#pragma GCC unroll 4
        for (size_t v = 0; v < VECTORS; v++) /* with the intrinsic, GCC 12 copies the sums about, and spills */
            __asm__("vpdpwssd %2, %1, %0" : "+v"(sums[r][v]) : "v"(pair), "v"(v_load_bits(w + v * LANES)));
    }
}

INLINE void add_two_pairs(vbits sums[STRIP][VECTORS], const float *x, size_t across, size_t along, const float *w) {
    add_pair(sums, x, across, w);
    add_pair(sums, x + along, across, w + VECTORS * LANES);
}

#include "compute/cpu/vector/fixed_products.h"

const qn_fixed_point qn_fixed_point_avx512 = {product, add_products};
