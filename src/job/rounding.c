#include "job/rounding.h"

#include <math.h>

#include "job/bundle/bundle.h"
#include "method/gptq.h"
#include "method/scales.h"

static const qn_observer MINMAX = {.kind = QN_OBSERVE_MINMAX};

/* One module's weight, and how it is to be rounded. */
typedef struct {
    qn_coding coding;
    qn_matrix matrix;
    const qn_input_statistics *input; /* NULL if none were gathered */
    const qn_observer *observer;
    bool searched;
    qn_hessian *hessian; /* NULL without feedback */
} weight;

static qn_status fetch(const qn_rounding *r, const qn_module *module, qn_error *err) {
    return r->loaded ? qn_layer_fetch(r->loaded, module, err) : QUERN_OK;
}

/* This and the next are for a module that was fetched. */
static const qn_weights *loaded_of(const qn_rounding *r, const qn_module *module) {
    return r->loaded ? &r->loaded->slots[module->slot] : NULL;
}

static weight weight_of(const qn_rounding *r, const qn_module *module) {
    qn_device *device = r->out->device;
    weight w = {.coding = qn_coding_of(&r->out->schemes[module->index]->weights, module->cols, 0, module->dtype)};
    w.matrix = r->loaded
                   ? qn_matrix_of_values(device, loaded_of(r, module)->weight, module->rows, module->cols, &w.coding)
                   : qn_matrix_of_module(device, module, &w.coding);
    if (r->statistics && module->leader) w.input = qn_statistics_of(r->statistics, module);
    if (r->keeps_rounded && r->loaded) w.matrix.rounded = loaded_of(r, module)->weight;
    if (r->hessians && module->leader && qn_plan_feeds_back(r->plan, module))
        w.hessian = qn_hessian_of(r->hessians, module);
    w.searched = (qn_plan_searches_scales(r->plan) || (w.hessian && !r->plan->strict)) && w.input &&
                 w.coding.unit_rows == 1 && module->cols % w.coding.unit == 0;
    w.observer = w.searched ? &MINMAX : &r->plan->groups[module->index]->weight_observer;
    return w;
}

static qn_status observe(qn_observation *out, weight *w, qn_error *err) {
    return qn_observe(out, &w->matrix, &w->coding, w->observer, w->input ? w->input->mean_square : NULL, err);
}

static bool has_global_scale(const qn_rounding *r, const qn_module *module) {
    const qn_scheme *scheme = r->out->schemes[module->index];
    return scheme && scheme->weights.scale_type == QN_SCALE_E4M3;
}

static qn_status widen_largest(float *largest, const qn_rounding *r, const qn_module *module, qn_error *err) {
    qn_status rc = fetch(r, module, err);
    if (rc) return rc;
    weight w = weight_of(r, module);
    if (w.observer->kind == QN_OBSERVE_MINMAX) { /* then one range for the whole says as much as one for each group */
        w.coding.unit_rows = QN_ALL_ROWS;
        w.coding.unit = module->cols;
    }
    qn_observation seen = {0};
    rc = observe(&seen, &w, err);
    if (!rc) *largest = fmaxf(*largest, qn_observation_largest(&seen));
    qn_observation_free(&seen);
    qn_matrix_close(&w.matrix);
    return rc;
}

/* vLLM applies one global scale to all Linears that it fuses, so they must be rounded under the same one. */
static qn_status share_global_scale(const qn_rounding *r, const qn_module *module, bool searched, qn_error *err) {
    float largest = 0;
    const qn_module *member = module;
    do {
        qn_status rc = has_global_scale(r, member) ? widen_largest(&largest, r, member, err) : QUERN_OK;
        if (rc) return rc;
    } while ((member = member->next_fused) && member != module);
    float scale = qn_global_scale(largest, searched ? QN_F32 : module->dtype);
    member = module;
    do r->global_scales[member->index] = scale;
    while ((member = member->next_fused) && member != module);
    if (scale != 1 || largest >= 1 || largest == 0) return QUERN_OK;
    qn_status rc = qn_journal_fallback(r->out->journal, (qn_fallback){module, "global scale overflows", 1, ""}, err);
    return rc ? rc
              : qn_warn(r->monitor, err,
                        "some NVFP4 global scales overflow %s and fall back to 1, as in llm-compressor, which costs "
                        "accuracy; "
                        "put an AWQModifier first, or use a BF16 model",
                        qn_dtype_name(module->dtype));
}

static bool searches_in_turn(const weight *w) { return w->searched && qn_gptq_searches(&w->coding, w->matrix.cols); }

