/* Between float matrices and stored ones. Threads take bands of rows. */
#include <string.h>

#include "compute/cpu/cpu.h"
#include "compute/cpu/feedback.h"

enum { BAND = QN_PACKED_ROW_STEP, TALLEST_FED_BAND = 6 * BAND };

/* Rows `first` to `end` of a matrix, and the calling thread's room to work on them. */
typedef struct {
    const qn_kernels *kernels;
    const qn_packed *packed;
    size_t first, end, units;
    size_t row_bytes[QN_ARRAYS];
    qn_grids grids; /* [BAND, units] */
    float *tile;
    uint8_t *codes; /* of one row */
} band;

static size_t band_floats(const qn_packed *packed) {
    return QN_MAX_LANES * packed->coding.unit + qn_coding_units(&packed->coding, packed->cols) * BAND * 2 +
           packed->cols;
}

static band band_at(const qn_cpu *cpu, const qn_packed *packed, size_t row) {
    band b = {cpu->kernels, packed, row, qn_min(row + BAND, packed->rows),
              .units = qn_coding_units(&packed->coding, packed->cols)};
    for (qn_array i = 0; i < QN_ARRAYS; i++) b.row_bytes[i] = qn_packed_extent(packed, i, 1).bytes;
    b.tile = qn_cpu_scratch(cpu, omp_get_thread_num());
    b.grids.scales = b.tile + QN_MAX_LANES * packed->coding.unit;
    b.grids.zeros = b.grids.scales + BAND * b.units;
    b.codes = (uint8_t *)(b.grids.zeros + BAND * b.units);
    return b;
}

static qn_grids grids_of(const band *b, size_t row) {
    size_t at = (row - b->first) * b->units;
    return (qn_grids){b->grids.scales + at, b->grids.zeros + at};
}

/* Where a row's codes, scales or byte-sized zero points are stored. */
static void *stored(const band *b, qn_array array, size_t row) {
    size_t index = array == QN_CODES ? row : row / b->packed->coding.unit_rows;
    return (char *)b->packed->arrays[array] + index * b->row_bytes[array];
}

/* FP8 scales are coded like a row of weights whose own scale is 1. */
static qn_coding fp8_scales(const band *b) {
    return (qn_coding){*qn_number_of(QN_TYPE_FLOAT, 8), true, 1, b->units, QN_F32, QN_SCALE_REAL, 1};
}
#define UNIT_GRID ((qn_grids){&(float){1}, &(float){0}})

static void store_grids(const band *b, size_t row) {
    const qn_coding *coding = &b->packed->coding, fp8 = fp8_scales(b);
    qn_grids grids = grids_of(b, row);
    uint8_t *scales = stored(b, QN_SCALES, row);
    if (coding->scale_type == QN_SCALE_REAL) b->kernels->narrow(scales, coding->dtype, grids.scales, b->units);
    if (coding->scale_type == QN_SCALE_E4M3) b->kernels->encode(scales, grids.scales, UNIT_GRID, b->units, &fp8);
    for (size_t u = 0; coding->scale_type == QN_SCALE_E8M0 && u < b->units; u++)
        scales[u] = qn_mx_scale_code(grids.scales[u]);
    if (coding->symmetric || b->packed->zero_streams) return;
    int8_t *zeros = stored(b, QN_ZEROS, row);
    for (size_t u = 0; u < b->units; u++) zeros[u] = (int8_t)grids.zeros[u];
}

static void load_grids(const band *b, size_t row) {
    const qn_coding *coding = &b->packed->coding, fp8 = fp8_scales(b);
    qn_grids grids = grids_of(b, row);
    const uint8_t *scales = stored(b, QN_SCALES, row);
    if (coding->scale_type == QN_SCALE_REAL) b->kernels->widen(grids.scales, scales, coding->dtype, b->units);
    if (coding->scale_type == QN_SCALE_E4M3) b->kernels->decode(grids.scales, scales, UNIT_GRID, b->units, &fp8);
    for (size_t u = 0; coding->scale_type == QN_SCALE_E8M0 && u < b->units; u++)
        grids.scales[u] = qn_mx_scale_value(scales[u]);
    if (!coding->symmetric && b->packed->zero_streams) return;
    const int8_t *zeros = coding->symmetric ? NULL : stored(b, QN_ZEROS, row);
    for (size_t u = 0; u < b->units; u++) grids.zeros[u] = zeros ? (float)zeros[u] : 0;
}

/* The band's first word in the stream of zero points that runs down a column of units. */
static uint32_t *zero_stream(const band *b, size_t unit) {
    return (uint32_t *)b->packed->arrays[QN_ZEROS] +
           qn_stream_words(b->first, b->packed->coding.number.bits) * b->units + unit;
}

