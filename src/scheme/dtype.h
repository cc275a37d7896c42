/* Element types as safetensors names them, and the plain conversions that define the 16-bit floats. */
#ifndef QN_SCHEME_DTYPE_H
#define QN_SCHEME_DTYPE_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/portable.h"

typedef enum {
    QN_F32,
    QN_BF16,
    QN_F16,
    QN_F64,
    QN_F8_E4M3,
    QN_F8_E5M2,
    QN_F8_E8M0,
    QN_I64,
    QN_I32,
    QN_I16,
    QN_I8,
    QN_U64,
    QN_U32,
    QN_U16,
    QN_U8,
    QN_BOOL
} qn_dtype;

bool qn_dtype_parse(const char *name, qn_dtype *out);
const char *qn_dtype_name(qn_dtype dtype);
size_t qn_dtype_size(qn_dtype dtype);

/* Whether a model's weights may have this type. The functions below take only those. */
static inline bool qn_dtype_is_real(qn_dtype dtype) { return dtype == QN_F32 || dtype == QN_BF16 || dtype == QN_F16; }

QN_PORTABLE float qn_dtype_epsilon(qn_dtype dtype) {
    return dtype == QN_F32 ? 0x1p-23f : dtype == QN_BF16 ? 0x1p-7f : 0x1p-10f;
}
QN_PORTABLE float qn_dtype_smallest_normal(qn_dtype dtype) { return dtype == QN_F16 ? 0x1p-14f : 0x1p-126f; }

QN_PORTABLE float qn_from_f16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

QN_PORTABLE uint16_t qn_to_f16(float value) {
    float size = fabsf(value);
    int sign = signbit(value) ? 0x8000 : 0;
    if (!(size < 65520)) return (uint16_t)(sign | (isnan(value) ? 0x7E00 : 0x7C00));
    int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    /* A significand that rounds up to 2048 carries into the exponent. */
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent))));
}

QN_PORTABLE float qn_from_bf16(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

QN_PORTABLE uint16_t qn_to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

QN_PORTABLE float qn_dtype_get(const void *array, size_t index, qn_dtype dtype) {
    if (dtype == QN_F32) return ((const float *)array)[index];
    uint16_t bits = ((const uint16_t *)array)[index];
    return dtype == QN_BF16 ? qn_from_bf16(bits) : qn_from_f16(bits);
}

/* To nearest, ties to even. */
QN_PORTABLE void qn_dtype_put(void *array, size_t index, qn_dtype dtype, float value) {
    if (dtype == QN_F32)
        ((float *)array)[index] = value;
    else
        ((uint16_t *)array)[index] = dtype == QN_BF16 ? qn_to_bf16(value) : qn_to_f16(value);
}

QN_PORTABLE float qn_dtype_round(float value, qn_dtype dtype) {
    if (dtype == QN_F32) return value;
    return dtype == QN_BF16 ? qn_from_bf16(qn_to_bf16(value)) : qn_from_f16(qn_to_f16(value));
}

#endif
