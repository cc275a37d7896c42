#include "job/gauge.h"

enum { ROWS_PER_SAMPLE = 32, FEWEST_ROWS = 16, MOST_ROWS = 64, CALIBRATED_ROWS = 512 };

/* The gauge has one thread, so it takes a share of the time that the rounding does. Feedback's cost is of all rows. */
static size_t rows_wanted(size_t rows, bool calibrated, bool fed_back) {
    if (fed_back) return rows;
    return qn_min(rows, calibrated ? CALIBRATED_ROWS : qn_min(qn_max(rows / ROWS_PER_SAMPLE, FEWEST_ROWS), MOST_ROWS));
}

qn_status qn_gauge_open(qn_gauge *gauge, qn_device *device, const qn_module *module, const float *mean_square,
                        const qn_feedback *feedback, qn_error *err) {
    *gauge = (qn_gauge){device,
                        module,
                        mean_square,
                        feedback,
                        .wanted = rows_wanted(module->rows, mean_square, feedback),
                        .rounded = device->alloc(device, module->cols, sizeof(float)),
                        .rows = qn_calloc(module->cols, 2 * sizeof(float)),
                        .zeros = qn_calloc(module->cols, sizeof(uint32_t))};
    return gauge->rounded && gauge->rows && gauge->zeros ? QUERN_OK : qn_fail_memory(err);
}

/* One from each of `wanted` even stretches. Steps of the golden ratio fall in with no head size. */
static size_t next_row(const qn_gauge *gauge) {
    size_t i = gauge->taken, rows = gauge->module->rows;
    size_t first = i * rows / gauge->wanted, end = (i + 1) * rows / gauge->wanted;
    double turns = (double)(i + 1) * 0.6180339887498949;
    return first + (size_t)((turns - (double)(size_t)turns) * (double)(end - first));
}

static void add_row(qn_gauge *gauge) {
    size_t cols = gauge->module->cols;
    const float *w = gauge->rows, *rounded = w + cols, *weights = gauge->mean_square;
    float of_error = 0, of_weight = 0;
#pragma omp simd reduction(+ : of_error, of_weight)
    for (size_t j = 0; j < cols; j++) {
        float error = rounded[j] - w[j], weight = weights ? weights[j] : 1;
        of_error += error * error * weight;
        of_weight += w[j] * w[j] * weight;
    }
    gauge->of_error += of_error;
    gauge->of_weight += of_weight;
}

qn_status qn_gauge_add(qn_gauge *gauge, const qn_packed *band, const float *w, size_t first_row, qn_error *err) {
    qn_device *device = gauge->device;
    size_t cols = band->cols;
    for (; gauge->taken < gauge->wanted; gauge->taken++) {
        size_t row = next_row(gauge) - first_row;
        if (row >= band->rows) break;
        qn_packed codes = qn_packed_row(band, row, gauge->zeros);
        device->dequantize(device, gauge->rounded, &codes);
        qn_status rc = device->download(device, gauge->rows, QN_F32, w + row * cols, cols, err);
        if (rc || (rc = device->download(device, gauge->rows + cols, QN_F32, gauge->rounded, cols, err))) return rc;
        add_row(gauge);
    }
    return QUERN_OK;
}

void qn_gauge_record(const qn_gauge *gauge, qn_journal *journal) {
    const qn_feedback *feedback = gauge->feedback;
    qn_measure measure = feedback ? QN_HESSIAN_ERROR : gauge->mean_square ? QN_DIAGONAL_ERROR : QN_WEIGHT_ERROR;
    qn_journal_error(journal, gauge->module, measure, feedback ? *feedback->cost : gauge->of_error, gauge->of_weight);
}

void qn_gauge_close(qn_gauge *gauge) {
    gauge->device->release(gauge->device, gauge->rounded);
    free(gauge->rows);
    free(gauge->zeros);
}
