/* The static scales of a module's input. */
#include "job/rounding.h"

qn_status qn_round_inputs(const qn_rounding *r, const qn_module *module, qn_error *err) {
    qn_coding coding = qn_activation_coding(module, &r->out->schemes[module->index]->inputs);
    qn_observation extremes = {0};
    const qn_observation *seen = r->watch ? &r->watch->places[qn_module_place(module)].seen : &extremes;
    qn_status rc =
        r->watch ? QUERN_OK : qn_activation_extremes(&extremes, qn_statistics_of(r->statistics, module), &coding, err);
    if (!rc && coding.scale_type == QN_SCALE_E4M3)
        coding.global_scale = qn_global_scale(qn_observation_largest(seen), r->watch ? module->dtype : QN_F32);
    if (!rc) rc = qn_export_inputs(r->out, module, &coding, seen->ranges, err);
    qn_observation_free(&extremes);
    return rc;
}

qn_status qn_round_inputs_like(qn_input_rounding *out, const qn_rounding *r, const qn_module *module, qn_error *err) {
    const qn_quant_args *args = &r->out->schemes[module->index]->inputs;
    qn_input_rounding_free(out);
    if (!args->bits) return QUERN_OK;
    *out = (qn_input_rounding){true, .coding = qn_coding_of(args, module->cols, 0, QN_F32)};
    if (!qn_args_need_data(args)) return QUERN_OK;
    qn_coding coding = qn_activation_coding(module, args);
    qn_observation seen = {0};
    qn_status rc = qn_activation_extremes(&seen, qn_statistics_of(r->statistics, module), &coding, err);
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
