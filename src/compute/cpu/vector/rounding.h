/* The integer format of scheme/integer.c, along the rows. */
#ifndef QN_COMPUTE_CPU_VECTOR_ROUNDING_H
#define QN_COMPUTE_CPU_VECTOR_ROUNDING_H

#include "compute/cpu/vector/conversions.h"

typedef struct {
    vfloat scale, zero;
} vgrid;

INLINE vfloat v_clamp(vfloat x, vfloat low, vfloat high) { return v_min(high, v_max(low, x)); }

/* `epsilon` is that of the format's dtype. */
INLINE vgrid v_fit(vfloat low, vfloat high, const qn_int_format *format, float epsilon) {
    qn_dtype dtype = format->dtype;
    float lowest = qn_int_lowest(format), highest = qn_int_highest(format);
    vgrid grid = {.zero = v_all(0)};
    if (format->symmetric) {
        grid.scale = v_round_to(v_max(-low, high) / ((highest - lowest) / 2), dtype);
    } else {
        grid.scale = v_round_to(v_round_to(high - low, dtype) / (highest - lowest), dtype);
        vfloat zero = v_round_to(lowest - v_round_to(low / grid.scale, dtype), dtype);
        grid.zero = v_choose(zero <= INFINITY, v_rint(v_clamp(zero, v_all(lowest), v_all(highest))), v_all(0));
    }
    grid.scale = v_choose(grid.scale == 0, v_all(epsilon), grid.scale);
    return grid;
}

INLINE float largest_size(const float *x, size_t count) {
    vfloat size = {0};
    FOR_VECTORS(i, n, count, size = v_max(size, v_abs(v_load(x + i, n))));
    return v_largest(size);
}

static void add_magnitudes(float *sums, const float *row, size_t cols, size_t unit) {
    for (size_t first = 0; first < cols; first += unit, sums += unit, row += unit) {
        float inverse = 1 / (largest_size(row, unit) + 1e-6f);
        FOR_VECTORS(i, n, unit, v_store(sums + i, v_load(sums + i, n) + v_abs(v_load(row + i, n)) * inverse, n));
    }
}

static void fit_minmax(qn_grids out, const float *w, size_t units, const qn_int_format *format) {
    size_t unit = format->unit;
    /* The grids hold each unit's bounds until they are fitted, a vector at a time. */
    for (size_t u = 0; u < units; u++, w += unit) {
        vfloat low = {0}, high = {0};
        FOR_VECTORS(i, n, unit, {
            vfloat value = v_load(w + i, n);
            low = v_min(low, value);
            high = v_max(high, value);
        });
        out.zeros[u] = -v_largest(-low);
        out.scales[u] = v_largest(high);
    }
    float epsilon = qn_dtype_epsilon(format->dtype);
    FOR_VECTORS(u, n, units, {
        vgrid grid = v_fit(v_load(out.zeros + u, n), v_load(out.scales + u, n), format, epsilon);
        v_store(out.scales + u, grid.scale, n);
        v_store(out.zeros + u, grid.zero, n);
    });
}

static void encode(uint8_t *codes, const float *w, qn_grids grids, size_t units, const qn_int_format *format) {
    size_t unit = format->unit;
    qn_dtype dtype = format->dtype;
    vfloat lowest = v_all(qn_int_lowest(format)), highest = v_all(qn_int_highest(format));
    for (size_t u = 0; u < units; u++, w += unit, codes += unit) {
        vgrid grid = {v_all(grids.scales[u]), v_all(grids.zeros[u])};
        FOR_VECTORS(i, n, unit, {
            vfloat position = v_round_to(v_round_to(v_load(w + i, n) / grid.scale, dtype) + grid.zero, dtype);
            vint code = __builtin_convertvector(v_rint(v_clamp(position, lowest, highest)) - lowest, vint);
            vbyte bytes = __builtin_convertvector(__builtin_convertvector(code, vhalf), vbyte);
            memcpy(codes + i, &bytes, n);
        });
    }
}

/* The compiler vectorizes the loops below for each instruction set. */

static void decode(float *restrict w, const uint8_t *restrict codes, qn_grids grids, size_t units,
                   const qn_int_format *format) {
    size_t unit = format->unit;
    for (size_t u = 0; u < units; u++, w += unit, codes += unit) {
        float offset = qn_int_lowest(format) - grids.zeros[u], step = grids.scales[u];
        for (size_t i = 0; i < unit; i++) w[i] = ((float)codes[i] + offset) * step;
    }
}

static void pack(uint32_t *restrict words, const uint8_t *restrict codes, size_t count, int bits) {
    size_t whole = bits == 4 || bits == 8 ? count / 8 * 8 : 0;
    uint8_t *bytes = (uint8_t *)words;
    if (bits == 8) memcpy(bytes, codes, whole);
    if (bits == 4)
        for (size_t i = 0; i < whole / 2; i++) bytes[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    qn_int_pack(words + qn_int_words(whole, bits), codes + whole, count - whole, bits);
}

static void unpack(uint8_t *restrict codes, const uint32_t *restrict words, size_t count, int bits) {
    size_t whole = bits == 4 || bits == 8 ? count / 8 * 8 : 0;
    const uint8_t *bytes = (const uint8_t *)words;
    if (bits == 8) memcpy(codes, bytes, whole);
    for (size_t i = 0; bits == 4 && i < whole / 2; i++) {
        codes[2 * i] = bytes[i] & 15;
        codes[2 * i + 1] = bytes[i] >> 4;
    }
    qn_int_unpack(codes + whole, words + qn_int_words(whole, bits), count - whole, bits);
}

#endif
