#include <inttypes.h>
#include <math.h>

#include "job/report/parts.h"

typedef struct {
    qn_text *out;
    qn_show_fact *show;
    qn_text value;
} facts;

/* Shows what has been said, if anything has. */
static void finish(facts *f, const char *label) {
    f->out->failed |= f->value.failed;
    if (f->value.length) {
        qn_make_printable(f->value.data);
        f->show(f->out, label, f->value.data);
    }
    qn_text_free(&f->value);
}

void qn_say_bytes(qn_text *out, size_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    while ((amount /= 1024) >= 1024 && unit + 1 < QN_COUNT(units)) unit++;
    qn_text_printf(out, "%.1f %s", amount, units[unit]);
}

static void say_list(qn_text *out, const qn_strings *list) {
    for (size_t i = 0; i < list->count; i++) qn_text_printf(out, "%s%s", i ? ", " : "", list->items[i]);
}

static void say_data(qn_text *out, size_t tokens, size_t samples, const qn_strings *names, const char *use) {
    qn_text_printf(out, "%zu tokens in %zu sample%s of ", tokens, samples, qn_plural(samples));
    say_list(out, names);
    if (!names->count) qn_text_printf(out, "quern's built-in %s text", use);
}

static void say_schemes(qn_text *out, const qn_report *r) {
    for (size_t i = 0; i < r->contents->scheme_count; i++) {
        const quern_scheme_use *use = r->contents->schemes[i];
        qn_text_printf(out, "%s%s: %zu module%s, %.2f bits a weight", i ? "; " : "", use->name, use->module_count,
                       qn_plural(use->module_count), qn_bits_per_weight(use));
    }
}

static void say_smoothing(qn_text *out, const qn_plan *plan) {
    size_t awq = 0, smoothquant = 0;
    for (size_t i = 0; i < plan->model->module_count; i++) {
        awq += plan->smoothed[i].awq;
        smoothquant += plan->smoothed[i].smoothquant;
    }
    const struct {
        const char *name;
        size_t inputs;
    } steps[] = {{"SmoothQuant", plan->recipe->bundle ? plan->quantized_count : smoothquant}, {"AWQ", awq}};
    size_t first = smoothquant && plan->recipe->smoothquant->after_awq;
    for (size_t i = 0; i < QN_COUNT(steps); i++) {
        size_t inputs = steps[i ^ first].inputs;
        if (inputs) qn_text_printf(out, "%s on %zu input%s, then ", steps[i ^ first].name, inputs, qn_plural(inputs));
    }
}

static void say_method(qn_text *out, const qn_report *r) {
    qn_strings methods = {0};
    for (size_t i = 0; i < r->model->module_count; i++) {
        const char *method = qn_outcome_of(r, i)->method;
        if (method && !qn_strings_contain(&methods, method)) out->failed |= !qn_strings_add(&methods, method);
    }
    say_smoothing(out, r->plan);
    say_list(out, &methods);
    if (!methods.count) qn_text_printf(out, "no weight is rounded");
    qn_strings_free(&methods);
}

static void say_options(qn_text *out, const qn_report *r) {
    const quern_options *o = r->options;
    if (r->recipe) qn_text_printf(out, "--recipe %s", r->recipe);
    for (size_t i = 0; i < o->scheme_count; i++) qn_text_printf(out, "%s--scheme %s", i ? " " : "", o->schemes[i]);
    if (o->group_size) qn_text_printf(out, " --group-size %zu", o->group_size);
    if (o->bits > 0) qn_text_printf(out, " --bits %g", o->bits);
    if (o->keep_towers) qn_text_printf(out, " --keep-towers");
    if (o->strict) qn_text_printf(out, " --strict");
    if (o->refine) qn_text_printf(out, " --refine");
    if (o->engine == QUERN_ENGINE_TRANSFORMERS) qn_text_printf(out, " --engine transformers");
    for (size_t i = 0; r->run.samples->count && i < o->column_count; i++)
        qn_text_printf(out, " --column %s", o->columns[i]);
    if (r->run.samples->count) qn_text_printf(out, " --samples %zu", o->samples);
    if (r->run.samples->count || r->run.trial->scored)
        qn_text_printf(out, " --seq-len %zu --seed %" PRIu64, o->seq_len, o->seed);
    if (o->max_pixels) qn_text_printf(out, " --max-pixels %zu", o->max_pixels);
    if (o->no_pictures) qn_text_printf(out, " --no-pictures");
    if (o->max_kl > 0) qn_text_printf(out, " --max-kl %g", o->max_kl);
}

void qn_show_settings(qn_text *out, const qn_report *r, qn_show_fact *show) {
    facts f = {out, show, {0}};
    const qn_samples *samples = r->run.samples;
    qn_text_printf(&f.value, "%s", r->source);
    if (r->commit) qn_text_printf(&f.value, ", revision %.12s", r->commit);
    finish(&f, "Source");
    say_schemes(&f.value, r);
    finish(&f, "Schemes");
    const qn_mix *mix = &r->run.preparation->mix;
    if (mix->bits > 0)
        qn_text_printf(&f.value, "%.3f bits a weight without scales, for an expected KL of %.2g", mix->bits,
                       mix->expected_kl);
    finish(&f, "Mix");
    if (r->contents->kv_cache) qn_text_printf(&f.value, "%s", r->contents->kv_cache);
    finish(&f, "KV cache");
    say_method(&f.value, r);
    finish(&f, "Method");
    if (samples->count)
        say_data(&f.value, qn_samples_tokens(samples), samples->count, &r->data, "calibration");
    else
        qn_text_printf(&f.value, "none needed");
    if (samples->picture_count)
        qn_text_printf(&f.value, ", with %zu picture%s", samples->picture_count, qn_plural(samples->picture_count));
    finish(&f, "Calibration");
    qn_say_bytes(&f.value, r->run.bytes);
    qn_text_printf(&f.value, ", or %.1f%% of the source's ",
                   100 * (double)r->run.bytes / (double)r->model->store->bytes);
    qn_say_bytes(&f.value, r->model->store->bytes);
    finish(&f, "Size");
    say_options(&f.value, r);
    finish(&f, "Options");
}

/* Both to the second digit of the error, which one sample does not give. */
static void say_estimate(qn_text *out, double value, double error, const char *unit) {
    if (!(error > 0)) {
        qn_text_printf(out, "%.4g%s", value, unit);
        return;
    }
    int decimals = (int)fmin(fmax(1 - floor(log10(error)), 0), 9);
    qn_text_printf(out, "%.*f%s \xC2\xB1 %.*f%s", decimals, value, unit, decimals, error, unit);
}

void qn_show_scores(qn_text *out, const qn_report *r, qn_show_fact *show) {
    if (!r->run.trial->scored) return;
    facts f = {out, show, {0}};
    const quern_scores *s = &r->run.trial->scores;
    say_estimate(&f.value, s->kl, s->kl_stderr, "");
    finish(&f, "KL, nats per token");
    say_estimate(&f.value, 100 * s->top1, 100 * s->top1_stderr, "%");
    finish(&f, "Top-1 agreement");
    say_estimate(&f.value, s->perplexity_ratio, s->perplexity_ratio_stderr, "");
    finish(&f, "Perplexity ratio");
    say_estimate(&f.value, s->perplexity, s->perplexity_stderr, "");
    finish(&f, "Perplexity");
    say_estimate(&f.value, s->source_perplexity, s->source_perplexity_stderr, "");
    finish(&f, "Source's perplexity");
    say_data(&f.value, s->tokens, s->samples, &r->eval_data, "evaluation");
    finish(&f, "Evaluated on");
}
