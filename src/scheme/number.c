#include "scheme/number.h"

#include <math.h>

#define INTEGER(width)                                                                                                 \
    { .type = QN_TYPE_INT, .bits = (width), .lowest = -(1 << (width)) / 2.0f, .highest = (1 << (width)) / 2.0f - 1 }

static const qn_number NUMBERS[QN_TYPES][QN_MAX_BITS + 1] = {
    [QN_TYPE_INT] = {[2] = INTEGER(2), INTEGER(3), INTEGER(4), INTEGER(5), INTEGER(6), INTEGER(7), INTEGER(8)},
    [QN_TYPE_FLOAT][4] = {QN_TYPE_FLOAT, 4, -6, 6, 1, 1, 0x1p-2f, 1.75f, false},           /* E2M1 */
    [QN_TYPE_FLOAT][6] = {QN_TYPE_FLOAT, 6, -7.5f, 7.5f, 3, 1, 0x1p-2f, 1.9375f, true},    /* E2M3 */
    [QN_TYPE_FLOAT][8] = {QN_TYPE_FLOAT, 8, -448, 448, 3, 0x1p-6f, 0x1p-8f, 1.75f, false}, /* E4M3 */
};

const qn_number *qn_number_of(qn_type type, int bits) { return &NUMBERS[type][bits]; }

/* The exponent of the last place of a float of this size. */
static int last_place(const qn_number *number, float size) {
    return ilogbf(fmaxf(size, number->smallest_normal)) - number->mantissa_bits;
}

float qn_number_nearest(const qn_number *number, float value) {
    value = fminf(fmaxf(value, number->lowest), number->highest);
    int place = number->type == QN_TYPE_INT ? 0 : last_place(number, fabsf(value));
    return ldexpf(rintf(ldexpf(value, -place)), place);
}

uint8_t qn_number_code(const qn_number *number, float nearest) {
    if (number->type == QN_TYPE_INT) return (uint8_t)(nearest - number->lowest);
    int place = last_place(number, fabsf(nearest)), sign = signbit(nearest) ? 1 << (number->bits - 1) : 0;
    return (uint8_t)(sign + ((place - last_place(number, 0)) << number->mantissa_bits) +
                     (int)ldexpf(fabsf(nearest), -place));
}

float qn_number_value(const qn_number *number, uint8_t code) {
    if (number->type == QN_TYPE_INT) return (float)code + number->lowest;
    int sign = 1 << (number->bits - 1), size = code & (sign - 1), exponent = size >> number->mantissa_bits;
    int above = exponent ? exponent - 1 : 0; /* subnormals are spaced like the lowest normals */
    float value = ldexpf((float)(size - (above << number->mantissa_bits)), last_place(number, 0) + above);
    return code & sign ? -value : value;
}

qn_coding qn_coding_of(const qn_quant_args *args, size_t cols, size_t head_dim, qn_dtype dtype) {
    qn_coding coding = {*qn_number_of(args->type, args->bits), args->symmetric, 1, cols, dtype, args->scale_type, 1};
    if (args->group_size) coding.unit = args->group_size;
    if (args->strategy == QN_STRATEGY_TENSOR || args->strategy == QN_STRATEGY_ATTN_HEAD) coding.unit_rows = QN_ALL_ROWS;
    if (args->strategy == QN_STRATEGY_ATTN_HEAD) coding.unit = head_dim;
    if (args->strategy == QN_STRATEGY_BLOCK) {
        coding.unit_rows = args->block_rows;
        coding.unit = args->block_cols;
    }
    return coding;
}

float qn_global_scale(float largest, qn_dtype dtype) {
    float reach = qn_number_of(QN_TYPE_FLOAT, 8)->highest * qn_number_of(QN_TYPE_FLOAT, 4)->highest;
    float inverse = qn_dtype_round(1 / fmaxf(largest, qn_dtype_smallest_normal(dtype)), dtype);
    float scale = qn_dtype_round(inverse * reach, dtype);
    return isfinite(scale) ? scale : 1;
}

static float fit_mx(float size, const qn_coding *coding) {
    float normal = qn_dtype_smallest_normal(coding->dtype), round_up = coding->number.mx_round_up;
    float power = size < normal ? 0 : ldexpf(1, ilogbf(size));
    /* The rounding is done on the bits, where subnormals count as a binade just below the normals. */
    if (size < normal ? size >= (round_up - 1) * normal : size >= round_up * power) power = fmaxf(2 * power, normal);
    float scale = qn_dtype_round(fmaxf(power * coding->number.mx_headroom, qn_mx_scale_value(0)), coding->dtype);
    return scale == 0 ? 1 : scale;
}

qn_grid qn_fit(float low, float high, const qn_coding *coding) {
    const qn_number *number = &coding->number;
    qn_dtype dtype = coding->dtype;
    float steps = number->highest - number->lowest, size = fmaxf(-low, high);
    if (coding->scale_type == QN_SCALE_E8M0) return (qn_grid){fit_mx(size, coding), 0};
    qn_grid grid = {
        qn_dtype_round(coding->symmetric ? size / (steps / 2) : qn_dtype_round(high - low, dtype) / steps, dtype), 0};
    if (!coding->symmetric) {
        float zero = qn_dtype_round(number->lowest - qn_dtype_round(low / grid.scale, dtype), dtype);
        grid.zero = isnan(zero) ? 0 : qn_number_nearest(number, zero) + 0.0f; /* adding zero turns -0 into +0 */
    }
    if (coding->scale_type == QN_SCALE_E4M3)
        grid.scale = qn_number_nearest(qn_number_of(QN_TYPE_FLOAT, 8), coding->global_scale * grid.scale);
    if (grid.scale == 0) grid.scale = coding->scale_type == QN_SCALE_E4M3 ? 0.125f : qn_dtype_epsilon(dtype);
    return grid;
}

uint8_t qn_encode(float value, qn_grid grid, const qn_coding *coding) {
    qn_dtype precision = qn_coding_precision(coding);
    float position = qn_dtype_round(value / (grid.scale / coding->global_scale), precision);
    if (!coding->number.keeps_minus_zero) position = qn_dtype_round(position + grid.zero, precision);
    return qn_number_code(&coding->number, qn_number_nearest(&coding->number, position));
}

float qn_decode(uint8_t code, qn_grid grid, const qn_coding *coding) {
    return (qn_number_value(&coding->number, code) - grid.zero) * (grid.scale / coding->global_scale);
}

uint8_t qn_mx_scale_code(float scale) { return isfinite(scale) ? (uint8_t)(127 + ilogbf(scale)) : UINT8_MAX; }

float qn_mx_scale_value(uint8_t code) { return ldexpf(1, code - 127); }
