/* Unicode as the `tokenizers` package sees it, whichever version the system's libraries have. */
#ifndef QN_DATA_TOKENIZER_UNICODE_H
#define QN_DATA_TOKENIZER_UNICODE_H

#include "base/utf8.h"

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
