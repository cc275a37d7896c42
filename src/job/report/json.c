/* quern_report.json, written as text: a tree of 50,000 modules would take more memory than a run without data. */
#include <inttypes.h>
#include <math.h>

#include "job/report/parts.h"

enum { FORMAT_VERSION = 1 }; /* rises only when a key goes or changes its meaning */

/* `before` is the text up to the value, its key included. */
static void string(qn_text *out, const char *before, const char *value) {
    qn_text_printf(out, "%s%s", before, value ? "" : "null");
    if (!value) return;
    char *printable = qn_strdup(value);
    out->failed |= !printable;
    if (!printable) return;
    qn_make_printable(printable);
    qn_json_quote(out, printable);
    free(printable);
}

static void number(qn_text *out, const char *before, double value) {
    if (isfinite(value))
        qn_text_printf(out, "%s%.9g", before, value);
    else
        qn_text_printf(out, "%snull", before);
}

static double or_null(double value) { return value > 0 ? value : NAN; }
static const char *truth(bool value) { return value ? "true" : "false"; }

static void strings(qn_text *out, const char *before, const char *const *items, size_t count) {
    qn_text_printf(out, "%s[", before);
    for (size_t i = 0; i < count; i++) string(out, i ? ", " : "", items[i]);
    qn_text_printf(out, "]");
}

static void list(qn_text *out, const char *before, const qn_strings *items) {
    strings(out, before, (const char *const *)items->items, items->count);
}

/* Starts an item of a long list on a line of its own. */
static void next_line(qn_text *out) {
    qn_text_printf(out, "%s\n  ", out->length && out->data[out->length - 1] == '[' ? "" : ",");
}

static void put_settings(qn_text *out, const qn_report *r) {
    const quern_options *o = r->options;
    string(out, ",\n\"source\": {\"name\": ", r->source);
    string(out, ", \"revision\": ", r->commit);
    string(out, "},\n\"settings\": {\"recipe\": ", r->recipe);
    strings(out, ", \"schemes\": ", o->schemes, o->scheme_count);
    number(out, ", \"group_size\": ", or_null((double)o->group_size));
    number(out, ", \"bits\": ", or_null(o->bits));
    number(out, ", \"max_pixels\": ", or_null((double)o->max_pixels));
    qn_text_printf(out, ", \"no_pictures\": %s", truth(o->no_pictures));
    qn_text_printf(out, ", \"keep_towers\": %s", truth(o->keep_towers));
    string(out, ", \"engine\": ", o->engine == QUERN_ENGINE_VLLM ? "vllm" : "transformers");
    qn_text_printf(out, ", \"refine\": %s", truth(r->plan->refine));
    qn_text_printf(out, ", \"strict\": %s, \"samples\": %zu, \"seq_len\": %zu, \"seed\": %" PRIu64, truth(o->strict),
                   o->samples, o->seq_len, o->seed);
    strings(out, ", \"columns\": ", o->columns, o->column_count);
    number(out, ", \"max_kl\": ", or_null(o->max_kl));
    qn_text_printf(out, "}");
}

static void put_calibration(qn_text *out, const qn_report *r) {
    const qn_samples *s = r->run.samples;
    qn_text_printf(out, ",\n\"calibration\": %s", s->count ? "" : "null");
    if (!s->count) return;
    list(out, "{\"data\": ", &r->data);
    qn_text_printf(out, ", \"samples\": %zu, \"tokens\": %zu, \"pictures\": %zu, \"smoothed_inputs\": %zu}", s->count,
                   qn_samples_tokens(s), s->picture_count, r->plan->smoothed_count);
}

static void put_set(qn_text *out, const qn_mix *mix, const qn_mix_set *set) {
    next_line(out);
    string(out, "{\"name\": ", set->name);
    qn_text_printf(out, ", \"weights\": %zu", set->weights);
    string(out, ", \"chosen\": ", mix->schemes[set->chosen].name);
    for (size_t k = 0; k < mix->scheme_count; k++) {
        string(out, k ? ", " : ", \"kl\": {", mix->schemes[k].name);
        number(out, ": ", set->offered[k] && set->first->layer ? set->kl[k] : NAN);
    }
    qn_text_printf(out, "}}");
}

static void put_mix(qn_text *out, const qn_mix *mix) {
    qn_text_printf(out, ",\n\"mix\": %s", mix->bits > 0 ? "" : "null");
    if (mix->bits <= 0) return;
    number(out, "{\"bits\": ", mix->bits);
    number(out, ", \"expected_kl\": ", mix->expected_kl);
    qn_text_printf(out, ", \"sets\": [");
    for (size_t i = 0; i < mix->set_count; i++) put_set(out, mix, &mix->sets[i]);
    qn_text_printf(out, "]}");
}

static void put_figure(qn_text *out, const char *key, double value, double error) {
    qn_text_printf(out, ", \"%s", key);
    number(out, "\": ", value);
    qn_text_printf(out, ", \"%s_stderr", key);
    number(out, "\": ", error);
}

