#include "quote.h"

#include <stdio.h>

void cli_json_string(const char *text) {
    if (!text) {
        printf("null");
        return;
    }
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\')
            printf("\\u%04x", *c);
        else
            putchar(*c);
    }
    putchar('"');
}

void cli_json_member(const char *key, const char *text) {
    printf(", \"%s\": ", key);
    cli_json_string(text);
}

void cli_json_list(const char *key, const char *const *texts, size_t count) {
    printf(", \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        if (i) printf(", ");
        cli_json_string(texts[i]);
    }
    putchar(']');
}
