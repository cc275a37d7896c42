#include "method/statistics.h"

#include <math.h>

qn_status qn_statistics_begin(qn_statistics *statistics, qn_device *device, const qn_layer *layer, qn_error *err) {
    *statistics = (qn_statistics){.device = device, .layer = layer};
    if (!(statistics->inputs = qn_calloc(layer->place_count, sizeof *statistics->inputs))) return qn_fail_memory(err);
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        if (!module || module->leader != module) continue;
        qn_input_statistics *input = &statistics->inputs[i];
        input->width = module->cols;
        input->sums = device->alloc(device, QN_MOMENTS * input->width, sizeof *input->sums);
        float *vectors = input->mean = qn_calloc((QN_MOMENTS + 1) * input->width, sizeof(float));
        if (!input->sums || !vectors) return qn_fail_memory(err);
        input->mean_size = vectors + QN_SUM_OF_SIZES * input->width;
        input->mean_square = vectors + QN_SUM_OF_SQUARES * input->width;
        input->ranges = (qn_ranges){vectors + QN_LOWEST * input->width, vectors + QN_HIGHEST * input->width};
        input->divisors = vectors + QN_MOMENTS * input->width;
        for (size_t j = 0; j < input->width; j++) input->divisors[j] = 1;
    }
    return QUERN_OK;
}

static size_t tokens_to_keep(const qn_module *module) {
    if (!module || module->leader != module || module->kind != QN_LINEAR) return 0;
    if (!module->producer || !module->producer->smoothable) return 0;
    return module->duty == QN_DUTY_EXPERT ? QN_KEPT_EXPERT_TOKENS : QN_KEPT_TOKENS;
}

qn_status qn_statistics_keep_tokens(qn_statistics *statistics, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < statistics->layer->place_count; i++) {
        qn_input_statistics *input = &statistics->inputs[i];
        size_t tokens = tokens_to_keep(statistics->layer->places[i]);
        if (tokens) rc = qn_reservoir_begin(&input->kept, statistics->device, tokens, input->width, err);
    }
    return rc;
}

size_t qn_statistics_kept_bytes(const qn_layer *layer) {
    size_t floats = 0;
    for (size_t i = 0; i < layer->place_count; i++)
        if (layer->places[i]) floats += tokens_to_keep(layer->places[i]) * layer->places[i]->cols;
    return floats * sizeof(float);
}

static void see(void *context, const qn_module *module, const float *x, qn_batch batch) {
    qn_statistics *statistics = context;
    if (module->leader != module) return;
    size_t tokens = qn_batch_tokens(batch);
    qn_input_statistics *input = qn_statistics_of(statistics, module);
    statistics->device->add_moments(statistics->device, input->sums, x, tokens, input->width);
    qn_reservoir_add(&input->kept, statistics->device, x, tokens);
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
        input->ranges.low[j] = (float)sums[QN_LOWEST * input->width + j];
        input->ranges.high[j] = (float)sums[QN_HIGHEST * input->width + j];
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
    for (size_t i = 0; !rc && i < statistics->layer->place_count; i++)
        if (statistics->inputs[i].width)
            rc = finish_input(&statistics->inputs[i], statistics->device, statistics->layer->places[i], err);
    return rc;
}

void qn_statistics_free(qn_statistics *statistics) {
    for (size_t i = 0; statistics->inputs && i < statistics->layer->place_count; i++) {
        statistics->device->release(statistics->device, statistics->inputs[i].sums);
        qn_reservoir_free(&statistics->inputs[i].kept, statistics->device);
        free(statistics->inputs[i].mean); /* which holds the other vectors too */
    }
    free(statistics->inputs);
    *statistics = (qn_statistics){0};
}

size_t qn_statistics_bytes(const qn_layer *layer) {
    size_t channels = 0;
    for (size_t i = 0; i < layer->place_count; i++)
        if (layer->places[i] && layer->places[i]->leader == layer->places[i]) channels += layer->places[i]->cols;
    return channels * (QN_MOMENTS * (sizeof(double) + sizeof(float)) + sizeof(float));
}

void qn_input_statistics_divide(qn_input_statistics *input, const float *factors) {
    for (size_t j = 0; j < input->width; j++) {
        input->divisors[j] *= factors[j];
        input->mean[j] /= factors[j];
        input->mean_size[j] /= factors[j];
        input->ranges.low[j] /= factors[j];
        input->ranges.high[j] /= factors[j];
        input->mean_square[j] /= factors[j] * factors[j];
    }
}
