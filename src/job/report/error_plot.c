/* Error by layer: a small plot for each kind of module, all on one scale. Kinds and layers are read from the names, so
 * towers and unknown families have them too. Positions are percentages, which keeps labels legible at any width. */
#include <math.h>
#include <string.h>

#include "job/report/parts.h"

enum { MOST_PLOTS = 48, LONGEST_NUMBER = 6, LARGEST_LISTED = 10 };

/* "model.layers.3.mlp.experts.7.up_proj" has a stack, a layer, and the kind "mlp.experts.*.up_proj". */
typedef struct {
    size_t module, plot, layer;
    double error;
} point;

typedef struct {
    const qn_report *report;
    point *points;
    size_t count, unplotted;
    qn_strings titles; /* of the plots: the stack, a tab and the kind */
    double top;
} chart;

static size_t number_length(const char *part) {
    size_t length = strspn(part, "0123456789");
    return length <= LONGEST_NUMBER && part[length] == '.' ? length : 0;
}

/* False if the name has no layer. */
static bool split_name(qn_text *title, size_t *layer, const char *name) {
    bool found = false;
    for (const char *at = name; *at; at++) {
        size_t length = *at == '.' ? number_length(at + 1) : 0;
        if (!length) {
            qn_text_append(title, *at == '\t' ? "?" : at, 1);
        } else if (found) {
            qn_text_printf(title, ".*");
            at += length;
        } else {
            *layer = strtoul(at + 1, NULL, 10);
            qn_text_printf(title, "\t");
            at += length + 1;
            found = true;
        }
    }
    return found;
}

static bool add_point(chart *c, size_t module) {
    point p = {.module = module, .error = qn_outcome_of(c->report, module)->error};
    qn_text title = {0};
    bool in_layer = split_name(&title, &p.layer, c->report->model->modules[module].name), ok = !title.failed;
    while (ok && in_layer && p.plot < c->titles.count && strcmp(c->titles.items[p.plot], title.data) != 0) p.plot++;
    if (ok && in_layer && p.plot < MOST_PLOTS) {
        ok = p.plot < c->titles.count || qn_strings_add(&c->titles, title.data);
        c->points[c->count++] = p;
        c->top = fmax(c->top, p.error);
    } else {
        c->unplotted += in_layer;
    }
    qn_text_free(&title);
    return ok;
}

static int compare_points(const void *first, const void *second) {
    const point *a = first, *b = second;
    if (a->plot != b->plot) return a->plot < b->plot ? -1 : 1;
    if (a->layer != b->layer) return a->layer < b->layer ? -1 : 1;
    if (a->error != b->error) return a->error < b->error ? -1 : 1;
    return (a->module > b->module) - (a->module < b->module);
}

/* The next number whose half is round too. */
static double round_up(double value) {
    static const double steps[] = {1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10};
    double decade = pow(10, floor(log10(value)));
    size_t i = 0;
    while (i + 1 < QN_COUNT(steps) && steps[i] * decade < value) i++;
    return steps[i] * decade;
}

/* Plots of one stack have the same layers, though a kind may be missing from some. */
static size_t layers_of(const chart *c, size_t plot) {
    const char *title = c->titles.items[plot];
    size_t stack = strcspn(title, "\t") + 1, layers = 0;
    for (const point *p = c->points; p < c->points + c->count; p++)
        if (p->layer >= layers && !strncmp(c->titles.items[p->plot], title, stack)) layers = p->layer + 1;
    return layers;
}

static void draw_axes(qn_text *out, const chart *c, size_t layers) {
    for (int i = 0; i <= 2; i++)
        qn_text_printf(out,
                       "<line class=\"rule\" x2=\"100%%\" y1=\"%d%%\" y2=\"%d%%\"/>"
                       "<text class=\"y\" x=\"-5\" y=\"%d%%\">%.3g%%</text>",
                       50 * i, 50 * i, 50 * i, c->top * 50 * (2 - i));
    for (size_t layer = 0; layer < layers; layer += qn_axis_step(layers))
        qn_text_printf(out, "<text class=\"x\" x=\"%.2f%%\" y=\"100%%\" dy=\"14\">%zu</text>",
                       100 * ((double)layer + 0.5) / (double)layers, layer);
}

/* The points of one layer, sorted: a bar for their median, and behind it a pale one for the largest. */
static void draw_layer(qn_text *out, const chart *c, const point *points, size_t count, size_t layers) {
    const point *median = &points[count / 2], *largest = &points[count - 1];
    double slot = 100 / (double)layers;
    qn_text_printf(out, "<g class=\"s%zu\"><title>layer %zu: %.3g%%",
                   c->report->scheme_of[median->module] % QN_SCHEME_COLOURS, points->layer, 100 * median->error);
    if (count > 1) qn_text_printf(out, " (median of %zu), at most %.3g%%", count, 100 * largest->error);
    qn_text_printf(out, "</title>");
    for (size_t pale = count > 1 ? 2 : 1; pale--;) {
        double height = 100 * (pale ? largest : median)->error / c->top;
        qn_text_printf(out, "<rect%s x=\"%.2f%%\" y=\"%.1f%%\" width=\"%.2f%%\" height=\"%.1f%%\"/>",
                       pale ? " class=\"pale\"" : "", slot * ((double)points->layer + 0.12), 100 - height, slot * 0.76,
                       height);
    }
    qn_text_printf(out, "</g>");
}

