#include "scores.h"

#include <math.h>
#include <stdio.h>

/* One sample gives no standard error. */
static void print_error(double error, int decimals) {
    if (isfinite(error)) printf(" +/- %.*f", decimals, error);
}

void cli_print_figures(const quern_scores *s) {
    printf("perplexity  %.3f", s->perplexity);
    print_error(s->perplexity_stderr, 3);
    if (s->compared) {
        printf(" (source: %.3f; ratio: %.4f", s->source_perplexity, s->perplexity_ratio);
        print_error(s->perplexity_ratio_stderr, 4);
        printf(")\nKL          %.4g", s->kl);
        if (isfinite(s->kl_stderr)) printf(" +/- %.2g", s->kl_stderr);
        printf(" nats per token\ntop-1       %.1f%%", 100 * s->top1);
        print_error(100 * s->top1_stderr, 1);
        printf(" agreement");
    }
    printf("\n");
}

static void json_figure(const char *key, double value, double error) {
    printf(", \"%s\": %.9g, \"%s_stderr\": ", key, value, key);
    if (isfinite(error))
        printf("%.9g", error);
    else
        printf("null");
}

void cli_json_scores(const quern_scores *s) {
    printf("{\"tokens\": %zu, \"samples\": %zu", s->tokens, s->samples);
    json_figure("perplexity", s->perplexity, s->perplexity_stderr);
    if (s->compared) {
        json_figure("source_perplexity", s->source_perplexity, s->source_perplexity_stderr);
        json_figure("perplexity_ratio", s->perplexity_ratio, s->perplexity_ratio_stderr);
        json_figure("kl", s->kl, s->kl_stderr);
        json_figure("top1", s->top1, s->top1_stderr);
    }
    printf("}");
}
