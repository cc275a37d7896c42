#include "printable.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

/* Control characters could command the terminal, and those for bidirectional text could reorder what it shows. The
 * library has the same list in base/text.c. */
static bool is_unsafe(uint32_t c) {
    return c < ' ' || (c >= 0x7F && c < 0xA0) || c == 0x061C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

/* Returns the length of the first character, or zero if that is not UTF-8. */
static size_t decode(uint32_t *code, const unsigned char *bytes, size_t left) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = *bytes < 0x80 ? 1 : *bytes < 0xC0 ? 0 : *bytes < 0xE0 ? 2 : *bytes < 0xF0 ? 3 : *bytes < 0xF8 ? 4 : 0;
    if (!size || size > left) return 0;
    *code = size == 1 ? *bytes : *bytes & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        *code = *code << 6 | (bytes[i] & 0x3FU);
    }
    return *code >= least[size] && *code <= 0x10FFFF && (*code < 0xD800 || *code > 0xDFFF) ? size : 0;
}

void cli_print_safely(FILE *to, const char *bytes, size_t length, const char *spared) {
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t size = decode(&code, (const unsigned char *)bytes + at, length - at), start = at;
        at += size ? size : 1;
        if (size && (!is_unsafe(code) || (code && code < ' ' && strchr(spared, (int)code)))) continue;
        fwrite(bytes + written, 1, start - written, to);
        fprintf(to, "\\u%04" PRIx32, size ? code : 0xFFFD);
        written = at;
    }
    fwrite(bytes + written, 1, length - written, to);
}

void cli_print_line(FILE *to, const char *before, const char *text, const char *after) {
    fputs(before, to);
    cli_print_safely(to, text, strlen(text), "");
    fprintf(to, "%s\n", after);
}
