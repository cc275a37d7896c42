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

const qn_number *qn_number_of(qn_type type, int bits);         /* of arguments in which qn_args_fault finds nothing */
float qn_number_nearest(const qn_number *number, float value); /* within its range; ties go to the even code */
/* Integers count from the lowest. Floats are sign, exponent and mantissa. */
uint8_t qn_number_code(const qn_number *number, float nearest);
float qn_number_value(const qn_number *number, uint8_t code);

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
static inline size_t qn_coding_units(const qn_coding *coding, size_t cols) { return qn_ceil_div(cols, coding->unit); }
/* The index, in a list of [unit rows, units], of the first unit that holds this row. */
static inline size_t qn_coding_first_unit(const qn_coding *coding, size_t cols, size_t row) {
    return row / coding->unit_rows * qn_coding_units(coding, cols);
}
/* Under a global scale, values are divided in float32. */
static inline qn_dtype qn_coding_precision(const qn_coding *coding) {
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

qn_grid qn_fit(float low, float high, const qn_coding *coding);
uint8_t qn_encode(float value, qn_grid grid, const qn_coding *coding);
float qn_decode(uint8_t code, qn_grid grid, const qn_coding *coding); /* in float32 */

/* An MX scale is stored as its exponent. */
uint8_t qn_mx_scale_code(float scale);
float qn_mx_scale_value(uint8_t code);

#endif
