#include "job/sites.h"

#include "method/awq.h"
#include "method/harm.h"
#include "method/smoothquant.h"

static qn_awq_grid grid_of(const qn_awq_modifier *awq) {
    switch (awq->duo_scaling) {
    case QN_DUO_ON: return (qn_awq_grid){.plain = 1, .duo = awq->n_grid - 1}; /* the plain one changes nothing */
    case QN_DUO_BOTH: return (qn_awq_grid){.plain = awq->n_grid / 2, .duo = awq->n_grid / 2};
    default: return (qn_awq_grid){.plain = awq->n_grid};
    }
}

static qn_status run_smoothquant(const qn_plan *plan, const qn_site *site, qn_error *err) {
    const qn_smoothquant_modifier *given = plan->recipe->smoothquant;
    qn_smoothquant how = {(float)given->strength, given->logarithmic, given->automatic, plan->strict};
    return qn_smoothquant_smooth(site, plan->schemes, how, err);
}

qn_status qn_sites_smooth(const qn_plan *plan, const qn_module *producer, qn_layer_weights *weights,
                          qn_statistics *statistics, qn_error *err) {
    const qn_smoothers by = plan->smoothed[producer->index];
    if (!by.awq && !by.smoothquant) return QUERN_OK;
    qn_site site = qn_site_of(producer, weights, statistics, plan->model);
    bool first = by.smoothquant && !plan->recipe->smoothquant->after_awq;
    qn_status rc = first ? run_smoothquant(plan, &site, err) : QUERN_OK;
    if (!rc && by.awq) rc = qn_awq_smooth(&site, plan->schemes, grid_of(plan->recipe->awq), err);
    return rc || first || !by.smoothquant ? rc : run_smoothquant(plan, &site, err);
}

size_t qn_sites_bytes(const qn_plan *plan, const qn_layer *layer) {
    enum { VECTORS_PER_CANDIDATE = 3 };
    size_t cols = 0, candidates = plan->recipe->awq ? plan->recipe->awq->n_grid : QN_DEFAULT_GRID;
    for (size_t i = 0; i < layer->place_count; i++) {
        const qn_module *producer = layer->places[i];
        if (producer && producer->consumers &&
            (plan->smoothed[producer->index].awq || plan->smoothed[producer->index].smoothquant))
            cols = qn_max(cols, producer->consumers->cols);
    }
    size_t bytes = qn_add(qn_mul(cols, VECTORS_PER_CANDIDATE * candidates * sizeof(float)),
                          cols ? qn_layer_factor_bytes(layer) : 0);
    return qn_sites_need_tokens(plan) ? qn_add(bytes, qn_add(qn_statistics_kept_bytes(layer), qn_harms_bytes(cols)))
                                      : bytes;
}
