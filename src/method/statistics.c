#include "method/statistics.h"

#include <math.h>

qn_status qn_statistics_begin(qn_statistics *statistics, qn_device *device, const qn_layer *layer, qn_error *err) {
    *statistics = (qn_statistics){.device = device, .layer = layer};
    for (size_t slot = 0; slot < QN_MAX_SLOTS; slot++) {
        const qn_module *module = layer->slots[slot];
        if (!module || module->leader != module) continue;
        qn_input_statistics *input = &statistics->inputs[slot];
        input->width = module->cols;
        input->sums = device->alloc(device, QN_MOMENTS * input->width, sizeof *input->sums);
        input->mean = qn_calloc(input->width, sizeof(float));
        input->mean_size = qn_calloc(input->width, sizeof(float));
        input->mean_square = qn_calloc(input->width, sizeof(float));
        if (!input->sums || !input->mean || !input->mean_size || !input->mean_square) return qn_fail_memory(err);
    }
    return QUERN_OK;
}

static void see(void *context, const qn_module *linear, const float *x, size_t tokens) {
    qn_statistics *statistics = context;
    if (linear->leader != linear) return;
    qn_input_statistics *input = qn_statistics_of(statistics, linear);
    statistics->device->add_moments(statistics->device, input->sums, x, tokens, input->width);
    input->tokens += tokens;
}

qn_tap qn_statistics_tap(qn_statistics *statistics) { return (qn_tap){see, statistics}; }

static qn_status finish_input(qn_input_statistics *input, qn_device *device, const qn_module *leader, qn_error *err) {
    double *sums = qn_calloc(QN_MOMENTS * input->width, sizeof *sums);
    if (!sums) return qn_fail_memory(err);
    qn_status rc = device->download_bytes(device, sums, input->sums, QN_MOMENTS * input->width * sizeof *sums, err);
    for (size_t j = 0; !rc && j < input->width; j++) {
        input->mean[j] = (float)(sums[QN_SUM * input->width + j] / (double)input->tokens);
        input->mean_size[j] = (float)(sums[QN_SUM_OF_SIZES * input->width + j] / (double)input->tokens);
        input->mean_square[j] = (float)(sums[QN_SUM_OF_SQUARES * input->width + j] / (double)input->tokens);
        if (!isfinite(input->mean_square[j]))
            rc = qn_fail(err, QUERN_EINPUT,
                         "%s: its input overflows on the calibration data; check that the model's weights are sound",
                         leader->name);
    }
    free(sums);
    return rc;
}

qn_status qn_statistics_finish(qn_statistics *statistics, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t slot = 0; !rc && slot < QN_MAX_SLOTS; slot++)
        if (statistics->inputs[slot].width)
            rc = finish_input(&statistics->inputs[slot], statistics->device, statistics->layer->slots[slot], err);
    return rc;
}

void qn_statistics_free(qn_statistics *statistics) {
    for (size_t slot = 0; statistics->device && slot < QN_MAX_SLOTS; slot++) {
        statistics->device->release(statistics->device, statistics->inputs[slot].sums);
        free(statistics->inputs[slot].mean);
        free(statistics->inputs[slot].mean_size);
        free(statistics->inputs[slot].mean_square);
    }
    *statistics = (qn_statistics){0};
}

void qn_input_statistics_divide(qn_input_statistics *input, const float *factors) {
    for (size_t j = 0; j < input->width; j++) {
        input->mean[j] /= factors[j];
        input->mean_size[j] /= factors[j];
        input->mean_square[j] /= factors[j] * factors[j];
    }
}