static void put_evaluation(qn_text *out, const qn_report *r) {
    const quern_scores *s = &r->run.trial->scores;
    qn_text_printf(out, ",\n\"evaluation\": %s", r->run.trial->scored ? "" : "null");
    if (!r->run.trial->scored) return;
    list(out, "{\"data\": ", &r->eval_data);
    qn_text_printf(out, ", \"tokens\": %zu, \"samples\": %zu", s->tokens, s->samples);
    put_figure(out, "perplexity", s->perplexity, s->perplexity_stderr);
    put_figure(out, "source_perplexity", s->source_perplexity, s->source_perplexity_stderr);
    put_figure(out, "perplexity_ratio", s->perplexity_ratio, s->perplexity_ratio_stderr);
    put_figure(out, "kl", s->kl, s->kl_stderr);
    put_figure(out, "top1", s->top1, s->top1_stderr);
    qn_text_printf(out, "}");
}

static void put_sizes(qn_text *out, const qn_report *r) {
    qn_text_printf(out, ",\n\"bytes_in\": %zu, \"bytes_out\": %zu", r->model->store->bytes, r->run.bytes);
    string(out, ", \"kv_cache\": ", r->contents->kv_cache);
    qn_text_printf(out, ",\n\"schemes\": [");
    for (size_t i = 0; i < r->contents->scheme_count; i++) {
        const quern_scheme_use *use = r->contents->schemes[i];
        next_line(out);
        string(out, "{\"name\": ", use->name);
        string(out, ", \"format\": ", use->format);
        string(out, ", \"modules\": ", use->modules);
        string(out, ", \"gpus\": ", use->gpus);
        qn_text_printf(out,
                       ", \"module_count\": %zu, \"weights\": %" PRIu64 ", \"bytes\": %" PRIu64
                       ", \"bits_per_weight\": %.4f}",
                       use->module_count, use->weights, use->bytes, qn_bits_per_weight(use));
    }
    qn_text_printf(out, "]");
}

static void put_fallbacks(qn_text *out, const qn_journal *journal) {
    qn_text_printf(out, ",\n\"fallbacks\": [");
    for (size_t i = 0; i < journal->fallback_count; i++) {
        const qn_fallback *f = &journal->fallbacks[i];
        next_line(out);
        string(out, "{\"module\": ", f->module->name);
        string(out, ", \"kind\": ", f->kind);
        number(out, ", \"number\": ", f->number);
        string(out, ", \"unit\": ", f->unit);
        qn_text_printf(out, "}");
    }
    qn_text_printf(out, "]");
}

static void put_experts(qn_text *out, const qn_report *r) {
    qn_text_printf(out, ",\n\"experts\": [");
    for (size_t i = 0; i < r->model->dims.layers; i++) {
        const size_t *tokens = r->run.journal->expert_tokens[i];
        if (!tokens) continue;
        next_line(out);
        qn_text_printf(out, "{\"layer\": %zu, \"tokens\": [", i);
        for (size_t e = 0; e < r->model->layers[i].dims.routing.experts; e++)
            qn_text_printf(out, "%s%zu", e ? ", " : "", tokens[e]);
        qn_text_printf(out, "]}");
    }
    qn_text_printf(out, "]");
}

static void put_modules(qn_text *out, const qn_report *r) {
    static const char *const measures[] = {
        [QN_WEIGHT_ERROR] = "weight", [QN_DIAGONAL_ERROR] = "diagonal", [QN_HESSIAN_ERROR] = "hessian"};
    qn_text_printf(out, ",\n\"modules\": [");
    for (size_t i = 0; i < r->model->module_count; i++) {
        const qn_outcome *outcome = qn_outcome_of(r, i);
        if (!outcome->method && !outcome->measure) continue;
        next_line(out);
        string(out, "{\"name\": ", r->model->modules[i].name);
        string(out, ", \"scheme\": ", qn_scheme_name_of(r, i));
        string(out, ", \"method\": ", outcome->method);
        string(out, ", \"measure\": ", measures[outcome->measure]);
        if (outcome->measure)
            qn_text_printf(out, ", \"error\": %.4g}", outcome->error);
        else
            qn_text_printf(out, ", \"error\": null}");
    }
    qn_text_printf(out, "]");
}

void qn_report_json(qn_text *out, const qn_report *r) {
    qn_text_printf(out, "{\"format_version\": %d, \"quern\": \"" QUERN_VERSION "\", \"rejected\": %s", FORMAT_VERSION,
                   truth(r->run.rejected));
    string(out, ", \"format\": ", r->is_bundle ? "quern_bundle" : "compressed-tensors");
    put_settings(out, r);
    put_calibration(out, r);
    put_mix(out, &r->run.preparation->mix);
    put_evaluation(out, r);
    put_sizes(out, r);
    list(out, ",\n\"warnings\": ", &r->warnings);
    put_fallbacks(out, r->run.journal);
    put_experts(out, r);
    put_modules(out, r);
    qn_text_printf(out, "}\n");
}
