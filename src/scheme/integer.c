#include "scheme/integer.h"

#include <math.h>
#include <string.h>

qn_int_format qn_int_format_of(const qn_quant_args *args, size_t columns, qn_dtype dtype) {
    return (qn_int_format){args->bits, args->symmetric, qn_unit_size(args, columns), dtype};
}

static float nearest_code(float position, const qn_int_format *format) {
    return rintf(fminf(fmaxf(position, qn_int_lowest(format)), qn_int_highest(format)));
}

qn_int_grid qn_int_fit(float low, float high, const qn_int_format *format) {
    qn_dtype dtype = format->dtype;
    float steps = qn_int_highest(format) - qn_int_lowest(format);
    qn_int_grid grid = {0};
    if (format->symmetric) {
        grid.scale = qn_dtype_round(fmaxf(-low, high) / (steps / 2), dtype);
    } else {
        grid.scale = qn_dtype_round(qn_dtype_round(high - low, dtype) / steps, dtype);
        float zero = qn_dtype_round(qn_int_lowest(format) - qn_dtype_round(low / grid.scale, dtype), dtype);
        grid.zero = isnan(zero) ? 0 : nearest_code(zero, format) + 0.0f; /* adding zero turns -0 into +0 */
    }
    if (grid.scale == 0) grid.scale = qn_dtype_epsilon(dtype);
    return grid;
}

uint8_t qn_int_encode(float value, qn_int_grid grid, const qn_int_format *format) {
    float position = qn_dtype_round(qn_dtype_round(value / grid.scale, format->dtype) + grid.zero, format->dtype);
    return (uint8_t)(nearest_code(position, format) - qn_int_lowest(format));
}

float qn_int_decode(uint8_t code, qn_int_grid grid, const qn_int_format *format) {
    return ((float)code + (qn_int_lowest(format) - grid.zero)) * grid.scale;
}

void qn_int_pack(uint32_t *words, const uint8_t *codes, size_t count, int bits) {
    uint64_t pending = 0;
    int held = 0;
    for (size_t i = 0; i < count; i++) {
        pending |= (uint64_t)codes[i] << held;
        if ((held += bits) < 32) continue;
        *words++ = (uint32_t)pending;
        pending >>= 32;
        held -= 32;
    }
    if (held) *words = (uint32_t)pending;
}

void qn_int_unpack(uint8_t *codes, const uint32_t *words, size_t count, int bits) {
    uint64_t pending = 0;
    int held = 0;
    for (size_t i = 0; i < count; i++) {
        if (held < bits) {
            pending |= (uint64_t)*words++ << held;
            held += 32;
        }
        codes[i] = (uint8_t)(pending & ((1u << bits) - 1));
        pending >>= bits;
        held -= bits;
    }
}

bool qn_packed_alloc(qn_packed *out, const qn_int_format *format, size_t rows, size_t cols) {
    size_t units = cols / format->unit;
    *out = (qn_packed){.format = *format, .rows = rows, .cols = cols};
    out->codes = qn_alloc_aligned(qn_mul(rows, qn_int_words(cols, format->bits)), sizeof *out->codes);
    out->scales = qn_alloc_aligned(qn_mul(rows, units), qn_dtype_size(format->dtype));
    if (!format->symmetric)
        out->zeros = qn_alloc_aligned(qn_mul(qn_int_words(rows, format->bits), units), sizeof *out->zeros);
    if (out->codes && out->scales && (format->symmetric || out->zeros)) return true;
    qn_packed_free(out);
    return false;
}

void qn_packed_free(qn_packed *packed) {
    free(packed->codes);
    free(packed->scales);
    free(packed->zeros);
    *packed = (qn_packed){0};
}
