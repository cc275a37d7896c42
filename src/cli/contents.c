#include "contents.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "quote.h"
#include "units.h"

enum { LINE_WIDTH = 100, INDENT = 4 };

static double bits_per_weight(const quern_scheme_use *use) {
    return use->weights ? 8 * (double)use->bytes / (double)use->weights : 0;
}

/* Wraps at spaces, and starts a line after each semicolon. */
static void print_modules(const char *text) {
    int column = 0, indent = INDENT;
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column && column + 1 + length > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        bool ends = !text[length] || (length && text[length - 1] == ';');
        column += printf("%*s%.*s", column ? 1 : indent, "", length - (ends && text[length]), text);
        indent = ends ? INDENT : 2 * INDENT;
        if (ends) {
            putchar('\n');
            column = 0;
        }
        text += length + (text[length] != '\0');
    }
}

static int wider(int width, const char *text) { return (int)strlen(text) > width ? (int)strlen(text) : width; }

void cli_print_contents(const quern_contents *c) {
    int name_width = wider(0, "scheme"), format_width = wider(0, "format");
    for (size_t i = 0; i < c->scheme_count; i++) {
        name_width = wider(name_width, c->schemes[i]->name);
        format_width = wider(format_width, c->schemes[i]->format);
    }
    printf("%-*s  %-*s  modules  bits/weight       size  GPUs in vLLM\n", name_width, "scheme", format_width, "format");
    for (size_t i = 0; i < c->scheme_count; i++) {
        const quern_scheme_use *use = c->schemes[i];
        printf("%-*s  %-*s  %7zu  %11.2f %10s  %s\n", name_width, use->name, format_width, use->format,
               use->module_count, bits_per_weight(use), cli_bytes((double)use->bytes).text, use->gpus);
        print_modules(use->modules);
    }
    putchar('\n');
    if (c->kv_cache) printf("KV cache    %s\n", c->kv_cache);
}

static void print_use_json(const quern_scheme_use *use) {
    printf("{\"name\": ");
    cli_json_string(use->name);
    cli_json_member("format", use->format);
    cli_json_member("modules", use->modules);
    cli_json_member("gpus", use->gpus);
    printf(", \"module_count\": %zu, \"weights\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"bits_per_weight\": %.4f}",
           use->module_count, use->weights, use->bytes, bits_per_weight(use));
}

void cli_json_contents(const quern_contents *c) {
    cli_json_member("kv_cache", c->kv_cache);
    printf(", \"schemes\": [");
    for (size_t i = 0; i < c->scheme_count; i++) {
        if (i) printf(", ");
        print_use_json(c->schemes[i]);
    }
    printf("], \"quantized\": {");
    for (size_t i = 0; i < c->quantized_count; i++) {
        if (i) printf(", ");
        cli_json_string(c->quantized[i]->name);
        printf(": ");
        cli_json_string(c->quantized[i]->scheme->name);
    }
    putchar('}');
}
