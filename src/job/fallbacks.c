#include "job/fallbacks.h"

#include <math.h>
#include <string.h>

#include "job/brief.h"

enum { SPELLED_OUT = 6 }; /* so many cases get their full names and numbers */

/* The cases of one kind. */
typedef struct {
    const qn_journal *journal;
    const char *kind;
    bool *hit; /* for each module */
    qn_text text;
} listing;

static void spell_out(listing *l) {
    for (size_t i = 0; i < l->journal->fallback_count; i++) {
        const qn_fallback *f = &l->journal->fallbacks[i];
        if (!strcmp(f->kind, l->kind))
            qn_text_printf(&l->text, "%s%s (%g)", l->text.length ? ", " : "", f->module->name, f->number);
    }
}

static bool was_hit(const listing *l, const qn_module *module) { return module && l->hit[module->index]; }

/* Appends "experts 2-3,5": those of which any Linear was hit. */
static void list_experts(listing *l, qn_text *line, const qn_layer *layer) {
    size_t experts = layer->places[QN_EXPERT_GATE] ? layer->dims.routing.experts : 0, count = 0;
    size_t *numbers = qn_calloc(experts, sizeof *numbers);
    line->failed |= !numbers;
    for (size_t e = 0; numbers && e < experts; e++) {
        bool any = false;
        for (qn_slot_id slot = QN_EXPERT_GATE; slot < QN_SLOTS; slot++)
            any |= was_hit(l, layer->places[qn_place(slot, e)]);
        if (any) numbers[count++] = e;
    }
    if (count) qn_text_printf(line, "experts ");
    qn_numbers_in_brief(line, numbers, count);
    free(numbers);
}

/* A brief of names would turn the experts' numbers into '*', so they are listed by layer after it. */
static void abridge(listing *l) {
    const qn_model *model = l->journal->model;
    const char **names = qn_calloc(model->module_count, sizeof *names);
    size_t count = 0;
    for (const qn_module *module = model->modules; names && module < model->modules + model->module_count; module++)
        if (was_hit(l, module) && !(module->layer && module->slot >= QN_EXPERT_GATE)) names[count++] = module->name;
    char *brief = names ? qn_names_in_brief(names, count) : NULL;
    l->text.failed |= !brief;
    qn_text_printf(&l->text, "%s", brief ? brief : "");
    free(brief);
    free(names);
    for (size_t i = 0; i < model->dims.layers; i++) {
        qn_text line = {0};
        list_experts(l, &line, &model->layers[i]);
        l->text.failed |= line.failed;
        if (line.length) qn_text_printf(&l->text, "%slayer %zu: %s", l->text.length ? "; " : "", i, line.data);
        qn_text_free(&line);
    }
}

static bool describe(quern_fallback *out, const qn_journal *journal, const qn_fallback *first) {
    listing l = {journal, first->kind, .hit = qn_calloc(journal->model->module_count, sizeof *l.hit)};
    if (!l.hit) return false;
    *out = (quern_fallback){
        .kind = qn_strdup(first->kind), .unit = qn_strdup(first->unit), .least = first->number, .most = first->number};
    for (const qn_fallback *f = first; f < journal->fallbacks + journal->fallback_count; f++) {
        if (strcmp(f->kind, l.kind) != 0) continue;
        l.hit[f->module->index] = true;
        out->least = fmin(out->least, f->number);
        out->most = fmax(out->most, f->number);
        out->count++;
    }
    if (out->count <= SPELLED_OUT)
        spell_out(&l);
    else
        abridge(&l);
    free(l.hit);
    if (l.text.data) qn_make_printable(l.text.data);
    out->modules = l.text.data;
    return !l.text.failed && out->kind && out->unit;
}

static bool has_kind(const qn_fallbacks *fallbacks, const char *kind) {
    for (size_t i = 0; i < fallbacks->count; i++)
        if (!strcmp(fallbacks->kinds[i]->kind, kind)) return true;
    return false;
}

qn_status qn_fallbacks_gather(qn_fallbacks *out, const qn_journal *journal, qn_error *err) {
    for (size_t i = 0; i < journal->fallback_count; i++) {
        if (has_kind(out, journal->fallbacks[i].kind)) continue;
        if (!qn_reserve(&out->kinds, &out->capacity, out->count + 1, sizeof *out->kinds) ||
            !(out->kinds[out->count] = qn_calloc(1, sizeof **out->kinds)) ||
            !describe(out->kinds[out->count++], journal, &journal->fallbacks[i]))
            return qn_fail_memory(err);
    }
    return QUERN_OK;
}

void qn_fallbacks_free(qn_fallbacks *fallbacks) {
    for (size_t i = 0; i < fallbacks->count; i++) {
        free((char *)fallbacks->kinds[i]->kind);
        free((char *)fallbacks->kinds[i]->unit);
        free((char *)fallbacks->kinds[i]->modules);
        free(fallbacks->kinds[i]);
    }
    free(fallbacks->kinds);
    *fallbacks = (qn_fallbacks){0};
}
