#include "job/starved.h"

qn_status qn_starved_report(qn_journal *journal, const qn_scheme *const *schemes, qn_monitor *monitor, qn_error *err) {
    const qn_model *model = journal->model;
    size_t count = 0;
    for (const qn_layer *layer = model->layers; layer && layer < model->layers + model->dims.layers; layer++) {
        const size_t *tokens = journal->expert_tokens[layer->index];
        for (size_t e = 0; tokens && e < layer->dims.routing.experts; e++) {
            size_t before = journal->fallback_count;
            for (qn_slot_id slot = QN_EXPERT_GATE; tokens[e] < QN_FEW_TOKENS && slot < QN_SLOTS; slot++) {
                qn_fallback fallback = {layer->places[qn_place(slot, e)], "borrowed statistics", (double)tokens[e],
                                        "tokens"};
                qn_status rc = schemes[fallback.module->index] ? qn_journal_fallback(journal, fallback, err) : QUERN_OK;
                if (rc) return rc;
            }
            count += journal->fallback_count > before;
        }
    }
    if (!count) return QUERN_OK;
    return qn_warn(monitor, err,
                   "experts that saw fewer than %d tokens borrow their layer's statistics; more data, or more varied, "
                   "would reach these %zu",
                   QN_FEW_TOKENS, count);
}
