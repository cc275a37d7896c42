#include "method/refit.h"

#include <math.h>

#include "method/gptq.h"

enum { BAND = 2048 };

static size_t gap_width(const qn_refit *refit) {
    return refit->only ? refit->only->module->rows : refit->hessian->width;
}

qn_status qn_refit_begin(qn_refit *refit, qn_device *device, qn_hessian *hessian, const qn_weights *only,
                         qn_error *err) {
    *refit = (qn_refit){.device = device, .hessian = hessian, .only = only};
    size_t height = gap_width(refit);
    refit->drift = device->alloc(device, qn_mul(height, hessian->width), sizeof(float));
    if (hessian->first_tokens) refit->first_gaps = device->alloc(device, height, sizeof(float));
    return refit->drift && (refit->first_gaps || !hessian->first_tokens) ? QUERN_OK : qn_fail_memory(err);
}

static void add_drift(const qn_refit *refit, const float *gap, const float *z, size_t tokens) {
    refit->device->add_products(refit->device, refit->drift, refit->only ? gap : z, refit->only ? z : gap, tokens,
                                gap_width(refit), refit->hessian->width);
}

void qn_refit_add(const qn_refit *refit, qn_refit_tokens t) {
    qn_device *device = refit->device;
    size_t cols = refit->hessian->width, rows = gap_width(refit), tokens = qn_batch_tokens(t.batch);
    float *gap = refit->only ? t.owed : t.x;
    device->blend(device, t.x, 1, t.z, -1, tokens * cols);
    if (refit->only) device->linear(device, gap, t.x, refit->only->weight, NULL, tokens, rows, cols, true);
    if (t.weights) device->scale_rows(device, gap, t.weights, tokens, rows);
    if (t.weights) device->scale_rows(device, t.z, t.weights, tokens, cols);
    add_drift(refit, gap, t.z, tokens);
    if (refit->first_gaps) qn_add_first_tokens(device, refit->first_gaps, gap, t.batch, rows);
    qn_hessian_add(refit->hessian, device, t.z, t.batch);
}

qn_status qn_refit_factor(const qn_refit *refit, qn_error *err) {
    const qn_hessian *h = refit->hessian;
    qn_factoring how = qn_gptq_factoring(QN_REFIT_RIDGE, h, 1);
    if (refit->first_gaps && h->samples) {
        /* The sink is not shrunk, as the other tokens are. */
        float weight = how.sink_share * (float)h->tokens / (1 - how.shrinkage), samples = (float)h->samples;
        refit->device->blend(refit->device, refit->first_gaps, weight / (samples * samples), NULL, 0, gap_width(refit));
        add_drift(refit, refit->first_gaps, h->first_tokens, 1);
    }
    return qn_hessian_factor(refit->hessian, refit->device, how, err);
}

qn_status qn_refit_apply(const qn_refit *refit, const qn_weights *linear, qn_error *err) {
    qn_device *device = refit->device;
    const qn_curvature *curvature = &refit->hessian->curvature;
    size_t rows = linear->module->rows, cols = linear->module->cols;
    if (!isfinite(refit->hessian->damping)) return QUERN_OK;
    float gain = (refit->only ? QN_REFIT_OUTPUT_GAIN : 1) * (1 - refit->hessian->asked.shrinkage);
    if (refit->only) {
        device->add_solution(device, linear->weight, refit->drift, gain, rows, curvature);
        return QUERN_OK;
    }
    float *drift = device->alloc(device, qn_min(BAND, rows) * cols, sizeof(float));
    if (!drift) return qn_fail_memory(err);
    for (size_t first = 0; first < rows; first += BAND) {
        size_t height = qn_min(BAND, rows - first);
        device->linear(device, drift, linear->weight + first * cols, refit->drift, NULL, height, cols, cols, false);
        device->add_solution(device, linear->weight + first * cols, drift, gain, height, curvature);
    }
    device->release(device, drift);
    return QUERN_OK;
}

void qn_refit_free(qn_refit *refit) {
    if (!refit->device) return;
    refit->device->release(refit->device, refit->drift);
    refit->device->release(refit->device, refit->first_gaps);
    *refit = (qn_refit){0};
}
