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

enum { QN_UTF8_LONGEST = 4 };
#define QN_REPLACEMENT "\xEF\xBF\xBD"

static inline bool qn_utf8_continues(char byte) { return (byte & 0xC0) == 0x80; }
/* Returns the character at `*at`, and steps past it. */
int32_t qn_utf8_next(qn_span text, size_t *at);
/* Returns the character that ends at `*at`, and steps to its start. */
int32_t qn_utf8_previous(qn_span text, size_t *at);
/* Returns how many bytes it wrote. */
size_t qn_utf8_put(char bytes[QN_UTF8_LONGEST], int32_t code);
/* The character that `text` consists of, or -1. */
int32_t qn_utf8_only(qn_span text);
/* Takes any bytes. As in Rust and Python, the longest start of a character that goes no further gives one U+FFFD. */
void qn_utf8_append_mended(qn_text *out, qn_span bytes);
/* Checks any bytes, which start on line `first_line` of `place`. */
qn_status qn_utf8_check(qn_span text, const char *place, size_t first_line, qn_error *err);

/* The place between two characters. */
typedef struct {
    int32_t left, right;
} qn_seam;

qn_seam qn_seam_at(qn_span text, size_t at);
/* Whether a letter or digit is followed by white space, SentencePiece's mark for it, or punctuation. No normal form
 * joins either of the two to a neighbour. */
bool qn_ends_word(qn_seam seam);

/* Byte-level vocabularies spell a byte that is visible in Latin-1 as itself, and the others from U+0100 on. */
static inline unsigned qn_character_of_byte(unsigned char byte) {
    if (byte <= ' ') return 0x100U + byte;
    if (byte >= 0x7F && byte <= 0xA0) return 0x121U + byte - 0x7F;
    return byte == 0xAD ? 0x143 : byte;
}
int qn_byte_of_character(int32_t code); /* negative if it spells none */

bool qn_is_space(int32_t code);
bool qn_is_word_character(int32_t code);
/* Whether normalization must leave the character, and what stands on either side of it, alone. */
bool qn_is_inert(int32_t code);
/* Appends, in the syntax of a regular expression's class, what a category such as "L" or "Nd" has lately gained. */
void qn_append_recent_characters(qn_text *out, const char *category);

#endif
