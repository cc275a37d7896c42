#include "results.h"

#include <inttypes.h>
#include <stdio.h>

#include "units.h"

static void print_json_string(const char *text) {
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    putchar('"');
}

static void print_summary_json(const quern_summary *s) {
    printf("{\"bytes_in\": %" PRIu64 ", \"bytes_out\": %" PRIu64
           ", \"quantized_modules\": %zu, \"smoothed_inputs\": %zu, "
           "\"samples\": %zu, \"tokens\": %zu, \"seconds\": %.3f, \"device\": ",
           s->bytes_in, s->bytes_out, s->quantized_modules, s->smoothed_inputs, s->samples, s->tokens, s->seconds);
    print_json_string(s->device);
    printf(", \"warnings\": [");
    for (size_t i = 0; i < s->warning_count; i++) {
        if (i) printf(", ");
        print_json_string(s->warnings[i]);
    }
    printf("]}\n");
}

void cli_print_summary(const quern_summary *s, const char *output, bool json) {
    if (json) {
        print_summary_json(s);
        return;
    }
    printf("checkpoint  %s\n", output);
    printf("size        %s in, %s out (%.1f%%)\n", cli_bytes((double)s->bytes_in).text,
           cli_bytes((double)s->bytes_out).text, 100 * (double)s->bytes_out / (double)s->bytes_in);
    printf("quantized   %zu modules", s->quantized_modules);
    if (s->smoothed_inputs) printf(", after AWQ on %zu of their inputs", s->smoothed_inputs);
    printf("\n");
    if (s->tokens)
        printf("calibration %zu tokens in %zu sample%s\n", s->tokens, s->samples, s->samples == 1 ? "" : "s");
    printf("time        %s on %s\n", cli_duration(s->seconds).text, s->device);
    for (size_t i = 0; i < s->warning_count; i++) printf("warning     %s\n", s->warnings[i]);
}

void cli_print_scores(const quern_scores *s, bool json) {
    if (json) {
        printf("{\"tokens\": %zu, \"perplexity\": %.9g", s->tokens, s->perplexity);
        if (s->compared)
            printf(", \"source_perplexity\": %.9g, \"kl\": %.9g, \"top1\": %.9g", s->source_perplexity, s->kl, s->top1);
        printf("}\n");
        return;
    }
    printf("tokens      %zu\n", s->tokens);
    printf("perplexity  %.3f", s->perplexity);
    if (s->compared)
        printf(" (source: %.3f)\nKL          %.4g nats per token\ntop-1       %.1f%% agreement", s->source_perplexity,
               s->kl, 100 * s->top1);
    printf("\n");
}

void cli_print_samples(const quern_samples *samples) {
    for (size_t i = 0; i < samples->count; i++) {
        printf("{\"input_ids\": [");
        for (size_t t = samples->starts[i]; t < samples->starts[i + 1]; t++)
            printf(t == samples->starts[i] ? "%" PRId32 : ", %" PRId32, samples->ids[t]);
        printf("]}\n");
    }
}
