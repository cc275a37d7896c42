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

static void product(const qn_product *p, float *scratch) {
    (void)scratch;
    for (size_t t = 0; t < p->tokens; t++) {
        for (size_t r = 0; r < p->rows; r++) {
            double sum = p->accumulate ? p->y[t * p->y_stride + r] : 0;
            for (size_t k = 0; k < p->cols; k++) sum += (double)p->x[t * p->cols + k] * p->w[r * p->cols + k];
            p->y[t * p->y_stride + r] = (float)sum;
        }
    }
}

static double score(const qn_query_block *b, size_t query, size_t key) {
    size_t dim = b->shape->head_dim;
    const float *q = b->q + qn_query_offset(b->shape, query), *k = b->k + key * b->shape->kv_heads * dim;
    double sum = 0;
    for (size_t j = 0; j < dim; j++) sum += (double)q[j] * k[j];
    return sum * b->shape->scale;
}

static void attend(const qn_query_block *b, float *scratch) {
    size_t dim = b->shape->head_dim;
    double *mixed = (double *)scratch;
    for (size_t query = b->first; query < b->end; query++) {
        qn_key_span seen = qn_query_sees(b, query);
        double peak = -INFINITY, sum = 0;
        for (size_t j = 0; j < dim; j++) mixed[j] = 0;
        for (size_t key = seen.first; key < seen.end; key++) peak = fmax(peak, score(b, query, key));
        for (size_t key = seen.first; key < seen.end; key++) {
            double weight = exp(score(b, query, key) - peak);
            for (size_t j = 0; j < dim; j++) mixed[j] += weight * b->v[key * b->shape->kv_heads * dim + j];
            sum += weight;
        }
        for (size_t j = 0; j < dim; j++) b->out[qn_query_offset(b->shape, query) + j] = (float)(mixed[j] / sum);
    }
}

static void add(float *y, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] += x[i];
}

static void subtract(float *y, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] -= x[i];
}

static void multiply(float *y, const float *x, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] *= x[i];
}

static void scale(float *y, const float *x, float factor, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] * factor;
}

static void blend(float *y, float keep, const float *x, float gain, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = keep * y[i] + gain * x[i];
}

static void normalize(float *y, const float *x, qn_norm norm, size_t n) {
    double total = 0, sum = 0;
    for (size_t i = 0; norm.centered && i < n; i++) total += x[i];
    float mean = (float)(total / (double)n);
    for (size_t i = 0; i < n; i++) sum += (double)(x[i] - mean) * (x[i] - mean);
    float inverse = 1 / sqrtf((float)(sum / (double)n) + norm.epsilon);
    for (size_t i = 0; i < n; i++) {
        y[i] = (x[i] - mean) * inverse * (norm.gain ? norm.offset + norm.gain[i] : 1);
        if (norm.bias) y[i] += norm.bias[i];
    }
}

static void rotate(float *x, const float *angles, size_t pairs) {
    for (size_t i = 0; i < pairs; i++) {
        float a = x[i], b = x[pairs + i], cosine = angles[i], sine = angles[pairs + i];
        x[i] = a * cosine - b * sine;
        x[pairs + i] = b * cosine + a * sine;
    }
}

static void gate(float *y, qn_activation activation, const float *x, const float *values, size_t n) {
    for (size_t i = 0; i < n; i++) y[i] = qn_activate(x[i], activation) * (values ? values[i] : 1);
}

static void soft_cap(float *x, float cap, size_t n) {
    for (size_t i = 0; i < n; i++) x[i] = cap * tanhf(x[i] / cap);
}

