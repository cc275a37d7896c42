/* The functions of scheme/number.c, on vectors. */
#ifndef QN_COMPUTE_CPU_VECTOR_NUMBERS_H
#define QN_COMPUTE_CPU_VECTOR_NUMBERS_H

#include "compute/cpu/vector/conversions.h"

#define EXPONENT_BITS 0x7F800000u
#define SIGN_BIT 0x80000000u

INLINE vfloat v_clamp(vfloat x, vfloat low, vfloat high) { return v_min(high, v_max(low, x)); }

/* The power of two from which a small float of this size is evenly spaced. */
INLINE vfloat v_binade(vfloat x, const qn_number *number) {
    return v_max((vfloat)((vbits)x & EXPONENT_BITS), v_all(number->smallest_normal));
}

/* A float32 that has that spacing, so that adding it rounds. */
INLINE vfloat v_rounder(vfloat binade, const qn_number *number) {
    return (vfloat)((vbits)binade + ((uint32_t)(23 - number->mantissa_bits) << 23));
}

/* For a small float, and a size within its range. The products are exact, so fusing them changes nothing. */
INLINE vfloat v_nearest_size(vfloat size, const qn_number *number) {
    vfloat binade = v_binade(size, number), to_rounder = v_all((float)(1 << (23 - number->mantissa_bits)));
    return v_fma(binade, -to_rounder, v_fma(binade, to_rounder, size));
}

INLINE vbits v_code(vfloat x, const qn_number *number) {
    if (number->type == QN_TYPE_INT)
        return (vbits)(v_clamp(x, v_all(number->lowest), v_all(number->highest)) + ROUNDER) -
               (vbits)v_all(ROUNDER + number->lowest);
    vfloat size = v_min(v_abs(x), v_all(number->highest)), binade = v_binade(size, number);
    vfloat rounder = v_rounder(binade, number);
    vbits above = ((vbits)binade - (vbits)v_all(number->smallest_normal)) >> (23 - number->mantissa_bits);
    return ((vbits)(size + rounder) - (vbits)rounder + above) | ((vbits)x & SIGN_BIT) >> (32 - number->bits);
}

INLINE vfloat v_value(vbits code, const qn_number *number) {
    if (number->type == QN_TYPE_INT) return __builtin_convertvector((vint)code, vfloat) + number->lowest;
    int mantissa = number->mantissa_bits;
    vbits size = code & ((1u << (number->bits - 1)) - 1);
    vbits normal = (size << (23 - mantissa)) + (vbits)v_all(number->smallest_normal / 2);
    vfloat subnormal = __builtin_convertvector((vint)size, vfloat) * (number->smallest_normal / (float)(1 << mantissa));
    return (vfloat)(v_choose_bits((vint)(size >> mantissa) == 0, (vbits)subnormal, normal) |
                    (code << (32 - number->bits) & SIGN_BIT));
}

typedef struct {
    vfloat scale, zero;
} vgrid;

/* A coding, with what v_fit would otherwise look up each time. */
typedef struct {
    qn_coding coding;
    qn_number e4m3;
    float for_zero; /* the scale that stands in for one of zero */
    float smallest_normal;
    float mx_least; /* the size that rounds up to that; making this subnormal is slow */
} vfitting;

INLINE vfitting fitting_of(const qn_coding *coding) {
    float normal = qn_dtype_smallest_normal(coding->dtype);
    bool mx = coding->scale_type == QN_SCALE_E8M0;
    return (vfitting){*coding, *qn_number_of(QN_TYPE_FLOAT, 8), mx ? 1 : qn_fit(0, 0, coding).scale, normal,
                      mx ? (coding->number.mx_round_up - 1) * normal : 0};
}

INLINE vfloat v_fit_mx(vfloat size, const vfitting *f) {
    float round_up = f->coding.number.mx_round_up, normal = f->smallest_normal;
    vfloat power = (vfloat)(((vbits)size + ((vbits)v_all(2) - (vbits)v_all(round_up))) & EXPONENT_BITS);
    power = v_choose(size < normal, v_choose(size >= f->mx_least, v_all(normal), v_all(0)), power);
    return v_round_to(v_max(power * f->coding.number.mx_headroom, v_all(0x1p-127f)), f->coding.dtype);
}

INLINE vgrid v_fit(vfloat low, vfloat high, const vfitting *f) {
    const qn_coding *coding = &f->coding;
    qn_dtype dtype = coding->dtype;
    float lowest = coding->number.lowest, highest = coding->number.highest;
    vgrid grid = {.zero = v_all(0)};
    if (coding->scale_type == QN_SCALE_E8M0) {
        grid.scale = v_fit_mx(v_abs(v_max(-low, high)), f);
    } else if (coding->symmetric) {
        grid.scale = v_round_to(v_max(-low, high) / ((highest - lowest) / 2), dtype);
    } else {
        grid.scale = v_round_to(v_round_to(high - low, dtype) / (highest - lowest), dtype);
        vfloat zero = v_round_to(lowest - v_round_to(low / grid.scale, dtype), dtype);
        grid.zero = v_choose(zero <= INFINITY, v_rint(v_clamp(zero, v_all(lowest), v_all(highest))), v_all(0));
    }
    if (coding->scale_type == QN_SCALE_E4M3)
        grid.scale = v_nearest_size(v_min(coding->global_scale * grid.scale, v_all(f->e4m3.highest)), &f->e4m3);
    grid.scale = v_choose(grid.scale == 0, v_all(f->for_zero), grid.scale);
    return grid;
}

#endif
