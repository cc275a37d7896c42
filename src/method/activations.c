#include "method/activations.h"

#include <math.h>

qn_coding qn_activation_coding(const qn_module *module, const qn_quant_args *args) {
    qn_coding coding = qn_coding_of(args, module->cols, module->cols / module->rows, module->dtype);
    coding.unit_rows = QN_ALL_ROWS;
    return coding;
}

qn_status qn_activation_extremes(qn_observation *out, const qn_input_statistics *input, const qn_coding *coding,
                                 qn_error *err) {
    if (!qn_observation_alloc(out, qn_coding_units(coding, input->width))) return qn_fail_memory(err);
    for (size_t j = 0; j < input->width; j++) {
        size_t u = j / coding->unit;
        out->ranges.low[u] = fminf(out->ranges.low[u], input->ranges.low[j]);
        out->ranges.high[u] = fmaxf(out->ranges.high[u], input->ranges.high[j]);
    }
    return QUERN_OK;
}

qn_status qn_activation_rounding(qn_input_rounding *out, const qn_module *module, const qn_quant_args *args,
                                 const qn_input_statistics *input, qn_error *err) {
    qn_input_rounding_free(out);
    if (!args->bits) return QUERN_OK;
    *out = (qn_input_rounding){true, .coding = qn_coding_of(args, module->cols, 0, QN_F32)};
    if (!qn_args_need_data(args)) return QUERN_OK;
    qn_coding coding = qn_activation_coding(module, args);
    qn_observation seen = {0};
    qn_status rc = qn_activation_extremes(&seen, input, &coding, err);
    if (!rc && coding.scale_type == QN_SCALE_E4M3)
        out->coding.global_scale = qn_global_scale(qn_observation_largest(&seen), QN_F32);
    else if (!rc && !(out->fixed.scales = qn_calloc(2 * seen.count, sizeof(float))))
        rc = qn_fail_memory(err);
    if (out->fixed.scales) out->fixed.zeros = out->fixed.scales + seen.count;
    for (size_t u = 0; out->fixed.scales && u < seen.count; u++) {
        qn_grid grid = qn_fit(seen.ranges.low[u], seen.ranges.high[u], &coding);
        out->fixed.scales[u] = grid.scale;
        out->fixed.zeros[u] = grid.zero;
    }
    qn_observation_free(&seen);
    return rc;
}

static float remember(float before, float now, const qn_observer *observer, qn_dtype dtype) {
    if (observer->memory == QN_KEEP_LAST) return now;
    if (observer->memory == QN_KEEP_EXTREMES) return fabsf(now) > fabsf(before) ? now : before;
    float kept = qn_dtype_round(before * (float)(1 - observer->averaging_constant), dtype);
    return qn_dtype_round(kept + qn_dtype_round(now * (float)observer->averaging_constant, dtype), dtype);
}

static qn_status see_sample(qn_watch *watch, const qn_module *module, const float *x, size_t tokens) {
    struct qn_watched *watched = &watch->places[qn_module_place(module)];
    qn_coding coding = qn_activation_coding(module, watched->args);
    qn_matrix sample = qn_matrix_of_values(watch->device, x, tokens, module->cols, &coding);
    qn_observation now = {0};
    qn_status rc = qn_observe(&now, &sample, &coding, watched->observer, NULL, watch->err);
    qn_ranges before = watched->seen.ranges;
    for (size_t u = 0; !rc && u < watched->seen.count; u++) {
        now.ranges.low[u] = remember(before.low[u], now.ranges.low[u], watched->observer, coding.dtype);
        now.ranges.high[u] = remember(before.high[u], now.ranges.high[u], watched->observer, coding.dtype);
    }
    qn_observation_free(&watched->seen);
    watched->seen = now;
    return rc;
}

static void see(void *context, const qn_module *module, const float *x, qn_batch batch) {
    qn_watch *watch = context;
    for (size_t s = 0; watch->places[qn_module_place(module)].args && !watch->status && s < batch.count; s++)
        watch->status = see_sample(watch, module, x + (batch.starts[s] - batch.starts[0]) * module->cols,
                                   batch.starts[s + 1] - batch.starts[s]);
}

qn_tap qn_watch_tap(qn_watch *watch) { return (qn_tap){see, watch}; }

void qn_watch_free(qn_watch *watch) {
    for (size_t i = 0; watch->places && i < watch->place_count; i++) qn_observation_free(&watch->places[i].seen);
    free(watch->places);
}
