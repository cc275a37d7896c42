/* Every kernel as the simplest loop that says what it means. Tests compare the vector kernels with these. */
#include <math.h>

#include "compute/cpu/kernels.h"

static void widen(float *to, const void *from, qn_dtype dtype, size_t n) {
    for (size_t i = 0; i < n; i++) to[i] = qn_dtype_get(from, i, dtype);
}

static void narrow(void *to, qn_dtype dtype, const float *from, size_t n) {
    for (size_t i = 0; i < n; i++) qn_dtype_put(to, i, dtype, from[i]);
}

static bool all_finite(const void *values, qn_dtype dtype, size_t n) {
    for (size_t i = 0; i < n; i++)
        if (!isfinite(qn_dtype_get(values, i, dtype))) return false;
    return true;
}

static void add(float *y, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] += x[i];
}

static void multiply(float *y, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] *= x[i];
}

static void scale(float *y, const float *x, float factor, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] * factor;
}

static void rms_norm(float *y, const float *x, const float *gain, float epsilon, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)x[i] * x[i];
    float inverse = 1 / sqrtf((float)(sum / (double)n) + epsilon);
    for (size_t i = 0; i < n; i++) y[i] = x[i] * inverse * gain[i];
}

static void rotate(float *x, const float *angles, size_t pairs) {
    for (size_t i = 0; i < pairs; i++) {
        float a = x[i], b = x[pairs + i], cosine = angles[i], sine = angles[pairs + i];
        x[i] = a * cosine - b * sine;
        x[pairs + i] = b * cosine + a * sine;
    }
}

static void silu_gate(float *gate, const float *up, size_t n) {
    for (size_t i = 0; i < n; i++) gate[i] = gate[i] / (1 + expf(-gate[i])) * up[i];
}

static float largest(const float *x, size_t n) {
    float peak = -INFINITY;
    for (size_t i = 0; i < n; i++) peak = fmaxf(peak, x[i]);
    return peak;
}

static float exp_sum(float *y, const float *x, float peak, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += y[i] = expf(x[i] - peak);
    return (float)sum;
}

static float weighted_gap(const float *weights, const float *a, const float *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)weights[i] * (a[i] - b[i]);
    return (float)sum;
}

static void add_moments(float *sums, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) {
        sums[QN_SUM * n + i] += x[i];
        sums[QN_SUM_OF_SIZES * n + i] += fabsf(x[i]);
        sums[QN_SUM_OF_SQUARES * n + i] += x[i] * x[i];
    }
}

typedef struct {
    float low, high;
} range;

static range range_of(const float *x, size_t n) {
    range r = {0, 0};
    for (size_t i = 0; i < n; i++) r = (range){fminf(r.low, x[i]), fmaxf(r.high, x[i])};
    return r;
}

static void add_magnitudes(float *sums, const float *row, size_t cols, size_t unit) {
    for (size_t first = 0; first < cols; first += unit) {
        range r = range_of(row + first, unit);
        float inverse = 1 / (fmaxf(-r.low, r.high) + 1e-6f);
        for (size_t j = first; j < first + unit; j++) sums[j] += fabsf(row[j]) * inverse;
    }
}

typedef struct {
    float squared, shift;
} unit_error;

/* `mean` may be NULL. */
static unit_error error_of(const float *w, const float *importance, const float *mean, qn_int_grid grid,
                           const qn_int_format *format) {
    float inverse = 1 / grid.scale, squared = 0, shift = 0;
    for (size_t j = 0; j < format->unit; j++) {
        float position = w[j] * inverse;
        float within = fminf(fmaxf(position, qn_int_lowest(format) - grid.zero), qn_int_highest(format) - grid.zero);
        float miss = rintf(within) - position;
        squared += miss * miss * importance[j];
        if (mean) shift += miss * mean[j];
    }
    return (unit_error){squared * (grid.scale * grid.scale), shift * grid.scale};
}

static void add_rounding_errors(double *errors, const float *w, size_t rows, size_t cols, const qn_int_format *format,
                                const qn_candidates *candidates, float *scratch) {
    for (size_t c = 0; c < candidates->count; c++) {
        for (size_t first = 0; first < rows * cols; first += format->unit) {
            size_t column = c * cols + first % cols;
            for (size_t j = 0; j < format->unit; j++) scratch[j] = w[first + j] * candidates->factors[column + j];
            range r = range_of(scratch, format->unit);
            errors[c] +=
                error_of(scratch, candidates->importance + column, NULL, qn_int_fit(r.low, r.high, format), format)
                    .squared;
        }
    }
}

static void fit_searched(qn_grids out, const float *w, size_t rows, size_t cols, const qn_int_format *format,
                         const qn_scale_search *search, float *scratch) {
    (void)scratch;
    float shift = 0;
    for (size_t u = 0; u < rows * cols / format->unit; u++) {
        size_t first = u * format->unit, column = first % cols;
        range r = range_of(w + first, format->unit);
        float least = 0, before = column ? shift : 0;
        for (size_t step = 0; step < QN_SEARCH_STEPS; step++) {
            qn_int_grid grid = qn_int_fit(r.low * search->stretches[step], r.high * search->stretches[step], format);
            unit_error error = error_of(w + first, search->importance + column, search->mean + column, grid, format);
            float after = before + error.shift, cost = error.squared + after * after * search->shift_weight;
            if (step && !(cost < least)) continue;
            least = cost;
            shift = after;
            out.scales[u] = grid.scale;
            out.zeros[u] = grid.zero;
        }
    }
}

static void fit_minmax(qn_grids out, const float *w, size_t units, const qn_int_format *format) {
    for (size_t u = 0; u < units; u++) {
        range r = range_of(w + u * format->unit, format->unit);
        qn_int_grid grid = qn_int_fit(r.low, r.high, format);
        out.scales[u] = grid.scale;
        out.zeros[u] = grid.zero;
    }
}

static qn_int_grid grid_at(qn_grids grids, size_t u) { return (qn_int_grid){grids.scales[u], grids.zeros[u]}; }

static void encode(uint8_t *codes, const float *w, qn_grids grids, size_t units, const qn_int_format *format) {
    for (size_t i = 0; i < units * format->unit; i++)
        codes[i] = qn_int_encode(w[i], grid_at(grids, i / format->unit), format);
}

static void decode(float *w, const uint8_t *codes, qn_grids grids, size_t units, const qn_int_format *format) {
    for (size_t i = 0; i < units * format->unit; i++)
        w[i] = qn_int_decode(codes[i], grid_at(grids, i / format->unit), format);
}

static void pack(uint32_t *words, const uint8_t *codes, size_t n, int bits) { qn_int_pack(words, codes, n, bits); }

static void unpack(uint8_t *codes, const uint32_t *words, size_t n, int bits) { qn_int_unpack(codes, words, n, bits); }

const qn_kernels qn_kernels_plain = QN_KERNEL_TABLE("plain");
