/* Tokens per expert: a map with a row for each layer. One path draws all cells of a shade, which keeps it small. */
#include "job/report/parts.h"

enum { STARVED, SHADES = 6, MOST_HEIGHT = 420, MOST_ROW_HEIGHT = 22, LEAST_ROW_HEIGHT = 4 };

static size_t experts_in(const qn_report *r, size_t layer) {
    return r->run.journal->expert_tokens[layer] ? r->model->layers[layer].dims.routing.experts : 0;
}

static size_t shade_of(size_t tokens, double even_share) {
    static const double bounds[SHADES - 2] = {0.25, 0.5, 1, 2};
    if (tokens < QN_FEW_TOKENS) return STARVED;
    size_t shade = 1;
    while (shade < SHADES - 1 && (double)tokens >= bounds[shade - 1] * even_share) shade++;
    return shade;
}

static void draw_cells(qn_text *out, const qn_report *r, size_t layer, size_t shade) {
    const size_t *tokens = r->run.journal->expert_tokens[layer];
    size_t experts = experts_in(r, layer);
    double even_share = 0;
    for (size_t e = 0; e < experts; e++) even_share += (double)tokens[e] / (double)experts;
    for (size_t first = 0, end = 0; first < experts; first = ++end) {
        while (end < experts && shade_of(tokens[end], even_share) == shade) end++;
        if (end > first) qn_text_printf(out, "M%zu %zu.5h%zu", first, layer, end - first);
    }
}

static void draw_map(qn_text *out, const qn_report *r, size_t layers, size_t experts) {
    size_t row_height = qn_min(qn_max(MOST_HEIGHT / layers, LEAST_ROW_HEIGHT), MOST_ROW_HEIGHT);
    qn_text_printf(out,
                   "<figure><svg class=\"plot\" style=\"height:%zupx\" role=\"img\" aria-label=\"Tokens per expert\">"
                   "<svg class=\"map\" viewBox=\"0 0 %zu %zu\" preserveAspectRatio=\"none\">\n",
                   row_height * layers, experts, layers);
    for (size_t shade = SHADES; shade--;) { /* the starved last, where cells are narrower than a pixel */
        qn_text_printf(out, "<path class=\"e%zu\" d=\"", shade);
        for (size_t layer = 0; layer < layers; layer++) draw_cells(out, r, layer, shade);
        qn_text_printf(out, "\"/>\n");
    }
    qn_text_printf(out, "</svg>");
    for (size_t layer = 0; layer < layers; layer += qn_axis_step(layers))
        qn_text_printf(out, "<text class=\"y\" x=\"-5\" y=\"%.2f%%\">%zu</text>",
                       100 * ((double)layer + 0.5) / (double)layers, layer);
    for (size_t e = 0; e < experts; e += qn_axis_step(experts))
        qn_text_printf(out, "<text class=\"x\" x=\"%.2f%%\" y=\"100%%\" dy=\"14\">%zu</text>",
                       100 * ((double)e + 0.5) / (double)experts, e);
    qn_text_printf(out, "</svg></figure>\n");
}

static void list_layer(qn_text *out, const qn_report *r, size_t layer) {
    const size_t *tokens = r->run.journal->expert_tokens[layer];
    size_t fewest = SIZE_MAX, most = 0, starved = 0;
    for (size_t e = 0; e < experts_in(r, layer); e++) {
        fewest = qn_min(fewest, tokens[e]);
        most = qn_max(most, tokens[e]);
        starved += tokens[e] < QN_FEW_TOKENS;
    }
    qn_text_printf(out, "<tr><th>%zu</th><td>%zu</td><td>%zu</td><td>%zu</td></tr>\n", layer, fewest, most, starved);
}

void qn_page_experts(qn_text *out, const qn_report *r) {
    size_t layers = r->model->dims.layers, experts = 0;
    for (size_t layer = 0; layer < layers; layer++) experts = qn_max(experts, experts_in(r, layer));
    if (!layers || !experts) return;
    qn_text_printf(out, "<ul class=\"legend\"><li><i class=\"e0\"></i>under %d tokens</li>", QN_FEW_TOKENS);
    qn_html_key(out, "e1", "under 1/4 of an even share");
    qn_html_key(out, "e2", "1/4 to 1/2");
    qn_html_key(out, "e3", "1/2 to 1");
    qn_html_key(out, "e4", "1 to 2");
    qn_html_key(out, "e5", "2 or more");
    qn_text_printf(out, "</ul>\n");
    draw_map(out, r, layers, experts);
    qn_text_printf(out,
                   "<details><summary>Tokens by layer</summary><table><thead><tr><th>Layer</th><td>Fewest</td>"
                   "<td>Most</td><td>Experts under %d</td></tr></thead>\n",
                   QN_FEW_TOKENS);
    for (size_t layer = 0; layer < layers; layer++)
        if (experts_in(r, layer)) list_layer(out, r, layer);
    qn_text_printf(out, "</table></details>\n");
}