static void store_zero_stream(const band *b, size_t unit) {
    const qn_number *number = &b->packed->coding.number;
    size_t rows = b->end - b->first;
    uint8_t codes[BAND];
    uint32_t words[QN_MAX_BITS], *stream = zero_stream(b, unit);
    for (size_t r = 0; r < rows; r++) codes[r] = (uint8_t)(b->grids.zeros[r * b->units + unit] - number->lowest);
    qn_stream_pack(words, codes, rows, number->bits);
    for (size_t i = 0; i < qn_stream_words(rows, number->bits); i++) stream[i * b->units] = words[i];
}

static void load_zero_stream(const band *b, size_t unit) {
    const qn_number *number = &b->packed->coding.number;
    size_t rows = b->end - b->first;
    uint8_t codes[BAND];
    uint32_t words[QN_MAX_BITS], *stream = zero_stream(b, unit);
    for (size_t i = 0; i < qn_stream_words(rows, number->bits); i++) words[i] = stream[i * b->units];
    qn_stream_unpack(codes, words, rows, number->bits);
    for (size_t r = 0; r < rows; r++) b->grids.zeros[r * b->units + unit] = (float)codes[r] + number->lowest;
}

static bool has_zero_streams(const qn_packed *packed) { return packed->zero_streams && !packed->coding.symmetric; }

static void fit_row(const band *b, size_t row, const float *values, qn_ranges given) {
    const qn_coding *coding = &b->packed->coding;
    qn_grids grids = grids_of(b, row);
    qn_ranges ranges = {grids.zeros, grids.scales};
    if (given.low)
        ranges = qn_ranges_from(given, qn_coding_first_unit(coding, b->packed->cols, row));
    else
        b->kernels->find_ranges(ranges, values, b->packed->cols, coding->unit, coding->symmetric);
    b->kernels->fit(grids, ranges, b->units, coding);
}

static void fit_band(const band *b, const float *w, const qn_scale_source *source) {
    const qn_packed *p = b->packed;
    if (source->search)
        b->kernels->fit_searched(b->grids, w + b->first * p->cols, b->end - b->first, p->cols, &p->coding,
                                 source->search, b->tile);
    for (size_t row = b->first; !source->search && row < b->end; row++)
        fit_row(b, row, w + row * p->cols, source->ranges);
}

/* `precision` is that of a weight's quotient by its scale. Below float32, the nearest code is sometimes missed. */
static void store_row(const band *b, size_t row, const float *values, qn_dtype precision) {
    const qn_packed *p = b->packed;
    qn_coding coding = p->coding;
    coding.dtype = precision;
    uint8_t *codes = p->streams ? b->codes : stored(b, QN_CODES, row);
    b->kernels->encode(codes, values, grids_of(b, row), p->cols, &coding);
    if (p->streams) b->kernels->pack(stored(b, QN_CODES, row), codes, p->cols, coding.number.bits);
    if (p->code_dtype == QN_I8) b->kernels->offset_codes(codes, (int)coding.number.lowest, p->cols);
    if (row % coding.unit_rows == 0) store_grids(b, row);
    for (size_t u = 0; row + 1 == b->end && has_zero_streams(p) && u < b->units; u++) store_zero_stream(b, u);
}

/* Without a search, each row is stored while it is still in the nearest cache. */
static void quantize_band(const band *b, const float *w, const qn_scale_source *source) {
    const qn_packed *p = b->packed;
    if (source->search) fit_band(b, w, source);
    for (size_t row = b->first; row < b->end; row++) {
        if (!source->search) fit_row(b, row, w + row * p->cols, source->ranges);
        store_row(b, row, w + row * p->cols, source->search ? QN_F32 : p->coding.dtype);
    }
}

/* Feedback takes several bands at once, since its products read the whole factor each time. */
static size_t fed_band_floats(const qn_packed *packed, size_t height) {
    return qn_mul(height, packed->cols + 2 * qn_coding_units(&packed->coding, packed->cols));
}

static band part_of_fed_band(const qn_cpu *cpu, const qn_packed *packed, qn_grids grids, size_t first, size_t row) {
    band b = band_at(cpu, packed, row);
    b.grids = (qn_grids){grids.scales + (row - first) * b.units, grids.zeros + (row - first) * b.units};
    return b;
}

static double quantize_fed_band(const qn_cpu *cpu, const qn_packed *p, const float *w, const qn_scale_source *source,
                                size_t first, size_t end) {
    size_t rows = end - first, units = qn_coding_units(&p->coding, p->cols);
    float *values = qn_cpu_scratch(cpu, omp_get_thread_num()) + band_floats(p);
    qn_grids grids = {values + rows * p->cols, values + rows * (p->cols + units)};
    for (size_t row = first; !source->feedback->stretches && row < end; row += BAND) {
        band b = part_of_fed_band(cpu, p, grids, first, row);
        fit_band(&b, w, source);
    }
    qn_feedback_band fed = {cpu->kernels, source->feedback, &p->coding, rows, grids, values + fed_band_floats(p, rows)};
    double cost = qn_feedback_round(&fed, values, w + first * p->cols);
    for (size_t row = first; row < end; row += BAND) {
        band b = part_of_fed_band(cpu, p, grids, first, row);
        for (size_t r = b.first; r < b.end; r++) store_row(&b, r, values + (r - first) * p->cols, QN_F32);
    }
    return cost;
}

