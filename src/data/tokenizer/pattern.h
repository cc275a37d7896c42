/* The patterns of tokenizer.json, which are written for Oniguruma, on PCRE2. */
#ifndef QN_DATA_TOKENIZER_PATTERN_H
#define QN_DATA_TOKENIZER_PATTERN_H

#include "base/regex.h"
#include "data/tokenizer/fields.h"

/* Syntax that would mean something else to PCRE2 is translated or refused. */
qn_status qn_pattern_regex(qn_regex **out, const char *pattern, const char *place, qn_error *err);
qn_status qn_pattern_literal(qn_regex **out, qn_span literal, const char *place, qn_error *err);
/* Takes {"String": ...} or {"Regex": ...}. */
qn_status qn_pattern_load(qn_regex **out, const qn_json *pattern, const char *place, qn_error *err);
/* The character of a pattern that is a string of one, or -1. */
int32_t qn_pattern_character(const qn_json *pattern);

/* Replaces `match`, which starts as {0}, by the one after it. */
qn_status qn_pattern_next(qn_regex *regex, qn_span text, qn_regex_match *match, qn_error *err);

#endif
