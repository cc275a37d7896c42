#include "scheme/number.h"

#include <math.h>

#define INTEGER(width)                                                                                                 \
    { .type = QN_TYPE_INT, .bits = (width), .lowest = -(1 << (width)) / 2.0f, .highest = (1 << (width)) / 2.0f - 1 }

static const qn_number NUMBERS[QN_TYPES][QN_MAX_BITS + 1] = {
    [QN_TYPE_INT] = {[2] = INTEGER(2), INTEGER(3), INTEGER(4), INTEGER(5), INTEGER(6), INTEGER(7), INTEGER(8)},
    [QN_TYPE_FLOAT][4] = {QN_TYPE_FLOAT, 4, -6, 6, 1, 1, 0x1p-2f, 1.75f, false},        /* E2M1 */
    [QN_TYPE_FLOAT][6] = {QN_TYPE_FLOAT, 6, -7.5f, 7.5f, 3, 1, 0x1p-2f, 1.9375f, true}, /* E2M3 */
    [QN_TYPE_FLOAT][8] = QN_E4M3,
};

const qn_number *qn_number_of(qn_type type, int bits) { return &NUMBERS[type][bits]; }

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
