#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/alloc.h"
#include "base/utf8.h"

static bool make_room(qn_text *text, size_t extra) {
    if (!text->failed && !qn_reserve(&text->data, &text->capacity, qn_add(text->length + 1, extra), 1))
        text->failed = true;
    return !text->failed;
}

void qn_text_append(qn_text *text, const void *bytes, size_t length) {
    if (!make_room(text, length)) return;
    if (length) memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

__attribute__((format(printf, 2, 0))) static void append_formatted(qn_text *text, const char *format, va_list args) {
    char *piece;
    int length = vasprintf(&piece, format, args);
    if (length < 0) {
        text->failed = true;
        return;
    }
    qn_text_append(text, piece, (size_t)length);
    free(piece);
}

void qn_text_printf(qn_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    append_formatted(text, format, args);
    va_end(args);
}

void qn_text_free(qn_text *text) {
    free(text->data);
    *text = (qn_text){0};
}

char *qn_format(const char *format, ...) {
    qn_text text = {0};
    va_list args;
    va_start(args, format);
    append_formatted(&text, format, args);
    va_end(args);
    return text.data;
}

bool qn_strings_add(qn_strings *list, const char *text) {
    if (!qn_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items)) return false;
    if (!(list->items[list->count] = qn_strdup(text))) return false;
    list->count++;
    return true;
}

bool qn_strings_contain(const qn_strings *list, const char *text) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], text)) return true;
    return false;
}

int qn_compare_strings(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

void qn_strings_sort(qn_strings *list) {
    if (list->count) qsort(list->items, list->count, sizeof *list->items, qn_compare_strings);
}

void qn_strings_free(qn_strings *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
    *list = (qn_strings){0};
}

qn_size_text qn_size_print(size_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0, tenths = qn_mul(bytes, 10) >> 10;
    for (; tenths >= (size_t)10 << 10 && unit + 1 < QN_COUNT(units); tenths >>= 10) unit++;
    qn_size_text out;
    if (tenths < 10)
        snprintf(out.text, sizeof out.text, "%zu B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%zu.%zu %s", tenths / 10, tenths % 10, units[unit]);
    return out;
}

bool qn_starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

bool qn_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && !strcmp(text + length - tail, suffix);
}

/* Besides control characters: those that reorder text, and those that break its line. The program has the same list in
 * cli/printable.c, as it sees only the public header. */
static bool is_unprintable(int32_t c) {
    return utf8proc_category(c) == UTF8PROC_CATEGORY_CC || c == 0x061C || c == 0x200E || c == 0x200F ||
           (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

void qn_make_printable(char *text) {
    for (size_t left = strlen(text), length; left; text += length, left -= length) {
        qn_span first = {text, qn_utf8_first_length((qn_span){text, left})};
        length = qn_max(first.length, 1);
        if (!first.length || is_unprintable(qn_utf8_only(first))) memset(text, '?', length);
    }
}

void qn_format_printable(char *out, size_t size, const char *format, va_list args) {
    vsnprintf(out, size, format, args);
    qn_make_printable(out);
}
