/* UTF-8. What is called `text` must be valid, and what is called `bytes` may be anything. */
#ifndef QN_BASE_UTF8_H
#define QN_BASE_UTF8_H

#include "base/text.h"

enum { QN_UTF8_LONGEST = 4 };
#define QN_REPLACEMENT "\xEF\xBF\xBD"

static inline bool qn_utf8_continues(char byte) { return (byte & 0xC0) == 0x80; }
/* Returns the character at `*at`, and steps past it. */
int32_t qn_utf8_next(qn_span text, size_t *at);
/* Returns the character that ends at `*at`, and steps to its start. */
int32_t qn_utf8_previous(qn_span text, size_t *at);
/* Returns how many bytes it wrote. */
size_t qn_utf8_put(char out[QN_UTF8_LONGEST], int32_t code);
/* The character that `text` consists of, or -1. */
int32_t qn_utf8_only(qn_span text);
/* As in Rust and Python, the longest start of a character that goes no further gives one U+FFFD. */
void qn_utf8_append_mended(qn_text *out, qn_span bytes);

/* The length of the character that `bytes` starts with, or zero if it starts with none. */
size_t qn_utf8_first_length(qn_span bytes);
/* How many of the first bytes are ASCII, and how many are whole characters. */
size_t qn_ascii_length(qn_span bytes);
size_t qn_utf8_valid_length(qn_span bytes);
static inline bool qn_utf8_is_valid(qn_span bytes) { return qn_utf8_valid_length(bytes) == bytes.length; }

#endif
