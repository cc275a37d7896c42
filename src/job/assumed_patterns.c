/* Patterns for the modules of a model whose names may differ among the file, transformers and vLLM, mostly in their
 * first words. Patterns allow for that, stay few however many experts there are, and unlike the class Linear they leave
 * alone what quern has not seen. */
#include <ctype.h>
#include <string.h>

#include "job/assumed.h"
#include "model/assumed.h"

enum { LAYERS_PER_PATTERN = 256 };
static const char ANY_NUMBER[] = "\\d+";

/* A name as a pattern, in pieces: `before` its first number, which is `layer`, and after it. */
typedef struct {
    const qn_module *module;
    qn_word layer; /* empty if the name has no number */
    qn_text before, after_any, after_exact;
    const char *after; /* one of the two */
    bool chosen, every_layer;
} entry;

static void put(qn_text *out, const char *text) { qn_text_append(out, text, strlen(text)); }

static void put_word(qn_text *out, const qn_module *module, qn_word word) {
    const char *other = qn_word_respelt(module, word);
    /* Where the values are the keys, vLLM still looks for a v_proj. */
    if (qn_module_lacks_values(module) && qn_word_among(word, "k_proj")) other = "v_proj";
    /* In some models vLLM does not know what an MLP's fused Linear is made of. */
    if (module->slot == QN_GATE && !word.text[word.length]) other = module->fused_as;
    if (other) put(out, "(");
    for (const char *c = word.text; c < word.text + word.length; c++) {
        if (!isalnum((unsigned char)*c) && *c != '_') put(out, "\\");
        qn_text_append(out, c, 1);
    }
    if (other) qn_text_printf(out, "|%s)", other);
}

/* Leaves `word` at the first number. False if there is none. */
static bool put_start(qn_text *out, const qn_module *module, qn_word *word) {
    const char *first = word->text;
    put(out, "");
    do {
        const char *dot = word->text[word->length] ? "\\." : "";
        if (qn_word_is_number(*word)) return true;
        if (word->text != first && *dot && qn_word_among(*word, "model vision_model")) {
            if (!qn_starts_with(first, "vision_tower.vision_model."))
                qn_text_printf(out, "(%.*s\\.)?", (int)word->length, word->text);
            continue;
        }
        put_word(out, module, *word);
        put(out, dot);
        if (*dot && qn_word_among(*word, "vision_tower")) put(out, "(vision_model\\.)?");
    } while (qn_word_next(word));
    return false;
}

static void put_end(qn_text *out, const qn_module *module, qn_word word, bool exact) {
    while (qn_word_next(&word)) {
        put(out, "\\.");
        if (!exact && qn_word_is_number(word))
            put(out, ANY_NUMBER);
        else
            put_word(out, module, word);
    }
    put(out, "$");
}

static bool fill_entry(entry *e, const qn_model *model, const qn_module *module, bool chosen) {
    qn_word word = qn_word_at(qn_core_name(model, module->name));
    *e = (entry){.module = module, .layer = {"", 0}, .chosen = chosen};
    if (put_start(&e->before, module, &word)) e->layer = word;
    put_end(&e->after_any, module, word, false);
    put_end(&e->after_exact, module, word, true);
    e->after = e->after_any.data;
    return !e->before.failed && !e->after_any.failed && !e->after_exact.failed;
}

static int compare_forms(const entry *a, const entry *b) {
    int order = strcmp(a->before.data, b->before.data);
    if (!order) order = !a->layer.length - !b->layer.length;
    return order ? order : strcmp(a->after, b->after);
}

static int compare_entries(const entry *a, const entry *b) {
    int order = compare_forms(a, b);
    if (!order) order = (a->layer.length > b->layer.length) - (a->layer.length < b->layer.length);
    return order ? order : memcmp(a->layer.text, b->layer.text, a->layer.length);
}

static int compare_for_sort(const void *a, const void *b) { return compare_entries(a, b); }

/* Where the entries that are like the first end. `mixed` tells whether only some of them are chosen. */
static entry *run_end(entry *first, const entry *end, int (*compare)(const entry *, const entry *), bool *mixed) {
    entry *e = first;
    for (*mixed = false; e < end && !compare(first, e); e++) *mixed |= e->chosen != first->chosen;
    return e;
}

static bool leaves_keys_as_values(const entry *entries, size_t count) {
    for (const entry *e = entries; e < entries + count; e++)
        if (!e->chosen && qn_module_lacks_values(e->module)) return true;
    return false;
}

