#include "method/harm.h"

#include <math.h>

#include "compute/moments.h"

/* All candidates are tried on the same rows of a weight, so few tell them apart. */
enum { SAMPLED_ROWS = 64, MOST_ROWS = SAMPLED_ROWS > QN_KEPT_TOKENS ? SAMPLED_ROWS : QN_KEPT_TOKENS };

/* By how much of a channel's extreme a value that passes it does so, on average. The tail is taken as exponential. */
static const float OVERSHOOT = 0.25f;

/* Rows that stand for a whole matrix, and the extremes of each column of that. */
typedef struct {
    const QN_DEV float *rows;
    size_t count;
    qn_ranges extremes;
} excerpt;

/* Vectors have an entry for each column. */
typedef struct {
    const qn_site *site;
    qn_device *device;
    const float *candidates;
    size_t count;
    QN_DEV float *sampled, *scaled, *rounded, *tokens; /* [MOST_ROWS, columns] */
    double *sums;                                      /* [QN_MOMENTS, columns] */
    float *factors, *errors, *squares;                 /* `squares` sums those of the weight */
    float *mean_square;                                /* of the input, tempered like `tokens` */
    qn_ranges extremes;                                /* of the weight */
    float *input_errors;                               /* [count, columns] */
} trial;

static void spread(const trial *t, size_t candidate, bool inverted) {
    const float *by_channel = t->candidates + candidate * t->site->channels;
    for (size_t j = 0; j < t->site->columns; j++) {
        float factor = by_channel[qn_site_channel(t->site, j)];
        t->factors[j] = inverted ? 1 / factor : factor;
    }
}

static float largest_size(qn_ranges ranges, size_t column) { return fmaxf(-ranges.low[column], ranges.high[column]); }

/* Sets errors[columns] to the mean squared error of rounding the excerpt times `t->factors`, divided by them again. */
static qn_status measure(float *errors, const trial *t, excerpt from, const qn_quant_args *args, qn_error *err) {
    qn_device *device = t->device;
    size_t cols = t->site->columns, starts[] = {0, from.count};
    float low = 0, high = 0;
    for (size_t j = 0; j < cols; j++) {
        low = fminf(low, from.extremes.low[j] * t->factors[j]);
        high = fmaxf(high, from.extremes.high[j] * t->factors[j]);
    }
    qn_coding coding = qn_coding_of(args, cols, 0, QN_F32);
    if (coding.scale_type == QN_SCALE_E4M3) coding.global_scale = qn_global_scale(fmaxf(-low, high), QN_F32);
    coding.unit_rows = 1; /* a block is taken row by row */
    if (cols % coding.unit) coding.unit = cols;
    qn_grid grid = qn_fit(low, high, &coding);
    qn_grids fixed = {&grid.scale, &grid.zero};
    device->copy(device, t->scaled, from.rows, from.count * cols);
    device->scale_columns(device, t->scaled, t->factors, from.count, cols);
    device->simulate(device, t->rounded, t->scaled, (qn_batch){starts, 1}, cols, &coding,
                     args->strategy == QN_STRATEGY_TENSOR ? &fixed : NULL);
    device->blend(device, t->rounded, 1, t->scaled, -1, from.count * cols);
    qn_status rc = qn_column_moments(t->sums, device, t->rounded, from.count, cols, err);
    for (size_t j = 0; j < cols; j++)
        errors[j] = (float)(t->sums[QN_SUM_OF_SQUARES * cols + j] / (double)from.count / t->factors[j] / t->factors[j]);
    return rc;
}

/* A static scale also clips, if only on data that it was not calibrated on. One new token in as many as were seen
 * passes a channel's extreme, and the stronger the smoothing, the more channels have theirs at the limit. */
static void add_clipping(float *errors, const trial *t, const qn_input_statistics *input) {
    float limit = 0;
    for (size_t j = 0; j < input->width; j++) limit = fmaxf(limit, largest_size(input->ranges, j) * t->factors[j]);
    for (size_t j = 0; j < input->width; j++) {
        float size = largest_size(input->ranges, j), excess = OVERSHOOT * size, room = limit / t->factors[j] - size;
        if (excess > 0) errors[j] += 2 * excess * excess * expf(-room / excess) / (float)input->tokens;
    }
}

static qn_status measure_inputs(const trial *t, const qn_input_statistics *input, const qn_quant_args *args,
                                qn_error *err) {
    excerpt tokens = {t->tokens, qn_reservoir_count(&input->kept), input->ranges};
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < t->count; i++) {
        spread(t, i, true);
        rc = measure(t->input_errors + i * input->width, t, tokens, args, err);
        if (args->timing == QN_STATIC) add_clipping(t->input_errors + i * input->width, t, input);
    }
    return rc;
}

