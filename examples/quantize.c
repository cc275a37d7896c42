/* Quantizes a model to 4 bits by AWQ, through the installed library.
 *
 *   cc quantize.c -o quantize $(pkg-config --cflags --libs quern)
 *   ./quantize HuggingFaceTB/SmolLM2-135M-Instruct smol-w4 */
#include <stdio.h>

#include <quern.h>

static void print_warning(void *context, const char *message) { fprintf(context, "warning: %s\n", message); }

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: quantize MODEL OUTPUT\n", stderr);
        return 2;
    }
    const char *scheme = "W4A16";
    quern_options options = QUERN_OPTIONS_INIT;
    options.model = argv[1];
    options.output = argv[2];
    options.schemes = &scheme;
    options.scheme_count = 1;
    options.group_size = 32;
    options.samples = 8; /* of the built-in text; set options.data for your own */
    options.seq_len = 128;
    options.on_warning = print_warning;
    options.context = stderr;

    quern_summary *summary;
    quern_error err;
    if (quern_quantize(&summary, &options, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("quern %s quantized %zu modules with %zu tokens on %s\n", quern_version(), summary->quantized_modules,
           summary->tokens, summary->device);
    quern_summary_free(summary);
    return 0;
}
