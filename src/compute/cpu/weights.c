/* Rescaling, rounding and packing of weight matrices. Threads take bands of rows. */
#include "compute/cpu/cpu.h"

enum { BAND = QN_PACKED_ROW_STEP };

static void scale_columns(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t r = 0; r < rows; r++) cpu->kernels->multiply(w + r * cols, factors, cols);
}

static void scale_rows(qn_device *device, float *w, const float *factors, size_t rows, size_t cols) {
    const qn_cpu *cpu = qn_cpu_of(device);
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t r = 0; r < rows; r++) cpu->kernels->scale(w + r * cols, w + r * cols, factors[r], cols);
}

static qn_status add_rounding_errors(qn_device *device, double *errors, const float *w, size_t rows, size_t cols,
                                     const qn_int_format *format, const qn_candidates *candidates, qn_error *err) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, QN_MAX_LANES * format->unit)) return qn_cpu_status(cpu, err);
    /* Sums are kept by band, so that their order does not depend on the threads. Padding parts their cache lines. */
    size_t bands = qn_ceil_div(rows, BAND), stride = candidates->count + 8;
    double *by_band = qn_calloc(qn_mul(bands, stride), sizeof *by_band);
    if (!by_band) return qn_fail_memory(err);
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t row = 0; row < rows; row += BAND)
        cpu->kernels->add_rounding_errors(by_band + row / BAND * stride, w + row * cols, qn_min(BAND, rows - row), cols,
                                          format, candidates, qn_cpu_scratch(cpu, omp_get_thread_num()));
    for (size_t band = 0; band < bands; band++)
        for (size_t c = 0; c < candidates->count; c++) errors[c] += by_band[band * stride + c];
    free(by_band);
    return QUERN_OK;
}

/* A band of a packed matrix, and the calling thread's room to work on it. */
typedef struct {
    qn_packed packed;
    size_t units, words; /* of one row */
    qn_grids grids;
    float *tile;
    uint8_t *codes; /* of one row */
} band;

static bool reserve_bands(qn_cpu *cpu, const qn_packed *packed) {
    size_t unit = packed->format.unit;
    return qn_cpu_reserve(cpu, QN_MAX_LANES * unit + packed->cols / unit * BAND * 2 + packed->cols);
}

static band band_at(const qn_cpu *cpu, const qn_packed *whole, size_t row) {
    const qn_int_format *format = &whole->format;
    band b = {.packed = *whole, .units = whole->cols / format->unit, .words = qn_int_words(whole->cols, format->bits)};
    b.packed.rows = qn_min(BAND, whole->rows - row);
    b.packed.codes += row * b.words;
    b.packed.scales = (char *)whole->scales + row * b.units * qn_dtype_size(format->dtype);
    if (whole->zeros) b.packed.zeros += qn_int_words(row, format->bits) * b.units;
    b.tile = qn_cpu_scratch(cpu, omp_get_thread_num());
    b.grids.scales = b.tile + QN_MAX_LANES * format->unit;
    b.grids.zeros = b.grids.scales + BAND * b.units;
    b.codes = (uint8_t *)(b.grids.zeros + BAND * b.units);
    return b;
}

static qn_grids grids_of_row(const band *b, size_t row) {
    return (qn_grids){b->grids.scales + row * b->units, b->grids.zeros + row * b->units};
}

static void pack_zeros(const band *b, size_t unit) {
    const qn_packed *p = &b->packed;
    uint8_t codes[BAND];
    uint32_t words[QN_MAX_BITS];
    for (size_t r = 0; r < p->rows; r++)
        codes[r] = (uint8_t)(b->grids.zeros[r * b->units + unit] - qn_int_lowest(&p->format));
    qn_int_pack(words, codes, p->rows, p->format.bits);
    for (size_t i = 0; i < qn_int_words(p->rows, p->format.bits); i++) p->zeros[i * b->units + unit] = words[i];
}

static void unpack_zeros(const band *b, size_t unit) {
    const qn_packed *p = &b->packed;
    uint8_t codes[BAND] = {0};
    if (p->zeros) {
        uint32_t words[QN_MAX_BITS];
        for (size_t i = 0; i < qn_int_words(p->rows, p->format.bits); i++) words[i] = p->zeros[i * b->units + unit];
        qn_int_unpack(codes, words, p->rows, p->format.bits);
    }
    for (size_t r = 0; r < p->rows; r++)
        b->grids.zeros[r * b->units + unit] = p->zeros ? (float)codes[r] + qn_int_lowest(&p->format) : 0;
}

static void quantize_band(const qn_kernels *kernels, const band *b, const float *w, const qn_scale_search *search) {
    const qn_packed *p = &b->packed;
    qn_int_format coding = p->format;
    if (search->importance) {
        kernels->fit_searched(b->grids, w, p->rows, p->cols, &p->format, search, b->tile);
        coding.dtype = QN_F32; /* the nearest code, which rounding the quotient first would sometimes miss */
    } else {
        kernels->fit_minmax(b->grids, w, p->rows * b->units, &p->format);
    }
    for (size_t r = 0; r < p->rows; r++) {
        kernels->encode(b->codes, w + r * p->cols, grids_of_row(b, r), b->units, &coding);
        kernels->pack(p->codes + r * b->words, b->codes, p->cols, coding.bits);
    }
    kernels->narrow(p->scales, p->format.dtype, b->grids.scales, p->rows * b->units);
    for (size_t u = 0; p->zeros && u < b->units; u++) pack_zeros(b, u);
}

static qn_status quantize(qn_device *device, const qn_packed *out, const float *w, const qn_scale_search *search,
                          qn_error *err) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!reserve_bands(cpu, out)) return qn_cpu_status(cpu, err);
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t row = 0; row < out->rows; row += BAND) {
        band b = band_at(cpu, out, row);
        quantize_band(cpu->kernels, &b, w + row * out->cols, search);
    }
    return QUERN_OK;
}

static void dequantize_band(const qn_kernels *kernels, const band *b, float *w) {
    const qn_packed *p = &b->packed;
    kernels->widen(b->grids.scales, p->scales, p->format.dtype, p->rows * b->units);
    for (size_t u = 0; u < b->units; u++) unpack_zeros(b, u);
    for (size_t r = 0; r < p->rows; r++) {
        kernels->unpack(b->codes, p->codes + r * b->words, p->cols, p->format.bits);
        kernels->decode(w + r * p->cols, b->codes, grids_of_row(b, r), b->units, &p->format);
    }
}

static void dequantize(qn_device *device, float *w, const qn_packed *packed) {
    qn_cpu *cpu = qn_cpu_of(device);
    if (!reserve_bands(cpu, packed)) return;
#pragma omp parallel for num_threads(cpu->threads)
    for (size_t row = 0; row < packed->rows; row += BAND) {
        band b = band_at(cpu, packed, row);
        dequantize_band(cpu->kernels, &b, w + row * packed->cols);
    }
}

void qn_cpu_fill_weights(qn_device *device) {
    device->scale_columns = scale_columns;
    device->scale_rows = scale_rows;
    device->add_rounding_errors = add_rounding_errors;
    device->quantize = quantize;
    device->dequantize = dequantize;
}