static qn_status quantize_with_feedback(qn_cpu *cpu, const qn_packed *out, const float *w,
                                        const qn_scale_source *source, qn_error *err) {
    size_t threads = (size_t)cpu->device.threads,
           bands = qn_ceil_div(qn_ceil_div(out->rows, TALLEST_FED_BAND), threads) * threads;
    size_t height = qn_ceil_div(qn_ceil_div(out->rows, bands), BAND) * BAND;
    if (!qn_cpu_reserve(cpu, qn_add(band_floats(out) + fed_band_floats(out, height),
                                    qn_feedback_scratch(&out->coding, height, out->cols))))
        return qn_cpu_status(cpu, err);
    double *costs = qn_calloc(bands, sizeof *costs);
    if (!costs) return qn_fail_memory(err);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, out->rows * out->cols * QN_SEARCH_STEPS)) schedule(dynamic)
    for (size_t row = 0; row < out->rows; row += height)
        costs[row / height] = quantize_fed_band(cpu, out, w, source, row, qn_min(row + height, out->rows));
    for (size_t i = 0; i < bands; i++) *source->feedback->cost += costs[i];
    free(costs);
    return QUERN_OK;
}

/* The threads share a matrix out, so each has its part and a band, three times over. That covers solved rows too. */
size_t qn_cpu_packing_floats(const qn_cpu *cpu, qn_duties duties) {
    enum { NARROWEST_UNIT = 16 };
    size_t cols = qn_max(1, duties.widest_input),
           part = qn_ceil_div(duties.fed_weights / (size_t)cpu->device.threads, cols);
    size_t height = qn_min(qn_max(part + BAND, QN_CPU_SOLVED_ROWS / 3), TALLEST_FED_BAND);
    qn_packed rows = {.coding.unit = cols, .cols = cols}, groups = {.coding.unit = NARROWEST_UNIT, .cols = cols};
    size_t fed = qn_add(fed_band_floats(&groups, height), qn_feedback_scratch(&groups.coding, height, cols));
    return qn_add(band_floats(&rows), duties.fed_weights ? fed : 0);
}

static qn_status quantize(qn_device *device, const qn_packed *out, const float *w, const qn_scale_source *source,
                          qn_error *err) {
    QN_TALLY(device->tallies, source->search || source->feedback ? QN_TALLY_SEARCHES : QN_TALLY_PACKING,
             out->rows * out->cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (source->feedback) return quantize_with_feedback(cpu, out, w, source, err);
    if (!qn_cpu_reserve(cpu, band_floats(out))) return qn_cpu_status(cpu, err);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, out->rows * out->cols * (source->search ? QN_SEARCH_STEPS : 2)))
    for (size_t row = 0; row < out->rows; row += BAND) {
        band b = band_at(cpu, out, row);
        quantize_band(&b, w, source);
    }
    return QUERN_OK;
}

static void dequantize_band(const band *b, float *w) {
    const qn_packed *p = b->packed;
    for (size_t u = 0; has_zero_streams(p) && u < b->units; u++) load_zero_stream(b, u);
    for (size_t row = b->first; row < b->end; row++) {
        load_grids(b, row);
        if (p->streams)
            b->kernels->unpack(b->codes, stored(b, QN_CODES, row), p->cols, p->coding.number.bits);
        else
            memcpy(b->codes, stored(b, QN_CODES, row), p->cols);
        if (p->code_dtype == QN_I8) b->kernels->offset_codes(b->codes, -(int)p->coding.number.lowest, p->cols);
        b->kernels->decode(w + row * p->cols, b->codes, grids_of(b, row), p->cols, &p->coding);
    }
}

static void dequantize(qn_device *device, float *w, const qn_packed *packed) {
    QN_TALLY(device->tallies, QN_TALLY_PACKING, packed->rows * packed->cols * sizeof(float));
    qn_cpu *cpu = qn_cpu_of(device);
    if (!qn_cpu_reserve(cpu, band_floats(packed))) return;
    if (packed->rows == 1) { /* OpenMP makes a system call even for a team of one, which takes longer than a row */
        band b = band_at(cpu, packed, 0);
        dequantize_band(&b, w);
        return;
    }
#pragma omp parallel for num_threads(qn_cpu_team(cpu, packed->rows * packed->cols))
    for (size_t row = 0; row < packed->rows; row += BAND) {
        band b = band_at(cpu, packed, row);
        dequantize_band(&b, w);
    }
}

void qn_cpu_fill_packing(qn_device *device) {
    device->quantize = quantize;
    device->dequantize = dequantize;
}
