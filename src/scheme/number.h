/* Number formats: a table row for each, and the plain functions that define how values become codes. The arithmetic
 * is llm-compressor's, which rounds to the model's dtype after every operation. */
#ifndef QN_SCHEME_NUMBER_H
#define QN_SCHEME_NUMBER_H

#include "base/alloc.h"
#include "scheme/dtype.h"
#include "scheme/scheme.h"

typedef struct {
    qn_type type;
    int bits;
    float lowest, highest;
    /* Floats, which have subnormals and no infinity */
    int mantissa_bits;
    float smallest_normal;
    float mx_headroom; /* an MX scale is this times a power of two near the group's largest size... */
    float mx_round_up; /* ...which is the next one up from this significand on */
    bool keeps_minus_zero;
} qn_number;

#define QN_E4M3                                                                                                        \
    { QN_TYPE_FLOAT, 8, -448, 448, 3, 0x1p-6f, 0x1p-8f, 1.75f, false }

const qn_number *qn_number_of(qn_type type, int bits); /* of arguments in which qn_args_fault finds nothing */

#define QN_ALL_ROWS SIZE_MAX

/* How one matrix is coded. A unit is what shares a scale; the last ones may be cut short by the matrix's edges. */
typedef struct {
    qn_number number;
    bool symmetric;
    size_t unit_rows, unit; /* its height and width */
    qn_dtype dtype;         /* of real scales, and of each intermediate result */
    qn_scale_type scale_type;
    float global_scale; /* 1 unless the scales are FP8 */
} qn_coding;

/* `head_dim` matters only to the strategy attn_head. */
qn_coding qn_coding_of(const qn_quant_args *args, size_t cols, size_t head_dim, qn_dtype dtype);
/* A bundle's form of a coding of integers. */
static inline qn_coding qn_coding_bundled(qn_coding coding) {
    coding.number.lowest = -coding.number.highest;
    coding.dtype = QN_F32;
    return coding;
}
QN_PORTABLE size_t qn_coding_units(const qn_coding *coding, size_t cols) { return qn_ceil_div(cols, coding->unit); }
/* The index, in a list of [unit rows, units], of the first unit that holds this row. */
QN_PORTABLE size_t qn_coding_first_unit(const qn_coding *coding, size_t cols, size_t row) {
    return row / coding->unit_rows * qn_coding_units(coding, cols);
}
/* Under a global scale, values are divided in float32. */
QN_PORTABLE qn_dtype qn_coding_precision(const qn_coding *coding) {
    return coding->scale_type == QN_SCALE_E4M3 ? QN_F32 : coding->dtype;
}

/* NVFP4's global scale for a tensor whose largest size is `largest`. It is 1 if that overflows. */
float qn_global_scale(float largest, qn_dtype dtype);

/* A code q stands for (q - zero) * scale / global_scale. */
typedef struct {
    float scale, zero;
} qn_grid;

/* Lists of units. */
typedef struct {
    float *scales, *zeros;
} qn_grids;
typedef struct {
    float *low, *high; /* low <= 0 <= high */
} qn_ranges;

static inline qn_ranges qn_ranges_from(qn_ranges ranges, size_t unit) {
    return (qn_ranges){ranges.low + unit, ranges.high + unit};
}

/* The exponent of the last place of a float of this size. */
QN_PORTABLE int qn_last_place(const qn_number *number, float size) {
    return ilogbf(fmaxf(size, number->smallest_normal)) - number->mantissa_bits;
}

/* Within its range. Ties go to the even code. */
QN_PORTABLE float qn_number_nearest(const qn_number *number, float value) {
    value = fminf(fmaxf(value, number->lowest), number->highest);
    if (number->type == QN_TYPE_INT) return rintf(value);
    int place = qn_last_place(number, fabsf(value));
    return ldexpf(rintf(ldexpf(value, -place)), place);
}

/* The point nearest to `position` on a grid with this zero, both in steps. */
QN_PORTABLE float qn_nearest_steps(const qn_number *number, float position, float zero) {
    qn_number shifted = *number;
    shifted.lowest -= zero;
    shifted.highest -= zero;
    return qn_number_nearest(&shifted, position);
}

