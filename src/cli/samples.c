#include "samples.h"

#include <inttypes.h>

#include "printable.h"
#include "units.h"

void cli_print_amount_of_data(FILE *to, cli_data d) {
    fprintf(to, "calibration %zu token%s in %zu sample%s", d.tokens, cli_plural(d.tokens), d.samples,
            cli_plural(d.samples));
    if (d.pictures) fprintf(to, ", with %zu picture%s", d.pictures, cli_plural(d.pictures));
    fputc('\n', to);
    if (d.rows_read)
        fprintf(to, "rows        %zu read, %zu used, %zu cut at --seq-len\n", d.rows_read, d.rows_used, d.rows_cut);
}

/* Millions of calls of printf would take longer than the tokenizer does. */
static void print_id(int32_t id) {
    if (id >= 10) print_id(id / 10);
    putchar_unlocked('0' + id % 10);
}

static void print_ids(const int32_t *ids, size_t count) {
    printf("{\"input_ids\": [");
    for (size_t i = 0; i < count; i++) {
        if (i) putchar_unlocked(','), putchar_unlocked(' ');
        print_id(ids[i]);
    }
    printf("]}\n");
}

void cli_print_samples(const quern_samples *s, bool quiet) {
    for (size_t i = 0; i < s->count; i++) {
        size_t tokens = s->starts[i + 1] - s->starts[i];
        if (!s->text) {
            print_ids(s->ids + s->starts[i], tokens);
            continue;
        }
        printf("--- sample %zu, %zu token%s ---\n", i + 1, tokens, cli_plural(tokens));
        cli_print_safely(stdout, s->text + s->text_starts[i], s->text_starts[i + 1] - s->text_starts[i], "\n\t");
        putchar('\n');
    }
    fflush(stdout);
    if (!quiet)
        cli_print_amount_of_data(
            stderr, (cli_data){s->starts[s->count], s->count, s->rows_read, s->rows_used, s->rows_cut, s->pictures});
}
