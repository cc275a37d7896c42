#include "job/gauge.h"

enum { ROWS_PER_SAMPLE = 32, FEWEST_ROWS = 16, MOST_ROWS = 64, CALIBRATED_ROWS = 512, ROWS_AT_ONCE = 64 };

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
                        .rounded = qn_calloc(module->cols, sizeof(float)),
                        .zeros = qn_calloc(module->cols, sizeof(uint32_t))};
    if (!gauge->rounded || !gauge->zeros) return qn_fail_memory(err);
    if (qn_device_is_host(device)) return QUERN_OK;
    gauge->gathered = device->alloc(device, ROWS_AT_ONCE * module->cols, sizeof(float));
    gauge->rows = qn_calloc(ROWS_AT_ONCE * module->cols, sizeof(float));
    return gauge->gathered && gauge->rows ? QUERN_OK : qn_fail_memory(err);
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

static qn_status download_rows(const qn_gauge *gauge, const float *w, const size_t *rows, size_t count, qn_error *err) {
    qn_device *device = gauge->device;
    device->gather(device, gauge->gathered, w, rows, count, gauge->module->cols);
    return device->download(device, gauge->rows, QN_F32, gauge->gathered, count * gauge->module->cols, err);
}

/* The codes are in host memory. */
qn_status qn_gauge_add(qn_gauge *gauge, const qn_packed *band, const float *w, size_t first_row, qn_error *err) {
    qn_device *host = gauge->device->host;
    for (;;) {
        size_t rows[ROWS_AT_ONCE], count = 0;
        for (; count < ROWS_AT_ONCE && gauge->taken < gauge->wanted; count++, gauge->taken++)
            if ((rows[count] = next_row(gauge) - first_row) >= band->rows) break;
        if (!count) return host->finish(host, err);
        qn_status rc = gauge->rows ? download_rows(gauge, w, rows, count, err) : QUERN_OK;
        if (rc) return rc;
        for (size_t i = 0; i < count; i++) {
            qn_packed codes = qn_packed_row(band, rows[i], gauge->zeros);
            if (!gauge->feedback) host->dequantize(host, gauge->rounded, &codes);
            add_row(gauge, gauge->rows ? gauge->rows + i * band->cols : w + rows[i] * band->cols);
        }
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