static qn_status sample_weight(excerpt *out, const trial *t, const qn_module *consumer, qn_error *err) {
    qn_status rc = qn_layer_fetch(t->site->weights, consumer, err);
    const float *weight = t->site->weights->slots[consumer->slot].weight;
    size_t cols = consumer->cols, rows[SAMPLED_ROWS];
    if (rc || (rc = qn_column_moments(t->sums, t->device, weight, consumer->rows, cols, err))) return rc;
    for (size_t j = 0; j < cols; j++) {
        t->squares[j] = (float)t->sums[QN_SUM_OF_SQUARES * cols + j];
        t->extremes.low[j] = (float)t->sums[QN_LOWEST * cols + j];
        t->extremes.high[j] = (float)t->sums[QN_HIGHEST * cols + j];
    }
    *out = (excerpt){t->sampled, qn_min(consumer->rows, SAMPLED_ROWS), t->extremes};
    for (size_t i = 0; i < out->count; i++) rows[i] = i * consumer->rows / out->count;
    t->device->gather(t->device, t->sampled, weight, rows, out->count, cols);
    return QUERN_OK;
}

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

/* A weight's errors count by the squares of the inputs that they meet, and an input's by those of the weights. */
static qn_status add_consumer(double *harms, const trial *t, const qn_module *consumer, const qn_scheme *scheme,
                              qn_error *err) {
    const qn_input_statistics *input = qn_statistics_of(t->site->statistics, consumer);
    double tokens = (double)(input->tokens * qn_site_stands_for(t->site, consumer));
    excerpt weight = {0};
    qn_status rc = sample_weight(&weight, t, consumer, err);
    for (size_t i = 0; !rc && i < t->count; i++) {
        spread(t, i, false);
        rc = measure(t->errors, t, weight, &scheme->weights, err);
        harms[i] += tokens * (double)consumer->rows * dot(t->errors, t->mean_square, input->width);
        if (scheme->inputs.bits) harms[i] += tokens * dot(t->input_errors + i * input->width, t->squares, input->width);
    }
    return rc;
}

static qn_status add_consumers(double *harms, const trial *t, const qn_scheme *const *schemes, qn_error *err) {
    const qn_module *before = NULL;
    qn_status rc = QUERN_OK;
    for (const qn_module *c = t->site->producer->consumers; !rc && c; c = c->next_consumer) {
        const qn_scheme *scheme = schemes[c->index];
        const qn_input_statistics *input = qn_statistics_of(t->site->statistics, c);
        if (!scheme || !input->tokens || !qn_site_stands_for(t->site, c)) continue;
        bool same_input = before && before->leader == c->leader;
        bool known = same_input && qn_scheme_equal(schemes[before->index], scheme);
        if (!same_input)
            rc = qn_reservoir_temper(t->tokens, t->mean_square, &input->kept, t->device, input->mean_square, err);
        if (!rc && scheme->inputs.bits && !known) rc = measure_inputs(t, input, &scheme->inputs, err);
        if (!rc) rc = add_consumer(harms, t, c, scheme, err);
        before = c;
    }
    return rc;
}

qn_status qn_site_add_harms(double *harms, const qn_site *site, const qn_scheme *const *schemes,
                            const float *candidates, size_t count, qn_error *err) {
    qn_device *device = site->weights->device;
    size_t cols = site->columns, matrix = MOST_ROWS * cols;
    float *matrices = device->alloc(device, 4 * matrix, sizeof(float));
    float *vectors = qn_calloc((6 + count) * cols, sizeof *vectors);
    double *sums = qn_calloc(QN_MOMENTS * cols, sizeof *sums);
    qn_status rc = matrices && vectors && sums ? QUERN_OK : qn_fail_memory(err);
    if (!rc) {
        trial t = {site,
                   device,
                   candidates,
                   count,
                   .sampled = matrices,
                   .scaled = matrices + matrix,
                   .rounded = matrices + 2 * matrix,
                   .tokens = matrices + 3 * matrix,
                   .sums = sums,
                   .factors = vectors,
                   .errors = vectors + cols,
                   .squares = vectors + 2 * cols,
                   .extremes = {vectors + 3 * cols, vectors + 4 * cols},
                   .mean_square = vectors + 5 * cols,
                   .input_errors = vectors + 6 * cols};
        rc = add_consumers(harms, &t, schemes, err);
    }
    device->release(device, matrices);
    free(vectors);
    free(sums);
    return rc;
}

/* Four matrices on the device, and one while the kept tokens are tempered. */
size_t qn_harms_bytes(size_t cols) { return qn_mul(cols, (size_t)5 * MOST_ROWS * sizeof(float)); }
