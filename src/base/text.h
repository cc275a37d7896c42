/* Strings: building them, listing them, and the tests that messages need. */
#ifndef QN_BASE_TEXT_H
#define QN_BASE_TEXT_H

#include <stdarg.h>

#include "base/error.h"

/* A growing byte string, NUL-terminated once anything is appended. Start from {0}. After a failed allocation
 * appending does nothing and `failed` stays set, so one check at the end serves. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} qn_text;

void qn_text_append(qn_text *text, const void *bytes, size_t length);
void qn_text_printf(qn_text *text, const char *format, ...) QN_PRINTF(2);
void qn_text_free(qn_text *text);

/* Borrowed bytes, which may hold NUL. */
typedef struct {
    const char *data;
    size_t length;
} qn_span;

static inline qn_span qn_slice(qn_span text, size_t start, size_t end) {
    return (qn_span){text.data + start, end - start};
}
static inline qn_span qn_span_of(const qn_text *text) { return (qn_span){text->data, text->length}; }

/* A list that owns its strings. Start from {0}. */
typedef struct {
    char **items;
    size_t count, capacity;
} qn_strings;

bool qn_strings_add(qn_strings *list, const char *text); /* copies it; false if memory runs out */
bool qn_strings_contain(const qn_strings *list, const char *text);
void qn_strings_sort(qn_strings *list);
void qn_strings_free(qn_strings *list);
int qn_compare_strings(const void *a, const void *b); /* for qsort and bsearch on an array of strings */

char *qn_format(const char *format, ...) QN_PRINTF(1); /* the caller frees it; NULL if memory runs out */
bool qn_starts_with(const char *text, const char *prefix);
bool qn_ends_with(const char *text, const char *suffix);

/* Such as "1.5 GiB". */
typedef struct {
    char text[32];
} qn_size_text;
qn_size_text qn_size_print(size_t bytes);
static inline const char *qn_plural(size_t count) { return count == 1 ? "" : "s"; }

/* Turns control characters, bidirectional ones too, and broken UTF-8 into '?', since names from files end up on
 * terminals. */
void qn_make_printable(char *text);
void qn_format_printable(char *out, size_t size, const char *format, va_list args)
    __attribute__((format(printf, 3, 0)));

#endif