static void clamp(float *y, const float *x, float low, float high, size_t n) {
    for (size_t i = 0; i < n; i++) {
        float raised = x[i] < low ? low : x[i];
        y[i] = raised > high ? high : raised;
    }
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

static void convolve(float *y, const float *x, const float *taps, const float *bias, size_t rows, size_t n) {
    for (size_t i = 0; i < n; i++) {
        y[i] = bias ? bias[i] : 0;
        for (size_t r = 0; r < rows; r++) y[i] += taps[r * n + i] * x[r * n + i];
    }
}

static void fade(float *x, float factor, size_t n) {
    for (size_t i = 0; i < n; i++) x[i] = fabsf(x[i] * factor) < QN_FADED ? 0 : x[i] * factor;
}

static void add_rows(float *y, qn_view x, const float *weights, size_t rows, size_t n) {
    for (size_t r = 0; r < rows; r++)
        for (size_t i = 0; i < n; i++) y[i] += weights[r] * x.data[r * x.stride + i];
}

static void add_moments(float *sums, const float *x, size_t rows, size_t n) {
    for (size_t r = 0; r < rows; r++, x += n) {
        for (size_t i = 0; i < n; i++) {
            sums[QN_SUM * n + i] += x[i];
            sums[QN_SUM_OF_SIZES * n + i] += fabsf(x[i]);
            sums[QN_SUM_OF_SQUARES * n + i] += x[i] * x[i];
            sums[QN_LOWEST * n + i] = fminf(sums[QN_LOWEST * n + i], x[i]);
            sums[QN_HIGHEST * n + i] = fmaxf(sums[QN_HIGHEST * n + i], x[i]);
        }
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
static unit_error error_of(const float *w, const float *importance, const float *mean, qn_grid grid,
                           const qn_coding *coding) {
    float step = grid.scale / coding->global_scale, inverse = 1 / step, squared = 0, shift = 0;
    for (size_t j = 0; j < coding->unit; j++) {
        float position = w[j] * inverse;
        float miss = qn_nearest_steps(&coding->number, position, grid.zero) - position;
        squared += miss * miss * importance[j];
        if (mean) shift += miss * mean[j];
    }
    return (unit_error){squared * (step * step), shift * step};
}

static void add_rounding_errors(double *errors, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                                const qn_candidates *candidates, float *scratch) {
    for (size_t c = 0; c < candidates->count; c++) {
        for (size_t first = 0; first < rows * cols; first += coding->unit) {
            size_t column = c * cols + first % cols;
            for (size_t j = 0; j < coding->unit; j++) scratch[j] = w[first + j] * candidates->factors[column + j];
            range r = range_of(scratch, coding->unit);
            errors[c] +=
                error_of(scratch, candidates->importance + column, NULL, qn_fit(r.low, r.high, coding), coding).squared;
        }
    }
}

static void fit_searched(qn_grids out, const float *w, size_t rows, size_t cols, const qn_coding *coding,
                         const qn_scale_search *search, float *scratch) {
    (void)scratch;
    float shift = 0;
    for (size_t u = 0; u < rows * cols / coding->unit; u++) {
        size_t first = u * coding->unit, column = first % cols;
        range r = range_of(w + first, coding->unit);
        float least = 0, before = column ? shift : 0;
        for (size_t step = 0; step < search->steps; step++) {
            qn_grid grid = qn_fit(r.low * search->stretches[step], r.high * search->stretches[step], coding);
            unit_error error = error_of(w + first, search->importance + column, search->mean + column, grid, coding);
            float after = before + error.shift, cost = error.squared + after * after * search->shift_weight;
            if (step && !(cost < least)) continue;
            least = cost;
            shift = after;
            out.scales[u] = grid.scale;
            out.zeros[u] = grid.zero;
        }
    }
}

/* `errors` are those of one row, `stride` floats apart. */
static float aim_of(const qn_run *run, size_t row, size_t j, const float *errors, size_t stride) {
    float aim = run->aims[j * run->rows + row];
    for (size_t i = run->length - 1; i > j; i--) aim += run->factor[j * run->factor_stride + i] * errors[i * stride];
    return aim;
}

static float cost_of_run(const qn_run *run, size_t row, qn_grid grid, const qn_coding *coding, float *errors) {
    float step = grid.scale / coding->global_scale, inverse = 1 / step, cost = 0;
    for (size_t j = run->length; j--;) {
        float aim = aim_of(run, row, j, errors, 1),
              value = qn_nearest_steps(&coding->number, aim * inverse, grid.zero) * step;
        cost += (aim - value) * (aim - value) * run->factor[j * run->factor_stride + j];
        errors[j] = run->errors[j * run->rows + row] - value;
    }
    return cost;
}

static void fit_run(qn_grids out, const qn_run *run, const qn_coding *coding, const qn_stretches *stretches,
                    float *errors) {
    for (size_t row = 0; row < run->rows; row++) {
        range r = {0, 0};
        for (size_t j = run->length; j--;) {
            float aim = aim_of(run, row, j, errors, 1);
            errors[j] = run->errors[j * run->rows + row] - aim;
            r = (range){fminf(r.low, aim), fmaxf(r.high, aim)};
        }
        float least = 0;
        for (size_t i = 0; i < stretches->count; i++) {
            qn_grid grid = qn_fit(r.low * stretches->low[i], r.high * stretches->high[i], coding);
            float cost = cost_of_run(run, row, grid, coding, errors);
            if (i && !(cost < least)) continue;
            least = cost;
            out.scales[row] = grid.scale;
            out.zeros[row] = grid.zero;
        }
    }
}

static void round_run(const qn_run *run, qn_grids grids, const size_t *units, const qn_coding *coding) {
    for (size_t row = 0; row < run->rows; row++) {
        for (size_t j = run->length; j--;) {
            size_t u = units[j] * run->rows + row;
            float aim = aim_of(run, row, j, run->errors + row, run->rows),
                  step = grids.scales[u] / coding->global_scale;
            float value = qn_nearest_steps(&coding->number, aim / step, grids.zeros[u]) * step;
            run->costs[row] += (aim - value) * (aim - value) * run->factor[j * run->factor_stride + j];
            run->errors[j * run->rows + row] -= value;
            run->aims[j * run->rows + row] = value;
        }
    }
}

static void find_ranges(qn_ranges out, const float *row, size_t cols, size_t unit, bool sizes_only) {
    for (size_t u = 0; u * unit < cols; u++) {
        range r = range_of(row + u * unit, qn_min(unit, cols - u * unit));
        out.low[u] = sizes_only ? 0 : r.low;
        out.high[u] = sizes_only ? fmaxf(-r.low, r.high) : r.high;
    }
}

static void fit(qn_grids out, qn_ranges ranges, size_t units, const qn_coding *coding) {
    for (size_t u = 0; u < units; u++) {
        qn_grid grid = qn_fit(ranges.low[u], ranges.high[u], coding);
        out.scales[u] = grid.scale;
        out.zeros[u] = grid.zero;
    }
}

static qn_grid grid_at(qn_grids grids, size_t u) { return (qn_grid){grids.scales[u], grids.zeros[u]}; }

static void encode(uint8_t *codes, const float *row, qn_grids grids, size_t cols, const qn_coding *coding) {
    for (size_t j = 0; j < cols; j++) codes[j] = qn_encode(row[j], grid_at(grids, j / coding->unit), coding);
}

static void decode(float *row, const uint8_t *codes, qn_grids grids, size_t cols, const qn_coding *coding) {
    for (size_t j = 0; j < cols; j++) row[j] = qn_decode(codes[j], grid_at(grids, j / coding->unit), coding);
}

static void pack(uint32_t *words, const uint8_t *codes, size_t n, int bits) { qn_stream_pack(words, codes, n, bits); }

static void unpack(uint8_t *codes, const uint32_t *words, size_t n, int bits) {
    qn_stream_unpack(codes, words, n, bits);
}

static void offset_codes(uint8_t *codes, int offset, size_t n) {
    for (size_t i = 0; i < n; i++) codes[i] = (uint8_t)(codes[i] + offset);
}

const qn_kernels qn_kernels_plain = QN_KERNEL_TABLE("plain", false);
