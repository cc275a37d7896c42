/* From a row to its ranges, grids and codes, and back. */
#ifndef QN_COMPUTE_CPU_VECTOR_ROUNDING_H
#define QN_COMPUTE_CPU_VECTOR_ROUNDING_H

#include "compute/cpu/vector/numbers.h"

INLINE float largest_size(const float *x, size_t count) {
    vfloat even = {0}, odd = {0};
    size_t paired = count / (2 * LANES) * (2 * LANES);
    for (size_t i = 0; i < paired; i += 2 * LANES) {
        even = v_max(even, v_abs(v_load(x + i, LANES)));
        odd = v_max(odd, v_abs(v_load(x + i + LANES, LANES)));
    }
    FOR_VECTORS(i, n, count - paired, even = v_max(even, v_abs(v_load(x + paired + i, n))));
    return v_largest(v_max(even, odd));
}

static void add_magnitudes(float *sums, const float *row, size_t cols, size_t unit) {
    for (size_t first = 0; first < cols; first += unit, sums += unit, row += unit) {
        float inverse = 1 / (largest_size(row, unit) + 1e-6f);
        FOR_VECTORS(i, n, unit, v_store(sums + i, v_load(sums + i, n) + v_abs(v_load(row + i, n)) * inverse, n));
    }
}

/* NVFP4's units are too short to pay for a loop over a variable count, so they get code of their own. */
INLINE bool is_narrow(size_t unit, size_t cols) { return unit == QN_NVFP4_GROUP && cols % QN_NVFP4_GROUP == 0; }

static void find_sizes(float *sizes, const float *row, size_t cols, size_t unit) {
    if (is_narrow(unit, cols))
        for (size_t u = 0; u < cols / QN_NVFP4_GROUP; u++)
            sizes[u] = largest_size(row + u * QN_NVFP4_GROUP, QN_NVFP4_GROUP);
    else
        for (size_t u = 0; u * unit < cols; u++) sizes[u] = largest_size(row + u * unit, qn_min(unit, cols - u * unit));
}

static void find_ranges(qn_ranges out, const float *row, size_t cols, size_t unit, bool sizes_only) {
    if (sizes_only) {
        memset(out.low, 0, qn_ceil_div(cols, unit) * sizeof *out.low);
        find_sizes(out.high, row, cols, unit);
        return;
    }
    for (size_t u = 0, first = 0; first < cols; u++, first += unit) {
        size_t count = qn_min(unit, cols - first);
        vfloat low = {0}, high = {0};
        FOR_VECTORS(i, n, count, {
            vfloat value = v_load(row + first + i, n);
            low = v_min(low, value);
            high = v_max(high, value);
        });
        out.low[u] = -v_largest(-low);
        out.high[u] = v_largest(high);
    }
}

static void fit(qn_grids out, qn_ranges ranges, size_t units, const qn_coding *coding) {
    vfitting fitting = fitting_of(coding);
    FOR_VECTORS(u, n, units, {
        vgrid grid = v_fit(v_load(ranges.low + u, n), v_load(ranges.high + u, n), &fitting);
        v_store(out.scales + u, grid.scale, n);
        v_store(out.zeros + u, grid.zero, n);
    });
}

/* The last three are constants at each call, so that the loop has no branch on them. */
INLINE void encode_as(uint8_t *codes, const float *row, qn_grids grids, size_t cols, const qn_coding *coding,
                      qn_dtype precision, qn_type type, bool narrow_units) {
    qn_number number = coding->number;
    number.type = type;
    size_t unit = narrow_units ? QN_NVFP4_GROUP : coding->unit;
    float global_scale = coding->global_scale;
    bool shifted = type == QN_TYPE_INT && !coding->symmetric;
    for (size_t u = 0, first = 0; first < cols; u++, first += unit) {
        /* Adding -0 is the one way to change nothing. */
        vfloat step = v_all(grids.scales[u] / global_scale),
               zero = v_all(number.keeps_minus_zero ? -0.0f : grids.zeros[u]);
        size_t count = narrow_units ? unit : qn_min(unit, cols - first);
        FOR_VECTORS(i, n, count, {
            vfloat position = v_round_to(v_load(row + first + i, n) / step, precision) + zero;
            v_store_bytes(codes + first + i, v_code(shifted ? v_round_to(position, precision) : position, &number), n);
        });
    }
}

INLINE void encode_in(uint8_t *codes, const float *row, qn_grids grids, size_t cols, const qn_coding *coding,
                      qn_dtype precision) {
    if (coding->number.type == QN_TYPE_INT)
        encode_as(codes, row, grids, cols, coding, precision, QN_TYPE_INT, false);
    else if (precision == QN_F32 && is_narrow(coding->unit, cols))
        encode_as(codes, row, grids, cols, coding, precision, QN_TYPE_FLOAT, true);
    else
        encode_as(codes, row, grids, cols, coding, precision, QN_TYPE_FLOAT, false);
}

static void encode(uint8_t *codes, const float *row, qn_grids grids, size_t cols, const qn_coding *coding) {
    switch (qn_coding_precision(coding)) {
    case QN_BF16: encode_in(codes, row, grids, cols, coding, QN_BF16); break;
    case QN_F16: encode_in(codes, row, grids, cols, coding, QN_F16); break;
    default: encode_in(codes, row, grids, cols, coding, QN_F32);
    }
}

static void decode(float *row, const uint8_t *codes, qn_grids grids, size_t cols, const qn_coding *coding) {
    const qn_number number = coding->number;
    for (size_t u = 0, first = 0; first < cols; u++, first += coding->unit) {
        float step = grids.scales[u] / coding->global_scale, zero = grids.zeros[u];
        size_t count = qn_min(coding->unit, cols - first);
        FOR_VECTORS(i, n, count,
                    v_store(row + first + i, (v_value(v_load_bytes(codes + first + i, n), &number) - zero) * step, n));
    }
}

/* The compiler vectorizes the loops below for each instruction set. */

static void pack(uint32_t *restrict words, const uint8_t *restrict codes, size_t count, int bits) {
    size_t whole = bits == 4 || bits == 8 ? count / 8 * 8 : 0;
    uint8_t *bytes = (uint8_t *)words;
    if (bits == 8) memcpy(bytes, codes, whole);
    if (bits == 4)
        for (size_t i = 0; i < whole / 2; i++) bytes[i] = (uint8_t)(codes[2 * i] | codes[2 * i + 1] << 4);
    qn_stream_pack(words + qn_stream_words(whole, bits), codes + whole, count - whole, bits);
}

static void unpack(uint8_t *restrict codes, const uint32_t *restrict words, size_t count, int bits) {
    size_t whole = bits == 4 || bits == 8 ? count / 8 * 8 : 0;
    const uint8_t *bytes = (const uint8_t *)words;
    if (bits == 8) memcpy(codes, bytes, whole);
    for (size_t i = 0; bits == 4 && i < whole / 2; i++) {
        codes[2 * i] = bytes[i] & 15;
        codes[2 * i + 1] = bytes[i] >> 4;
    }
    qn_stream_unpack(codes + whole, words + qn_stream_words(whole, bits), count - whole, bits);
}

static void offset_codes(uint8_t *codes, int offset, size_t count) {
    for (size_t i = 0; i < count; i++) codes[i] = (uint8_t)(codes[i] + offset);
}

#endif
