/* quern_report.html: fills in page.html. There {{name}} stands for a part, and what lies between {{if name}} and
 * {{end}} stays only if the condition holds. Those do not nest. */
#include <string.h>

#include "job/report/parts.h"

extern const unsigned char qn_report_template[];

static void escape(qn_text *out, const char *text) {
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            qn_text_printf(out, "&#%d;", *text);
        else
            qn_text_append(out, text, 1);
    }
}

void qn_html_text(qn_text *out, const char *text) {
    char *printable = qn_strdup(text);
    out->failed |= !printable;
    if (!printable) return;
    qn_make_printable(printable);
    escape(out, printable);
    free(printable);
}

void qn_html_key(qn_text *out, const char *class_name, const char *label) {
    qn_text_printf(out, "<li><i class=\"%s\"></i>", class_name);
    qn_html_text(out, label);
    qn_text_printf(out, "</li>");
}

size_t qn_axis_step(size_t count) {
    enum { MOST_LABELS = 8 };
    size_t step = 1;
    for (size_t i = 0; step * MOST_LABELS < count; i++) step = i % 3 == 1 ? step * 5 / 2 : step * 2;
    return step;
}

static void wrap(qn_text *out, const char *before, const char *text, const char *after) {
    qn_text_printf(out, "%s", before);
    qn_html_text(out, text);
    qn_text_printf(out, "%s", after);
}

static void show_fact(qn_text *out, const char *label, const char *value) {
    wrap(out, "<div><dt>", label, "</dt>");
    wrap(out, "<dd>", value, "</dd></div>\n");
}

static void put_source(qn_text *out, const qn_report *r) { qn_html_text(out, r->source); }
static void put_settings(qn_text *out, const qn_report *r) { qn_show_settings(out, r, show_fact); }
static void put_scores(qn_text *out, const qn_report *r) { qn_show_scores(out, r, show_fact); }

static void put_maker(qn_text *out, const qn_report *r) {
    qn_text_printf(out, "%s by quern " QUERN_VERSION,
                   r->is_bundle ? "A bundle (not compressed-tensors)" : "A compressed-tensors checkpoint");
}

static void put_recipe(qn_text *out, const qn_report *r) {
    out->failed |= r->recipe_text.failed;
    escape(out, r->recipe_text.data);
}

static void put_sizes(qn_text *out, const qn_report *r) {
    size_t rest = r->run.bytes;
    for (size_t i = 0; i < r->contents->scheme_count; i++) {
        const quern_scheme_use *use = r->contents->schemes[i];
        wrap(out, "<tr class=\"lead\"><th>", use->name, "</th>");
        qn_text_printf(out, "<td>%zu</td><td>%.2f</td><td>", use->module_count, qn_bits_per_weight(use));
        qn_say_bytes(out, use->bytes);
        wrap(out, "</td></tr>\n<tr><td colspan=\"4\" class=\"note\">", use->modules, "</td></tr>\n");
        rest -= qn_min(rest, use->bytes);
    }
    qn_text_printf(out, "<tr><th>all else</th><td></td><td></td><td>");
    qn_say_bytes(out, rest);
    qn_text_printf(out, "</td></tr>\n");
}

static void put_notes(qn_text *out, const qn_report *r) {
    enum { LONGEST_OPEN = 400 };
    for (size_t i = 0; i < r->warnings.count; i++) wrap(out, "<li>", r->warnings.items[i], "</li>\n");
    for (size_t i = 0; i < r->run.fallbacks->count; i++) {
        const quern_fallback *f = r->run.fallbacks->kinds[i];
        qn_text_printf(out, "<li><details%s>", strlen(f->modules) <= LONGEST_OPEN ? " open" : "");
        wrap(out, "<summary><b>", f->kind, "</b>");
        qn_text_printf(out, " (%g", f->least);
        if (f->most > f->least) qn_text_printf(out, " to %g", f->most);
        wrap(out, *f->unit ? " " : "", f->unit, ")");
        qn_text_printf(out, " in %zu module%s</summary>", f->count, qn_plural(f->count));
        wrap(out, "<p class=\"note\">", f->modules, "</p></details></li>\n");
    }
}

static bool is_named(qn_span name, const char *word) {
    return strlen(word) == name.length && !strncmp(name.data, word, name.length);
}

static void put_part(qn_text *out, const qn_report *r, qn_span name) {
    static const struct {
        const char *name;
        void (*put)(qn_text *out, const qn_report *r);
    } parts[] = {{"source", put_source},      {"maker", put_maker},       {"settings", put_settings},
                 {"scores", put_scores},      {"recipe", put_recipe},     {"sizes", put_sizes},
                 {"notes", put_notes},        {"errors", qn_page_errors}, {"largest", qn_page_largest_errors},
                 {"experts", qn_page_experts}};
    for (size_t i = 0; i < QN_COUNT(parts); i++)
        if (is_named(name, parts[i].name)) parts[i].put(out, r);
}

static bool uses(const qn_report *r, qn_measure measure) {
    for (size_t i = 0; i < r->model->module_count; i++)
        if (qn_outcome_of(r, i)->measure == measure) return true;
    return false;
}

static bool holds(const qn_report *r, qn_span name) {
    bool routed = false, noted = r->warnings.count || r->run.fallbacks->count;
    for (size_t i = 0; i < r->model->dims.layers; i++) routed |= r->run.journal->expert_tokens[i] != NULL;
    if (is_named(name, "if rejected")) return r->run.rejected;
    if (is_named(name, "if scored")) return r->run.trial->scored;
    if (is_named(name, "if unscored")) return !r->run.trial->scored;
    if (is_named(name, "if noted")) return noted;
    if (is_named(name, "if unnoted")) return !noted;
    if (is_named(name, "if routed")) return routed;
    if (is_named(name, "if recipe")) return r->recipe_text.length;
    if (is_named(name, "if weight")) return uses(r, QN_WEIGHT_ERROR);
    if (is_named(name, "if diagonal")) return uses(r, QN_DIAGONAL_ERROR);
    if (is_named(name, "if hessian")) return uses(r, QN_HESSIAN_ERROR);
    return uses(r, QN_WEIGHT_ERROR) || uses(r, QN_DIAGONAL_ERROR) || uses(r, QN_HESSIAN_ERROR); /* if measured */
}

void qn_report_page(qn_text *out, const qn_report *r) {
    const char *text = (const char *)qn_report_template;
    bool shown = true;
    for (const char *open, *close; (open = strstr(text, "{{")) && (close = strstr(open, "}}")); text = close + 2) {
        qn_span name = {open + 2, (size_t)(close - open) - 2};
        if (shown) qn_text_append(out, text, (size_t)(open - text));
        if (qn_starts_with(name.data, "if "))
            shown = holds(r, name);
        else if (is_named(name, "end"))
            shown = true;
        else if (shown)
            put_part(out, r, name);
    }
    qn_text_printf(out, "%s", text);
}
