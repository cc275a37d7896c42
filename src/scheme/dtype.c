#include "scheme/dtype.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

static const struct {
    const char *name;
    size_t size;
    float epsilon, smallest_normal;
} DTYPES[] = {
    [QN_F32] = {"F32", 4, 0x1p-23f, 0x1p-126f},    [QN_BF16] = {"BF16", 2, 0x1p-7f, 0x1p-126f},
    [QN_F16] = {"F16", 2, 0x1p-10f, 0x1p-14f},     [QN_F64] = {.name = "F64", .size = 8},
    [QN_F8_E4M3] = {.name = "F8_E4M3", .size = 1}, [QN_F8_E5M2] = {.name = "F8_E5M2", .size = 1},
    [QN_F8_E8M0] = {.name = "F8_E8M0", .size = 1}, [QN_I64] = {.name = "I64", .size = 8},
    [QN_I32] = {.name = "I32", .size = 4},         [QN_I16] = {.name = "I16", .size = 2},
    [QN_I8] = {.name = "I8", .size = 1},           [QN_U64] = {.name = "U64", .size = 8},
    [QN_U32] = {.name = "U32", .size = 4},         [QN_U16] = {.name = "U16", .size = 2},
    [QN_U8] = {.name = "U8", .size = 1},           [QN_BOOL] = {.name = "BOOL", .size = 1},
};

bool qn_dtype_parse(const char *name, qn_dtype *out) {
    for (size_t i = 0; i < QN_COUNT(DTYPES); i++) {
        if (strcmp(name, DTYPES[i].name) != 0) continue;
        *out = (qn_dtype)i;
        return true;
    }
    return false;
}

const char *qn_dtype_name(qn_dtype dtype) { return DTYPES[dtype].name; }
size_t qn_dtype_size(qn_dtype dtype) { return DTYPES[dtype].size; }
float qn_dtype_epsilon(qn_dtype dtype) { return DTYPES[dtype].epsilon; }
float qn_dtype_smallest_normal(qn_dtype dtype) { return DTYPES[dtype].smallest_normal; }

static float from_f16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? ldexpf((float)(1024 + fraction), exponent - 25) : ldexpf((float)fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

static uint16_t to_f16(float value) {
    float size = fabsf(value);
    int sign = signbit(value) ? 0x8000 : 0;
    if (!(size < 65520)) return (uint16_t)(sign | (isnan(value) ? 0x7E00 : 0x7C00));
    int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    /* A significand that rounds up to 2048 carries into the exponent. */
    return (uint16_t)(sign | (((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent))));
}

static float from_bf16(uint16_t bits) {
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

static uint16_t to_bf16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FC0 : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

float qn_dtype_get(const void *array, size_t index, qn_dtype dtype) {
    if (dtype == QN_F32) return ((const float *)array)[index];
    uint16_t bits = ((const uint16_t *)array)[index];
    return dtype == QN_BF16 ? from_bf16(bits) : from_f16(bits);
}

void qn_dtype_put(void *array, size_t index, qn_dtype dtype, float value) {
    if (dtype == QN_F32)
        ((float *)array)[index] = value;
    else
        ((uint16_t *)array)[index] = dtype == QN_BF16 ? to_bf16(value) : to_f16(value);
}

float qn_dtype_round(float value, qn_dtype dtype) {
    if (dtype == QN_F32) return value;
    return dtype == QN_BF16 ? from_bf16(to_bf16(value)) : from_f16(to_f16(value));
}