/* A pattern that was widened to v_proj must keep to its own layers, since others have a real one. So must those for
 * the other keys and values, if they would catch such a module that is not chosen. */
static bool keeps_to_its_layers(const qn_module *module, bool some_left) {
    bool rival = module->duty == QN_DUTY_DECODER &&
                 (qn_ends_with(module->name, "k_proj") || qn_ends_with(module->name, "v_proj"));
    return qn_module_lacks_values(module) || (some_left && rival);
}

/* Numbers are spelt out only where they decide. */
static void generalize(entry *entries, size_t count) {
    bool mixed, some_left = leaves_keys_as_values(entries, count);
    qsort(entries, count, sizeof *entries, compare_for_sort);
    for (entry *first = entries, *end; first < entries + count; first = end) {
        end = run_end(first, entries + count, compare_forms, &mixed);
        for (entry *e = first; e < end; e++) e->every_layer = !mixed && !keeps_to_its_layers(e->module, some_left);
    }
    for (entry *first = entries, *end; first < entries + count; first = end) {
        end = run_end(first, entries + count, compare_entries, &mixed);
        for (entry *e = first; mixed && e < end; e++) e->after = e->after_exact.data;
    }
    qsort(entries, count, sizeof *entries, compare_for_sort);
}

/* Keeps one of each run of equal chosen entries in `picked`. */
static qn_status pick(const entry **picked, size_t *picks, entry *entries, size_t count, qn_error *err) {
    bool mixed;
    for (entry *first = entries, *end; first < entries + count; first = end) {
        end = run_end(first, entries + count, compare_entries, &mixed);
        if (mixed)
            return qn_fail(err, QUERN_EUNSUPPORTED,
                           "%s and %s: loaders may take one name for the other; treat them alike in the recipe",
                           first->module->name, first[1].module->name);
        if (first->chosen) picked[(*picks)++] = first;
    }
    return QUERN_OK;
}

static bool add_pattern(qn_strings *out, const char *wrappers, const entry *const *run, size_t count) {
    qn_text text = {0};
    qn_text_printf(&text, "re:((");
    for (const char *c = wrappers; *c; c++) qn_text_printf(&text, "%c", *c == ' ' ? '|' : *c);
    qn_text_printf(&text, ")\\.)*%s", run[0]->before.data);
    if (run[0]->layer.length && run[0]->every_layer) qn_text_printf(&text, "%s", ANY_NUMBER);
    for (size_t i = 0; i < count && !run[0]->every_layer; i++)
        qn_text_printf(&text, "%c%.*s%s", i ? '|' : '(', (int)run[i]->layer.length, run[i]->layer.text,
                       i + 1 == count ? ")" : "");
    qn_text_printf(&text, "%s", run[0]->after);
    bool added = !text.failed && qn_strings_add(out, text.data);
    qn_text_free(&text);
    return added;
}

static qn_status add_patterns(qn_strings *out, const char *wrappers, entry *entries, size_t count, qn_error *err) {
    size_t picks = 0;
    const entry **picked = qn_calloc(count, sizeof *picked);
    qn_status rc = picked ? pick(picked, &picks, entries, count, err) : qn_fail_memory(err);
    for (size_t first = 0, end; !rc && first < picks; first = end) {
        size_t limit = picked[first]->every_layer ? picks : qn_min(picks, first + LAYERS_PER_PATTERN);
        for (end = first + 1; end < limit && !compare_forms(picked[first], picked[end]);) end++;
        if (!add_pattern(out, wrappers, picked + first, end - first)) rc = qn_fail_memory(err);
    }
    free(picked);
    return rc;
}

qn_status qn_assumed_patterns(qn_strings *out, const qn_model *model, const bool *chosen, qn_error *err) {
    size_t count = model->module_count;
    if (!memchr(chosen, true, count)) return QUERN_OK;
    entry *entries = qn_calloc(count, sizeof *entries);
    if (!entries) return qn_fail_memory(err);
    bool filled = true;
    for (size_t i = 0; filled && i < count; i++) filled = fill_entry(&entries[i], model, &model->modules[i], chosen[i]);
    if (filled) generalize(entries, count);
    qn_status rc = filled ? add_patterns(out, model->wrappers, entries, count, err) : qn_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        qn_text_free(&entries[i].before);
        qn_text_free(&entries[i].after_any);
        qn_text_free(&entries[i].after_exact);
    }
    free(entries);
    return rc;
}
