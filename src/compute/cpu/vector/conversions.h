/* Between float32 and the 16-bit floats. */
#ifndef QN_COMPUTE_CPU_VECTOR_CONVERSIONS_H
#define QN_COMPUTE_CPU_VECTOR_CONVERSIONS_H

#include "compute/cpu/vector/lanes.h"

/* The 16-bit patterns are in the low half of each lane. */
INLINE vbits v_to_bf16(vfloat x) {
    vbits bits = (vbits)x;
    return v_choose_bits(v_abs(x) <= INFINITY, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16, (vbits){0} + 0x7FC0);
}

INLINE vbits v_to_f16(vfloat x) {
    vfloat size = v_abs(x);
    vbits bits = (vbits)size;
    vbits normal = (bits - (112u << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    vbits subnormal = (vbits)(size + 0.5f) - (vbits)v_all(0.5f); /* floats near 0.5 have a subnormal's spacing */
    vbits special = v_choose_bits(size <= INFINITY, (vbits){0} + 0x7C00, (vbits){0} + 0x7E00);
    vbits finite = v_choose_bits(size < 0x1p-14f, subnormal, normal);
    return v_choose_bits(size < 65520.0f, finite, special) | ((vbits)x >> 16 & 0x8000);
}

INLINE vfloat v_from_f16(vbits half) {
    vbits size = half & 0x7FFF;
    vbits normal = (size << 13) + (112u << 23);
    vbits subnormal = (vbits)(__builtin_convertvector((vint)size, vfloat) * 0x1p-24f);
    vbits finite = v_choose_bits((vint)size < 0x400, subnormal, normal);
    return (vfloat)(v_choose_bits((vint)size < 0x7C00, finite, normal + (112u << 23)) | (half & 0x8000) << 16);
}

INLINE vbits v_to_half(vfloat x, qn_dtype dtype) { return dtype == QN_BF16 ? v_to_bf16(x) : v_to_f16(x); }
INLINE vfloat v_round_to(vfloat x, qn_dtype dtype) {
    /* The only NaN that arithmetic makes survives this shortcut. */
    if (dtype == QN_BF16) return (vfloat)(((vbits)x + 0x7FFF + ((vbits)x >> 16 & 1)) & 0xFFFF0000);
    return dtype == QN_F32 ? x : v_from_f16(v_to_f16(x));
}

/* The compiler widens a plain loop with fewer shuffles than it needs for one vector at a time. */
static void widen_bf16(float *restrict to, const uint16_t *restrict from, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)from[i] << 16;
        memcpy(to + i, &bits, sizeof bits);
    }
}

static void widen(float *to, const void *from, qn_dtype dtype, size_t count) {
    if (dtype == QN_F32) memcpy(to, from, count * sizeof *to);
    if (dtype == QN_BF16) widen_bf16(to, from, count);
    if (dtype != QN_F16) return;
    FOR_VECTORS(i, n, count, {
        vhalf half = {0};
        memcpy(&half, (const uint16_t *)from + i, 2 * n);
        v_store(to + i, v_from_f16(__builtin_convertvector(half, vbits)), n);
    });
}

static void narrow(void *to, qn_dtype dtype, const float *from, size_t count) {
    if (dtype == QN_F32) {
        memcpy(to, from, count * sizeof *from);
        return;
    }
    FOR_VECTORS(i, n, count, {
        vhalf half = __builtin_convertvector(v_to_half(v_load(from + i, n), dtype), vhalf);
        memcpy((uint16_t *)to + i, &half, 2 * n);
    });
}

/* Adding one to an exponent of all ones carries into the sign's place. A lane may hold two values. */
static bool all_finite(const void *values, qn_dtype dtype, size_t count) {
    uint32_t exponents = dtype == QN_F32 ? 0x7F800000 : dtype == QN_BF16 ? 0x7F807F80 : 0x7C007C00;
    uint32_t ones = exponents & ~(exponents << 1), signs = (exponents << 1) & ~exponents, any = 0;
    size_t bytes = count * qn_dtype_size(dtype), at = 0;
    vbits carries = {0}, bits;
    for (; at + sizeof bits <= bytes; at += sizeof bits) {
        memcpy(&bits, (const char *)values + at, sizeof bits);
        carries |= (bits & exponents) + ones;
    }
    vbits tail = {0};
    memcpy(&tail, (const char *)values + at, bytes - at);
    carries |= (tail & exponents) + ones;
    for (size_t i = 0; i < LANES; i++) any |= carries[i];
    return !(any & signs);
}

#endif
