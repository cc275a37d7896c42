#include "scheme/packed.h"

void qn_stream_pack(uint32_t *words, const uint8_t *codes, size_t count, int bits) {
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

void qn_stream_unpack(uint8_t *codes, const uint32_t *words, size_t count, int bits) {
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

qn_packed qn_packed_of(const qn_scheme *scheme, size_t rows, size_t cols, qn_dtype dtype) {
    const qn_quant_args *args = &scheme->weights;
    qn_packed packed = {.coding = qn_coding_of(args, cols, 0, dtype), .rows = rows, .cols = cols};
    if (qn_scheme_is_bundled(scheme)) packed.coding = qn_coding_bundled(packed.coding);
    bool in_words = scheme->storage == QN_STORAGE_PACKED, is_float = args->type == QN_TYPE_FLOAT;
    packed.streams = in_words || (is_float && args->bits < 8);
    packed.zero_streams = in_words && (args->strategy == QN_STRATEGY_GROUP || args->strategy == QN_STRATEGY_CHANNEL);
    packed.code_dtype = in_words ? QN_I32 : packed.streams ? QN_U8 : is_float ? QN_F8_E4M3 : QN_I8;
    return packed;
}

size_t qn_packed_row_step(const qn_coding *coding) {
    return coding->unit_rows == 1 || coding->unit_rows == QN_ALL_ROWS ? QN_PACKED_ROW_STEP : coding->unit_rows;
}

qn_extent qn_packed_extent(const qn_packed *packed, qn_array array, size_t rows) {
    const qn_coding *coding = &packed->coding;
    const qn_dtype scale_dtypes[] = {
        [QN_SCALE_REAL] = coding->dtype, [QN_SCALE_E4M3] = QN_F8_E4M3, [QN_SCALE_E8M0] = QN_U8};
    qn_extent e = {scale_dtypes[coding->scale_type], qn_ceil_div(rows, coding->unit_rows),
                   qn_coding_units(coding, packed->cols), 0};
    if (array == QN_CODES) {
        size_t row_bytes = packed->streams ? 4 * qn_stream_words(packed->cols, coding->number.bits) : packed->cols;
        e = (qn_extent){packed->code_dtype, rows, row_bytes / qn_dtype_size(packed->code_dtype), 0};
    } else if (array == QN_ZEROS) {
        e.dtype = packed->zero_streams ? QN_I32 : QN_I8;
        if (packed->zero_streams) e.rows = qn_stream_words(rows, coding->number.bits);
    }
    e.bytes = qn_mul(qn_mul(e.rows, e.cols), qn_dtype_size(e.dtype));
    return e;
}

qn_packed qn_packed_row(const qn_packed *packed, size_t row, uint32_t *zeros) {
    qn_packed one = *packed;
    one.rows = 1;
    bool in_streams = packed->zero_streams && !packed->coding.symmetric;
    for (qn_array i = 0; i < (in_streams ? QN_ZEROS : qn_packed_arrays(packed)); i++) {
        size_t index = i == QN_CODES ? row : row / packed->coding.unit_rows;
        one.arrays[i] = (char *)packed->arrays[i] + index * qn_packed_extent(packed, i, 1).bytes;
    }
    if (!in_streams) return one;
    size_t units = qn_coding_units(&packed->coding, packed->cols), bits = (size_t)packed->coding.number.bits;
    size_t shift = row * bits % 32;
    const uint32_t *words = (const uint32_t *)packed->arrays[QN_ZEROS] + row * bits / 32 * units;
    for (size_t u = 0; u < units; u++)
        zeros[u] = words[u] >> shift | (shift + bits > 32 ? words[units + u] << (32 - shift) : 0);
    one.arrays[QN_ZEROS] = zeros;
    return one;
}

bool qn_packed_alloc(qn_packed *packed) {
    for (qn_array i = 0; i < qn_packed_arrays(packed); i++)
        if (!(packed->arrays[i] = qn_alloc_aligned(qn_packed_extent(packed, i, packed->rows).bytes, 1))) return false;
    return true;
}

void qn_packed_free(qn_packed *packed) {
    for (qn_array i = 0; i < QN_ARRAYS; i++) {
        free(packed->arrays[i]);
        packed->arrays[i] = NULL;
    }
}