static qn_status factor_hessian(const qn_rounding *r, const qn_module *module, const weight *w, qn_error *err) {
    const qn_gptq *gptq = &r->plan->groups[module->index]->gptq;
    qn_factoring how = r->plan->strict
                           ? (qn_factoring){.damping = (float)gptq->dampening_frac, .run = 1, .ordered = gptq->ordered}
                           : qn_gptq_factoring(QN_ROUNDING_RIDGE, w->hessian, searches_in_turn(w) ? w->coding.unit : 1);
    w->hessian->input = w->input;
    return qn_hessian_factor(w->hessian, r->out->device, how, err);
}

static qn_status note_fallbacks(const qn_rounding *r, const qn_module *module, const qn_hessian *h, qn_error *err) {
    qn_journal *journal = r->out->journal;
    if (!isfinite(h->damping))
        return qn_journal_fallback(
            journal, (qn_fallback){module, "no GPTQ, since no damping was enough", (double)h->tokens, "tokens"}, err);
    qn_status rc = QUERN_OK;
    if (h->damping != h->asked.damping)
        rc = qn_journal_fallback(journal, (qn_fallback){module, "more damping", h->damping, ""}, err);
    if (rc || !qn_gptq_lacks_tokens(h->tokens, h->width)) return rc;
    return qn_journal_fallback(journal, (qn_fallback){module, "fewer tokens than inputs", (double)h->tokens, "tokens"},
                               err);
}

static const char *method_of(const qn_rounding *r, const weight *w, bool fed_back) {
    if (fed_back) return r->plan->refine ? "refined" : "GPTQ";
    return w->searched ? "scale search" : w->observer->kind == QN_OBSERVE_MINMAX ? "min-max" : w->observer->name;
}

static qn_status export_weight(const qn_rounding *r, const qn_module *module, weight *w, qn_scale_source source,
                               qn_error *err) {
    qn_status rc = w->hessian ? factor_hessian(r, module, w, err) : QUERN_OK;
    if (rc || (w->hessian && (rc = note_fallbacks(r, module, w->hessian, err)))) return rc;
    const float *mean_square = w->input ? w->input->mean_square : NULL;
    qn_stretches stretches = qn_gptq_stretches(&r->out->schemes[module->index]->weights);
    double cost = 0;
    qn_feedback feedback = {.stretches = searches_in_turn(w) ? &stretches : NULL,
                            .cost = &cost,
                            .sweeps = r->plan->refine ? QN_DESCENT_SWEEPS : 0};
    if (w->hessian && isfinite(w->hessian->damping)) {
        feedback.curvature = &w->hessian->curvature;
        source.feedback = &feedback;
        mean_square = w->hessian->diagonal; /* in the units of the cost */
    }
    qn_journal_method(r->out->journal, module, method_of(r, w, source.feedback));
    return qn_export_quantized(r->out, module, &w->matrix, w->coding.global_scale, &source, mean_square, err);
}

static qn_status round_weight(const qn_rounding *r, const qn_module *module, qn_error *err) {
    weight w = weight_of(r, module);
    qn_status rc = QUERN_OK;
    if (has_global_scale(r, module)) {
        if (r->global_scales[module->index] == 0) rc = share_global_scale(r, module, w.searched, err);
        w.coding.global_scale = r->global_scales[module->index];
    }
    qn_scale_search search;
    qn_observation seen = {0};
    if (w.searched) search = qn_weighted_scales(w.input, &r->out->schemes[module->index]->weights);
    if (!rc && (w.observer->kind != QN_OBSERVE_MINMAX || w.coding.unit_rows > 1)) rc = observe(&seen, &w, err);
    if (!rc)
        rc = export_weight(r, module, &w, (qn_scale_source){w.searched ? &search : NULL, .ranges = seen.ranges}, err);
    qn_observation_free(&seen);
    qn_matrix_close(&w.matrix);
    return rc;
}

static qn_status round_inputs(const qn_rounding *r, const qn_module *module, qn_error *err) {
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

qn_status qn_round_module(const qn_rounding *r, const qn_module *module, qn_error *err) {
    const qn_scheme *scheme = r->out->schemes[module->index];
    qn_status rc = fetch(r, module, err);
    if (!rc) rc = qn_export_unquantized(r->out, module, loaded_of(r, module), err);
    if (!rc && qn_scheme_is_bundled(scheme)) return qn_bundle_round(r, module, err);
    if (!rc && scheme && scheme->weights.bits) rc = round_weight(r, module, err);
    if (!rc && scheme && qn_args_need_data(&scheme->inputs)) rc = round_inputs(r, module, err);
    return rc;
}
