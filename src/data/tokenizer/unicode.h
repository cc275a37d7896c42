/* Unicode as the `tokenizers` package sees it, whichever version the system's libraries have. */
#ifndef QN_DATA_TOKENIZER_UNICODE_H
#define QN_DATA_TOKENIZER_UNICODE_H

#include "base/text.h"

/* Borrowed bytes, which may hold NUL. They are valid UTF-8 unless a function says that it checks. */
typedef struct {
    const char *data;
    size_t length;
} qn_span;

static inline qn_span qn_slice(qn_span text, size_t start, size_t end) {
    return (qn_span){text.data + start, end - start};
}
static inline qn_span qn_span_of(const qn_text *text) { return (qn_span){text->data, text->length}; }

static inline bool qn_utf8_continues(char byte) { return (byte & 0xC0) == 0x80; }
/* Returns the character at `*at`, and steps past it. */
int32_t qn_utf8_next(qn_span text, size_t *at);
/* Returns the character that ends at `*at`, and steps to its start. */
int32_t qn_utf8_previous(qn_span text, size_t *at);
/* Checks any bytes, which start on line `first_line` of `place`. */
qn_status qn_utf8_check(qn_span text, const char *place, size_t first_line, qn_error *err);

bool qn_is_space(int32_t code);
bool qn_is_word_character(int32_t code);
/* Whether normalization must leave the character, and what stands on either side of it, alone. */
bool qn_is_inert(int32_t code);
/* Appends, in the syntax of a regular expression's class, what a category such as "L" or "Nd" has lately gained. */
void qn_append_recent_characters(qn_text *out, const char *category);

#endif