/* Returns the first point of the next plot. */
static const point *draw_plot(qn_text *out, const chart *c, const point *first) {
    const point *end = c->points + c->count, *next = first;
    size_t plot = first->plot, layers = layers_of(c, plot);
    char *title = c->titles.items[plot], *tab = title + strcspn(title, "\t");
    qn_text_printf(out, "<figure><figcaption><b>");
    qn_html_text(out, tab + 1);
    qn_text_printf(out, "</b> <span>");
    *tab = '\0';
    qn_html_text(out, title);
    *tab = '\t';
    qn_text_printf(out, "</span></figcaption><svg class=\"plot\" role=\"img\" aria-label=\"Error by layer\">");
    draw_axes(out, c, layers);
    for (; first < end && first->plot == plot; first = next) {
        while (next < end && next->plot == plot && next->layer == first->layer) next++;
        draw_layer(out, c, first, (size_t)(next - first), layers);
    }
    qn_text_printf(out, "</svg></figure>\n");
    return first;
}

static void draw_legend(qn_text *out, const chart *c) {
    qn_text_printf(out, "<ul class=\"legend\">");
    for (size_t i = 0; i < c->report->contents->scheme_count; i++) {
        size_t p = 0;
        while (p < c->count && c->report->scheme_of[c->points[p].module] != i) p++;
        char class_name[] = {'s', (char)('0' + i % QN_SCHEME_COLOURS), '\0'};
        if (p < c->count) qn_html_key(out, class_name, c->report->contents->schemes[i]->name);
    }
    bool grouped = false;
    for (const point *p = c->points + 1; p < c->points + c->count; p++)
        grouped |= p->plot == p[-1].plot && p->layer == p[-1].layer;
    if (grouped) qn_html_key(out, "s0 pale", "the worst expert, above the median one");
    qn_text_printf(out, "</ul>\n");
}

void qn_page_errors(qn_text *out, const qn_report *r) {
    chart c = {r, qn_calloc(r->model->module_count, sizeof(point)), .top = 1e-6};
    bool ok = c.points;
    for (size_t i = 0; ok && i < r->model->module_count; i++) ok = !qn_outcome_of(r, i)->measure || add_point(&c, i);
    out->failed |= !ok;
    if (ok && c.count) {
        qsort(c.points, c.count, sizeof(point), compare_points);
        c.top = round_up(c.top);
        draw_legend(out, &c);
        qn_text_printf(out, "<div class=\"plots\">\n");
        for (const point *p = c.points; p < c.points + c.count;) p = draw_plot(out, &c, p);
        qn_text_printf(out, "</div>\n");
    }
    if (c.unplotted) qn_text_printf(out, "<p>%zu modules of further kinds are in the JSON.</p>\n", c.unplotted);
    qn_strings_free(&c.titles);
    free(c.points);
}

static void list_module(qn_text *out, const qn_report *r, size_t module) {
    const qn_outcome *outcome = qn_outcome_of(r, module);
    qn_text_printf(out, "<tr><th>");
    qn_html_text(out, r->model->modules[module].name);
    qn_text_printf(out, " <span>");
    qn_html_text(out, qn_scheme_name_of(r, module));
    if (outcome->method) qn_text_printf(out, ", %s", outcome->method);
    qn_text_printf(out, "</span></th><td>%#.3g%%</td></tr>\n", 100 * outcome->error);
}

void qn_page_largest_errors(qn_text *out, const qn_report *r) {
    size_t listed[LARGEST_LISTED + 1], count = 0;
    for (size_t i = 0; i < r->model->module_count; i++) {
        if (!qn_outcome_of(r, i)->measure) continue;
        size_t at = count;
        for (; at && qn_outcome_of(r, listed[at - 1])->error < qn_outcome_of(r, i)->error; at--)
            listed[at] = listed[at - 1];
        listed[at] = i;
        count += count < LARGEST_LISTED;
    }
    for (size_t i = 0; i < count; i++) list_module(out, r, listed[i]);
    /* The head and the embedding are in no plot. */
    for (const qn_module *module = r->model->modules; module < r->model->modules + r->model->module_count; module++) {
        size_t at = 0;
        while (at < count && listed[at] != module->index) at++;
        bool is_end = module == r->model->head || module == r->model->embedding;
        if (is_end && at == count && qn_outcome_of(r, module->index)->measure) list_module(out, r, module->index);
    }
}
