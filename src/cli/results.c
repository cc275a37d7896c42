#include "results.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "contents.h"
#include "printable.h"
#include "quote.h"
#include "samples.h"
#include "scores.h"
#include "units.h"

static void print_sizes(uint64_t in, uint64_t out) {
    printf("size        %s in, %s out (%.1f%%)\n", cli_bytes((double)in).text, cli_bytes((double)out).text,
           100 * (double)out / (double)in);
}

static void print_fallbacks_json(const quern_summary *s) {
    printf(", \"fallbacks\": [");
    for (size_t i = 0; i < s->fallback_count; i++) {
        const quern_fallback *f = s->fallbacks[i];
        printf("%s{\"count\": %zu, \"least\": %.9g, \"most\": %.9g", i ? ", " : "", f->count, f->least, f->most);
        cli_json_member("kind", f->kind);
        cli_json_member("unit", f->unit);
        cli_json_member("modules", f->modules);
        printf("}");
    }
    printf("]");
}

static void print_phases_json(const quern_summary *s) {
    printf(", \"phases\": [");
    for (size_t i = 0; i < s->phase_count; i++) {
        const quern_phase *p = s->phases[i];
        printf("%s{\"seconds\": %.6f, \"flops\": %.0f, \"bytes\": %.0f", i ? ", " : "", p->seconds, p->flops, p->bytes);
        cli_json_member("name", p->name);
        printf("}");
    }
    printf("]");
}

static void print_fallback(const quern_fallback *f) {
    printf("fallback    %s (%g", f->kind, f->least);
    if (f->most > f->least) printf(" to %g", f->most);
    printf("%s%s) in %zu module%s: %s\n", *f->unit ? " " : "", f->unit, f->count, cli_plural(f->count), f->modules);
}

static void print_summary_json(const quern_summary *s) {
    printf("{\"bytes_in\": %" PRIu64 ", \"bytes_out\": %" PRIu64
           ", \"quantized_modules\": %zu, \"smoothed_inputs\": %zu, "
           "\"samples\": %zu, \"tokens\": %zu, \"seconds\": %.3f, \"device\": ",
           s->bytes_in, s->bytes_out, s->quantized_modules, s->smoothed_inputs, s->samples, s->tokens, s->seconds);
    cli_json_string(s->device);
    printf(", \"rows_read\": %zu, \"rows_used\": %zu, \"rows_cut\": %zu", s->rows_read, s->rows_used, s->rows_cut);
    if (s->bits > 0) printf(", \"bits\": %.17g, \"expected_kl\": %.9g", s->bits, s->expected_kl);
    printf(", \"pictures\": %zu, \"resumed_layers\": %zu", s->pictures, s->resumed_layers);
    cli_json_list("warnings", s->warnings, s->warning_count);
    print_fallbacks_json(s);
    print_phases_json(s);
    printf(", \"evaluation\": %s", s->scores ? "" : "null");
    if (s->scores) cli_json_scores(s->scores);
    printf("}\n");
}

void cli_print_summary(const quern_summary *s, const char *output, bool json) {
    if (json) {
        print_summary_json(s);
        return;
    }
    cli_print_line(stdout, "checkpoint  ", output, "");
    cli_print_line(stdout, "report      ", output,
                   output[strlen(output) - 1] == '/' ? "quern_report.html" : "/quern_report.html");
    print_sizes(s->bytes_in, s->bytes_out);
    printf("quantized   %zu modules", s->quantized_modules);
    if (s->smoothed_inputs) printf(", after smoothing %zu of their inputs", s->smoothed_inputs);
    printf("\n");
    if (s->bits > 0) printf("mix         %.3f bits per weight, for an expected KL of %.2g\n", s->bits, s->expected_kl);
    if (s->tokens)
        cli_print_amount_of_data(
            stdout, (cli_data){s->tokens, s->samples, s->rows_read, s->rows_used, s->rows_cut, s->pictures});
    if (s->scores) {
        printf("evaluated   on %zu tokens in %zu sample%s\n", s->scores->tokens, s->scores->samples,
               cli_plural(s->scores->samples));
        cli_print_figures(s->scores);
    }
    printf("time        %s on %s\n", cli_duration(s->seconds).text, s->device);
    for (size_t i = 0; i < s->fallback_count; i++) print_fallback(s->fallbacks[i]);
    for (size_t i = 0; i < s->warning_count; i++) printf("warning     %s\n", s->warnings[i]);
}

