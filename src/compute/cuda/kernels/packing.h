/* Between float matrices and stored ones. A thread makes whole words, so none is written twice. */
#ifndef QN_COMPUTE_CUDA_KERNELS_PACKING_H
#define QN_COMPUTE_CUDA_KERNELS_PACKING_H

#include "compute/cuda/kernels/ranges.h"

/* The codes of a stream that reach into a word. */
DEVICE size_t first_code_in(size_t word, size_t bits) { return word * 32 / bits; }
DEVICE size_t end_code_in(size_t word, size_t bits, size_t count) {
    return qn_min(qn_ceil_div((word + 1) * 32, bits), count);
}

/* What the code at `index` puts in a word that it reaches into. */
DEVICE uint32_t share_of_word(uint32_t code, size_t index, size_t word, size_t bits) {
    return index * bits < word * 32 ? code >> (word * 32 - index * bits) : code << (index * bits - word * 32);
}

/* The stream's words lie `stride` apart. */
DEVICE uint8_t code_in_stream(const uint32_t *words, size_t stride, size_t index, size_t bits) {
    size_t shift = index * bits % 32;
    words += index * bits / 32 * stride;
    uint32_t code = words[0] >> shift | (shift + bits > 32 ? words[stride] << (32 - shift) : 0);
    return (uint8_t)(code & ((1u << bits) - 1));
}

DEVICE uint8_t code_of(const qn_gridded *m, size_t row, size_t col) {
    return qn_encode(m->x[row * m->cols + col], grid_at(m->grids, unit_at(&m->coding, m->cols, row, col)), &m->coding);
}

/* What is added to a code that is stored as a byte. */
DEVICE int byte_offset(const qn_packed *packed) {
    return packed->code_dtype == QN_I8 ? (int)packed->coding.number.lowest : 0;
}

QN_KERNEL(store_codes) {
    const qn_gridded m = job.matrix;
    size_t bits = (size_t)m.coding.number.bits, words = job.row_bytes / 4;
    if (!job.packed.streams) {
        uint8_t *codes = (uint8_t *)job.packed.arrays[QN_CODES];
        FOR_EACH (i, m.rows * m.cols)
            codes[i] = (uint8_t)(code_of(&m, i / m.cols, i % m.cols) + byte_offset(&job.packed));
        return;
    }
    FOR_EACH (i, m.rows * words) {
        size_t row = i / words, word = i % words, end = end_code_in(word, bits, m.cols);
        uint32_t all = 0;
        for (size_t j = first_code_in(word, bits); j < end; j++)
            all |= share_of_word(code_of(&m, row, j), j, word, bits);
        ((uint32_t *)job.packed.arrays[QN_CODES])[i] = all;
    }
}

QN_KERNEL(store_grids) {
    const qn_coding coding = job.packed.coding;
    const qn_number e4m3 = QN_E4M3;
    const qn_grids grids = job.matrix.grids;
    size_t rows = job.packed.rows, units = qn_coding_units(&coding, job.packed.cols), bits = (size_t)coding.number.bits;
    uint8_t *scales = (uint8_t *)job.packed.arrays[QN_SCALES];
    FOR_EACH (i, qn_ceil_div(rows, coding.unit_rows) * units) {
        if (coding.scale_type == QN_SCALE_REAL) qn_dtype_put(scales, i, coding.dtype, grids.scales[i]);
        if (coding.scale_type == QN_SCALE_E4M3) scales[i] = qn_number_code(&e4m3, grids.scales[i]);
        if (coding.scale_type == QN_SCALE_E8M0) scales[i] = qn_mx_scale_code(grids.scales[i]);
        if (!coding.symmetric && !job.packed.zero_streams)
            ((int8_t *)job.packed.arrays[QN_ZEROS])[i] = (int8_t)grids.zeros[i];
    }
    if (coding.symmetric || !job.packed.zero_streams) return;
    FOR_EACH (i, qn_ceil_div(rows * bits, 32) * units) {
        size_t word = i / units, end = end_code_in(word, bits, rows);
        uint32_t all = 0;
        for (size_t r = first_code_in(word, bits); r < end; r++)
            all |= share_of_word(qn_number_code(&coding.number, grids.zeros[r * units + i % units]), r, word, bits);
        ((uint32_t *)job.packed.arrays[QN_ZEROS])[i] = all;
    }
}

DEVICE qn_grid stored_grid(const qn_packed *packed, size_t row, size_t col) {
    const qn_coding *coding = &packed->coding;
    const qn_number e4m3 = QN_E4M3;
    const uint8_t *scales = (const uint8_t *)packed->arrays[QN_SCALES];
    size_t unit = unit_at(coding, packed->cols, row, col);
    qn_grid grid = {0, 0};
    if (coding->scale_type == QN_SCALE_REAL) grid.scale = qn_dtype_get(scales, unit, coding->dtype);
    if (coding->scale_type == QN_SCALE_E4M3) grid.scale = qn_number_value(&e4m3, scales[unit]);
    if (coding->scale_type == QN_SCALE_E8M0) grid.scale = qn_mx_scale_value(scales[unit]);
    if (coding->symmetric) return grid;
    if (packed->zero_streams) {
        const uint32_t *stream = (const uint32_t *)packed->arrays[QN_ZEROS] + col / coding->unit;
        uint8_t code = code_in_stream(stream, qn_coding_units(coding, packed->cols), row, (size_t)coding->number.bits);
        grid.zero = qn_number_value(&coding->number, code);
    } else {
        grid.zero = ((const int8_t *)packed->arrays[QN_ZEROS])[unit];
    }
    return grid;
}

QN_KERNEL(unpack) {
    const qn_packed p = job.packed;
    FOR_EACH (i, p.rows * p.cols) {
        size_t row = i / p.cols, col = i % p.cols;
        const void *codes = (const char *)p.arrays[QN_CODES] + row * job.row_bytes;
        uint8_t code = p.streams ? code_in_stream((const uint32_t *)codes, 1, col, (size_t)p.coding.number.bits)
                                 : (uint8_t)(((const uint8_t *)codes)[col] - byte_offset(&p));
        job.w[i] = qn_decode(code, stored_grid(&p, row, col), &p.coding);
    }
}

#endif
