#include "job/resume/findings.h"

#include <string.h>

_Static_assert((int)QN_MAX_MIXED == (int)QN_SAVED_COSTS, "more schemes in a mix need a new format of the record");

static uint64_t word_of(qn_record *r, const char *word, bool *failed) {
    size_t i = 0;
    while (i < r->words.count && strcmp(r->words.items[i], word) != 0) i++;
    *failed |= i == r->words.count && !qn_strings_add(&r->words, word);
    return i;
}

static void put_routing(qn_record *r, const qn_journal *journal) {
    for (size_t layer = 0; layer < journal->model->dims.layers; layer++) {
        const size_t *tokens = journal->expert_tokens[layer];
        for (size_t e = 0; tokens && e < journal->model->layers[layer].dims.routing.experts; e++)
            qn_text_append(&r->routing, &(qn_saved_routing){layer, e, tokens[e]}, sizeof(qn_saved_routing));
    }
}

bool qn_record_put_findings(qn_record *r, const qn_journal *journal, const qn_mix *mix) {
    bool failed = false;
    for (size_t i = 0; i < journal->model->module_count; i++) {
        const qn_outcome *o = &journal->outcomes[i];
        if (!o->method) continue;
        qn_saved_outcome saved = {i, word_of(r, o->method, &failed), o->measure, o->error};
        qn_text_append(&r->outcomes, &saved, sizeof saved);
    }
    for (size_t i = 0; i < journal->fallback_count; i++) {
        const qn_fallback *f = &journal->fallbacks[i];
        uint64_t kind = word_of(r, f->kind, &failed), unit = word_of(r, f->unit, &failed);
        qn_text_append(&r->fallbacks, &(qn_saved_fallback){f->module->index, kind, unit, f->number},
                       sizeof(qn_saved_fallback));
    }
    put_routing(r, journal);
    for (size_t i = 0; i < mix->set_count; i++) {
        qn_saved_set saved = {.ends_track = mix->sets[i].ends_track};
        memcpy(saved.kl, mix->sets[i].kl, sizeof saved.kl);
        qn_text_append(&r->sets, &saved, sizeof saved);
    }
    r->numbers.measured_tokens = mix->measured_tokens;
    return !failed;
}

static bool fits_routing(const qn_record *r, const qn_model *model) {
    const qn_saved_routing *routing = QN_SAVED_ITEMS(r->routing, qn_saved_routing);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->routing, qn_saved_routing); i++) {
        const qn_layer *layer = routing[i].layer < model->dims.layers ? &model->layers[routing[i].layer] : NULL;
        if (!layer || !layer->places[QN_EXPERT_GATE] || routing[i].expert >= layer->dims.routing.experts) return false;
    }
    return true;
}

bool qn_record_fits(const qn_record *r, const qn_model *model, const qn_mix *mix) {
    const qn_milestone *at = &r->numbers.at;
    bool fits = QN_SAVED_COUNT(r->sets, qn_saved_set) == mix->set_count && at->modules <= model->module_count &&
                (at->phase == QN_PHASE_ROUNDING || at->layers <= model->tower.layer_count + model->dims.layers) &&
                (at->phase != QN_PHASE_MEASURING || mix->set_count);
    const qn_saved_outcome *outcomes = QN_SAVED_ITEMS(r->outcomes, qn_saved_outcome);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->outcomes, qn_saved_outcome); i++)
        fits &= outcomes[i].module < model->module_count && outcomes[i].measure <= QN_HESSIAN_ERROR;
    const qn_saved_fallback *fallbacks = QN_SAVED_ITEMS(r->fallbacks, qn_saved_fallback);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->fallbacks, qn_saved_fallback); i++)
        fits &= fallbacks[i].module < model->module_count;
    return fits && fits_routing(r, model);
}

void qn_record_take_costs(qn_mix *mix, const qn_record *r) {
    const qn_saved_set *saved = QN_SAVED_ITEMS(r->sets, qn_saved_set);
    for (size_t i = 0; i < mix->set_count; i++) {
        memcpy(mix->sets[i].kl, saved[i].kl, sizeof saved[i].kl);
        mix->sets[i].ends_track = saved[i].ends_track;
    }
    mix->measured_tokens = r->numbers.measured_tokens;
}

qn_status qn_record_take_journal(qn_journal *journal, const qn_record *r, qn_error *err) {
    const qn_model *model = journal->model;
    char *const *words = r->words.items;
    const qn_saved_outcome *o = QN_SAVED_ITEMS(r->outcomes, qn_saved_outcome);
    for (size_t i = 0; i < QN_SAVED_COUNT(r->outcomes, qn_saved_outcome); i++)
        journal->outcomes[o[i].module] = (qn_outcome){words[o[i].method], (qn_measure)o[i].measure, o[i].error};
    qn_status rc = QUERN_OK;
    const qn_saved_fallback *f = QN_SAVED_ITEMS(r->fallbacks, qn_saved_fallback);
    for (size_t i = 0; !rc && i < QN_SAVED_COUNT(r->fallbacks, qn_saved_fallback); i++)
        rc = qn_journal_fallback(
            journal, (qn_fallback){&model->modules[f[i].module], words[f[i].kind], f[i].number, words[f[i].unit]}, err);
    const qn_saved_routing *routing = QN_SAVED_ITEMS(r->routing, qn_saved_routing);
    for (size_t i = 0; !rc && i < QN_SAVED_COUNT(r->routing, qn_saved_routing); i++) {
        size_t *tokens = qn_journal_expert_tokens(journal, &model->layers[routing[i].layer]);
        if (!tokens) return qn_fail_memory(err);
        tokens[routing[i].expert] = routing[i].tokens;
    }
    return rc;
}