static void print_needs(const quern_forecast *f) {
    printf("memory      about %s", cli_bytes((double)f->peak_memory).text);
    if (f->needs_data)
        printf(", for %zu tokens%s", f->tokens, f->tokens_counted ? "" : " (a guess: the samples were not counted)");
    printf("\ndisk        about %s at the output", cli_bytes((double)f->disk).text);
    if (f->spilled) printf(", with %s of hidden states that memory cannot hold", cli_bytes((double)f->spilled).text);
    if (f->download) printf("; %s more in the hub's cache", cli_bytes((double)f->download).text);
    printf("\n");
}

void cli_print_forecast(const quern_forecast *f, bool json) {
    if (json) {
        printf("{\"bytes_in\": %" PRIu64 ", \"bytes_out\": %" PRIu64 ", \"peak_memory\": %" PRIu64
               ", \"needs_data\": %s, \"smoothed_inputs\": %zu",
               f->bytes_in, f->contents->bytes, f->peak_memory, f->needs_data ? "true" : "false", f->smoothed_inputs);
        printf(", \"disk\": %" PRIu64 ", \"download\": %" PRIu64 ", \"spilled\": %" PRIu64
               ", \"tokens\": %zu, \"tokens_counted\": %s",
               f->disk, f->download, f->spilled, f->tokens, f->tokens_counted ? "true" : "false");
        if (f->provisional_bits > 0) printf(", \"provisional_bits\": %.17g", f->provisional_bits);
        cli_json_list("warnings", f->warnings, f->warning_count);
        cli_json_contents(f->contents);
        printf("}\n");
        return;
    }
    cli_print_contents(f->contents);
    print_sizes(f->bytes_in, f->contents->bytes);
    if (f->provisional_bits > 0)
        printf("mix         chosen at run time; the table shows a stand-in of %.3f bits per weight\n",
               f->provisional_bits);
    printf("data        %s", f->needs_data ? "needed" : "not needed");
    if (f->smoothed_inputs) printf("; %zu inputs are smoothed", f->smoothed_inputs);
    printf("\n");
    print_needs(f);
    for (size_t i = 0; i < f->warning_count; i++) printf("warning     %s\n", f->warnings[i]);
}

void cli_print_findings(const quern_findings *f, bool json) {
    if (json) {
        printf("{\"bytes\": %" PRIu64 ", \"fault_count\": %zu", f->contents->bytes, f->fault_count);
        cli_json_list("faults", f->faults, f->listed_faults);
        cli_json_list("warnings", f->warnings, f->warning_count);
        cli_json_contents(f->contents);
        printf("}\n");
        return;
    }
    cli_print_contents(f->contents);
    printf("size        %s\n", cli_bytes((double)f->contents->bytes).text);
    for (size_t i = 0; i < f->warning_count; i++) printf("warning     %s\n", f->warnings[i]);
    for (size_t i = 0; i < f->listed_faults; i++) printf("fault       %s\n", f->faults[i]);
    if (!f->fault_count)
        printf("faults      none\n");
    else if (f->fault_count > f->listed_faults)
        printf("faults      %zu more\n", f->fault_count - f->listed_faults);
}

void cli_print_scores(const quern_scores *s, bool json) {
    if (json) {
        cli_json_scores(s);
        printf("\n");
        return;
    }
    printf("tokens      %zu\n", s->tokens);
    cli_print_figures(s);
}
