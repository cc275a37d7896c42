#include "job/gauge.h"

enum { ROWS_PER_SAMPLE = 32, FEWEST_ROWS = 16, MOST_ROWS = 64, CALIBRATED_ROWS = 512, MOST_AT_ONCE = 64 };

/* The gauge has one thread, so it takes a share of the time that the rounding does. Feedback's cost is of all rows. */
static size_t rows_wanted(size_t rows, bool calibrated, bool fed_back) {
    if (fed_back) return rows;
    return qn_min(rows, calibrated ? CALIBRATED_ROWS : qn_min(qn_max(rows / ROWS_PER_SAMPLE, FEWEST_ROWS), MOST_ROWS));
}

qn_status qn_gauge_open(qn_gauge *gauge, qn_device *device, const qn_module *module, const float *mean_square,
                        const qn_feedback *feedback, qn_error *err) {
    size_t at_once = qn_device_is_host(device) ? 1 : MOST_AT_ONCE;
    *gauge = (qn_gauge){device,
                        module,
                        mean_square,
                        feedback,
                        .wanted = rows_wanted(module->rows, mean_square, feedback),
                        .at_once = at_once,
                        .gathered = device->alloc(device, at_once * module->cols, sizeof(float)),
                        .rows = qn_calloc(at_once * module->cols, sizeof(float)),
                        .rounded = qn_calloc(module->cols, 2 * sizeof(float)),
                        .zeros = qn_calloc(module->cols, sizeof(uint32_t))};
    return gauge->gathered && gauge->rows && gauge->rounded && gauge->zeros ? QUERN_OK : qn_fail_memory(err);
}

/* One from each of `wanted` even stretches. Steps of the golden ratio fall in with no head size. */
static size_t next_row(const qn_gauge *gauge) {
    size_t i = gauge->taken, rows = gauge->module->rows;
    size_t first = i * rows / gauge->wanted, end = (i + 1) * rows / gauge->wanted;
    double turns = (double)(i + 1) * 0.6180339887498949;
    return first + (size_t)((turns - (double)(size_t)turns) * (double)(end - first));
}

static void add_row(qn_gauge *gauge, const float *w) {
    size_t cols = gauge->module->cols;
    const float *rounded = gauge->rounded, *weights = gauge->mean_square;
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

/* The codes are in host memory. The download is what reports a failure. */
static qn_status decode_row(const qn_gauge *gauge, const qn_packed *band, size_t row, qn_error *err) {
    qn_device *host = gauge->device->host;
    qn_packed codes = qn_packed_row(band, row, gauge->zeros);
    host->dequantize(host, gauge->rounded + band->cols, &codes);
    return host->download(host, gauge->rounded, QN_F32, gauge->rounded + band->cols, band->cols, err);
}

qn_status qn_gauge_add(qn_gauge *gauge, const qn_packed *band, const float *w, size_t first_row, qn_error *err) {
    qn_device *device = gauge->device;
    for (;;) {
        size_t rows[MOST_AT_ONCE], count = 0;
        for (; count < gauge->at_once && gauge->taken < gauge->wanted; count++, gauge->taken++)
            if ((rows[count] = next_row(gauge) - first_row) >= band->rows) break;
        if (!count) return QUERN_OK;
        device->gather(device, gauge->gathered, w, rows, count, band->cols);
        qn_status rc = device->download(device, gauge->rows, QN_F32, gauge->gathered, count * band->cols, err);
        for (size_t i = 0; !rc && i < count; i++)
            if (gauge->feedback || !(rc = decode_row(gauge, band, rows[i], err)))
                add_row(gauge, gauge->rows + i * band->cols);
        if (rc) return rc;
    }
}

void qn_gauge_record(const qn_gauge *gauge, qn_journal *journal) {
    const qn_feedback *feedback = gauge->feedback;
    qn_measure measure = feedback ? QN_HESSIAN_ERROR : gauge->mean_square ? QN_DIAGONAL_ERROR : QN_WEIGHT_ERROR;
    qn_journal_error(journal, gauge->module, measure, feedback ? *feedback->cost : gauge->of_error, gauge->of_weight);
}

void qn_gauge_close(qn_gauge *gauge) {
    gauge->device->release(gauge->device, gauge->gathered);
    free(gauge->rounded);
    free(gauge->rows);
    free(gauge->zeros);
}
