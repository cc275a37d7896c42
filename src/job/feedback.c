#include "job/feedback.h"

#include "method/gptq.h"

static qn_status begin_slots(const qn_rounding *r, const qn_layer *layer, qn_slot_id first, qn_slot_id end,
                             size_t expert, qn_error *err) {
    qn_status rc = QUERN_OK;
    for (qn_slot_id slot = first; !rc && slot < end; slot++) {
        const qn_module *module = layer->places[qn_place(slot, expert)];
        if (!module || !qn_plan_feeds_back(r->plan, module) || qn_hessian_of(r->hessians, module)->products) continue;
        rc = qn_hessian_begin(qn_hessian_of(r->hessians, module), r->out->device, module, err);
        if (slot < QN_EXPERT_GATE)
            qn_hessian_of(r->hessians, module)->divisors = qn_statistics_of(r->statistics, module)->divisors;
    }
    return rc;
}

qn_status qn_feedback_begin(const qn_rounding *r, const qn_layer *layer, qn_error *err) {
    return begin_slots(r, layer, QN_NO_SLOT, QN_EXPERT_GATE, 0, err);
}

/* The expert runs again, as smoothing left it, up to the input of its last Linear. */
static qn_status observe_expert(const qn_rounding *r, qn_stream *stream, size_t expert, qn_error *err) {
    const qn_layer *layer = stream->weights.layer;
    qn_hessians_free(r->hessians);
    qn_status rc = begin_slots(r, layer, QN_EXPERT_GATE, QN_SLOTS, expert, err);
    if (!rc) rc = qn_expert_fetch(&stream->weights, expert, err);
    qn_pass pass = qn_stream_pass_of(stream);
    r->hessians->next = (qn_tap){0};
    pass.tap = qn_hessians_tap(r->hessians);
    qn_expert_rows rows = qn_expert_rows_of(&stream->dispatch, expert, stream->batch_tokens, true);
    for (; !rc && qn_expert_next_rows(&rows); rc = qn_round_ask(r, err)) {
        qn_stop stop = {layer->places[qn_place(QN_EXPERT_DOWN, expert)], false};
        pass.stop = &stop;
        qn_expert_run_rows(pass, &rows);
    }
    return rc;
}

static bool expert_feeds_back(const qn_plan *plan, const qn_layer *layer, size_t expert) {
    for (qn_slot_id slot = QN_EXPERT_GATE; slot < QN_SLOTS; slot++)
        if (qn_plan_feeds_back(plan, layer->places[qn_place(slot, expert)])) return true;
    return false;
}

static qn_status smooth_expert_inputs(const qn_rounding *r, const qn_stream *stream, const qn_module *gate,
                                      qn_error *err) {
    const float *divisors = qn_statistics_of(r->statistics, gate)->divisors;
    float *factors = qn_calloc(gate->cols, sizeof *factors);
    if (!factors) return qn_fail_memory(err);
    for (size_t j = 0; j < gate->cols; j++) factors[j] = 1 / divisors[j];
    qn_table_scale_columns(stream->states.tables[QN_STATE_EXPERT_INPUT], factors);
    free(factors);
    return QUERN_OK;
}

/* Whether a Linear in this slot or a later one has the leader's input. */
static bool leads_from(const qn_module *leader, qn_slot_id slot) {
    for (; leader->layer && slot < QN_EXPERT_GATE; slot++) {
        const qn_module *module = leader->layer->places[slot];
        if (module && module->leader == leader) return true;
    }
    return false;
}

qn_status qn_feedback_round_layer(const qn_rounding *r, qn_stream *stream, bool smoothed_since, qn_error *err) {
    const qn_layer *layer = stream->weights.layer;
    const qn_module *leader = NULL;
    qn_status rc = QUERN_OK;
    for (size_t i = 0; !rc && i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        if (!module) continue;
        /* A factor is as large as its Hessian, so only one is kept. */
        if (module->kind == QN_LINEAR && module->leader == module) {
            qn_hessian *last = leader ? qn_hessian_of(r->hessians, leader) : NULL;
            if (last) (leads_from(leader, module->slot) ? qn_hessian_unfactor : qn_hessian_free)(last, stream->device);
            leader = module;
        }
        if (module->slot == QN_EXPERT_GATE && expert_feeds_back(r->plan, layer, module->expert)) {
            if (smoothed_since) rc = smooth_expert_inputs(r, stream, module, err);
            smoothed_since = false;
            if (!rc) rc = observe_expert(r, stream, module->expert, err);
        }
        if (!rc && !(rc = qn_round_ask(r, err))) rc = qn_round_module(r, module, err);
    }
    return rc;
}

qn_status qn_feedback_check_tokens(const qn_plan *plan, size_t tokens, qn_monitor *monitor, qn_error *err) {
    const qn_module *widest = NULL;
    for (const qn_module *m = plan->model->modules; m < plan->model->modules + plan->model->module_count; m++)
        if (qn_plan_feeds_back(plan, m) && !qn_module_in_tower(m) && (!widest || m->cols > widest->cols)) widest = m;
    if (!widest || !qn_gptq_lacks_tokens(tokens, widest->cols)) return QUERN_OK;
    return qn_warn(monitor, err,
                   "the data has %zu tokens, fewer than the %zu inputs of %s, so %s; give more data, or raise "
                   "--samples or --seq-len",
                   tokens, widest->cols, widest->name,
                   plan->strict   ? "GPTQ will overfit"
                   : plan->refine ? "--refine shrinks its statistics hard and gains little"
                                  : "GPTQ shrinks its statistics hard and gains little");
}

size_t qn_feedback_bytes(const qn_plan *plan, const qn_layer *layer) {
    size_t squares[QN_SLOTS] = {0}, later = 0, most = 0;
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *module = layer->places[i];
        if (module && qn_plan_feeds_back(plan, module))
            squares[module->leader->slot] = qn_mul(module->cols, module->cols);
    }
    /* Backwards, since those before an input's turn are gone by then. The experts' come after all others. */
    for (size_t slot = QN_SLOTS; slot--;) {
        if (slot + 1 == QN_EXPERT_GATE) later = 0;
        later = qn_add(later, squares[slot]);
        size_t shared = 0;
        for (size_t k = 0; squares[slot] && k < slot; k++)
            if (squares[k] && layer->places[k] && leads_from(layer->places[k], (qn_slot_id)slot))
                shared = qn_add(shared, squares[k]);
        most = qn_max(most, qn_add(qn_add(later, shared), squares[slot]));
    }
    return qn_mul(most, sizeof(float));
}
