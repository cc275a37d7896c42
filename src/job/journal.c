#include "job/journal.h"

#include <math.h>

qn_status qn_journal_begin(qn_journal *journal, const qn_model *model, qn_error *err) {
    *journal = (qn_journal){.model = model,
                            .outcomes = qn_calloc(model->module_count, sizeof *journal->outcomes),
                            .expert_tokens = qn_calloc(model->dims.layers, sizeof *journal->expert_tokens)};
    return journal->outcomes && journal->expert_tokens ? QUERN_OK : qn_fail_memory(err);
}

void qn_journal_free(qn_journal *journal) {
    for (size_t i = 0; journal->expert_tokens && i < journal->model->dims.layers; i++) free(journal->expert_tokens[i]);
    free(journal->expert_tokens);
    free(journal->outcomes);
    free(journal->fallbacks);
    *journal = (qn_journal){0};
}

void qn_journal_method(qn_journal *journal, const qn_module *module, const char *method) {
    if (journal) journal->outcomes[module->index].method = method;
}

void qn_journal_error(qn_journal *journal, const qn_module *module, qn_measure measure, double of_error,
                      double of_weight) {
    if (!journal) return;
    double error = of_error <= 0 ? 0 : sqrt(of_error / of_weight);
    qn_outcome *outcome = &journal->outcomes[module->index];
    outcome->measure = isfinite(error) ? measure : QN_UNMEASURED;
    outcome->error = isfinite(error) ? error : 0;
}

qn_status qn_journal_fallback(qn_journal *journal, qn_fallback fallback, qn_error *err) {
    if (!journal) return QUERN_OK;
    if (!qn_reserve(&journal->fallbacks, &journal->fallback_capacity, journal->fallback_count + 1, sizeof fallback))
        return qn_fail_memory(err);
    if (!fallback.unit) fallback.unit = "";
    journal->fallbacks[journal->fallback_count++] = fallback;
    return QUERN_OK;
}

size_t *qn_journal_expert_tokens(qn_journal *journal, const qn_layer *layer) {
    size_t **tokens = &journal->expert_tokens[layer->index];
    if (!*tokens) *tokens = qn_calloc(layer->dims.routing.experts, sizeof **tokens);
    return *tokens;
}

qn_status qn_journal_routing(qn_journal *journal, const qn_layer *layer, const qn_dispatch *dispatch, qn_error *err) {
    if (!journal || !layer->places[QN_EXPERT_GATE]) return QUERN_OK;
    size_t *tokens = qn_journal_expert_tokens(journal, layer);
    if (!tokens) return qn_fail_memory(err);
    for (size_t e = 0; e < layer->dims.routing.experts; e++) tokens[e] = qn_dispatch_count(dispatch, e);
    return QUERN_OK;
}