/* Integers count from the lowest. Floats are sign, exponent and mantissa. */
QN_PORTABLE uint8_t qn_number_code(const qn_number *number, float nearest) {
    if (number->type == QN_TYPE_INT) return (uint8_t)(nearest - number->lowest);
    int place = qn_last_place(number, fabsf(nearest)), sign = signbit(nearest) ? 1 << (number->bits - 1) : 0;
    return (uint8_t)(sign + ((place - qn_last_place(number, 0)) << number->mantissa_bits) +
                     (int)ldexpf(fabsf(nearest), -place));
}

QN_PORTABLE float qn_number_value(const qn_number *number, uint8_t code) {
    if (number->type == QN_TYPE_INT) return (float)code + number->lowest;
    int sign = 1 << (number->bits - 1), size = code & (sign - 1), exponent = size >> number->mantissa_bits;
    int above = exponent ? exponent - 1 : 0; /* subnormals are spaced like the lowest normals */
    float value = ldexpf((float)(size - (above << number->mantissa_bits)), qn_last_place(number, 0) + above);
    return code & sign ? -value : value;
}

/* An MX scale is stored as its exponent. */
QN_PORTABLE uint8_t qn_mx_scale_code(float scale) {
    return isfinite(scale) ? (uint8_t)(127 + ilogbf(scale)) : UINT8_MAX;
}

QN_PORTABLE float qn_mx_scale_value(uint8_t code) { return ldexpf(1, code - 127); }

QN_PORTABLE float qn_fit_mx(float size, const qn_coding *coding) {
    float normal = qn_dtype_smallest_normal(coding->dtype), round_up = coding->number.mx_round_up;
    float power = size < normal ? 0 : ldexpf(1, ilogbf(size));
    /* The rounding is done on the bits, where subnormals count as a binade just below the normals. */
    if (size < normal ? size >= (round_up - 1) * normal : size >= round_up * power) power = fmaxf(2 * power, normal);
    float scale = qn_dtype_round(fmaxf(power * coding->number.mx_headroom, qn_mx_scale_value(0)), coding->dtype);
    return scale == 0 ? 1 : scale;
}

QN_PORTABLE qn_grid qn_fit(float low, float high, const qn_coding *coding) {
    const qn_number *number = &coding->number;
    qn_dtype dtype = coding->dtype;
    float steps = number->highest - number->lowest, size = fmaxf(-low, high);
    qn_grid grid = {0, 0};
    if (coding->scale_type == QN_SCALE_E8M0) {
        grid.scale = qn_fit_mx(size, coding);
        return grid;
    }
    grid.scale =
        qn_dtype_round(coding->symmetric ? size / (steps / 2) : qn_dtype_round(high - low, dtype) / steps, dtype);
    if (!coding->symmetric) {
        float zero = qn_dtype_round(number->lowest - qn_dtype_round(low / grid.scale, dtype), dtype);
        grid.zero = isnan(zero) ? 0 : qn_number_nearest(number, zero) + 0.0f; /* adding zero turns -0 into +0 */
    }
    const qn_number e4m3 = QN_E4M3;
    if (coding->scale_type == QN_SCALE_E4M3) grid.scale = qn_number_nearest(&e4m3, coding->global_scale * grid.scale);
    if (grid.scale == 0) grid.scale = coding->scale_type == QN_SCALE_E4M3 ? 0.125f : qn_dtype_epsilon(dtype);
    return grid;
}

QN_PORTABLE uint8_t qn_encode(float value, qn_grid grid, const qn_coding *coding) {
    qn_dtype precision = qn_coding_precision(coding);
    float position = qn_dtype_round(value / (grid.scale / coding->global_scale), precision);
    if (!coding->number.keeps_minus_zero) position = qn_dtype_round(position + grid.zero, precision);
    return qn_number_code(&coding->number, qn_number_nearest(&coding->number, position));
}

/* In float32. */
QN_PORTABLE float qn_decode(uint8_t code, qn_grid grid, const qn_coding *coding) {
    return (qn_number_value(&coding->number, code) - grid.zero) * (grid.scale / coding->global_scale);
}

#endif
