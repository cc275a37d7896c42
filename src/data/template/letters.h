/* Letter case and classes of characters, as Python defines them, on utf8proc's tables. */
#ifndef QN_DATA_TEMPLATE_LETTERS_H
#define QN_DATA_TEMPLATE_LETTERS_H

#include "data/template/value.h"

typedef enum { QN_LOWER, QN_UPPER, QN_TITLE, QN_CAPITALIZE } qn_casing;
typedef enum { QN_ALPHA, QN_ALNUM, QN_DECIMAL, QN_DIGIT, QN_SPACE, QN_ASCII } qn_character_class;

qn_value qn_str_recase(qn_run *run, qn_value string, qn_casing casing);
bool qn_str_in_case(qn_run *run, qn_value string, qn_casing casing); /* lower or upper */
bool qn_str_in_class(qn_run *run, qn_value string, qn_character_class class);
bool qn_code_is_printable(int32_t code);

#endif
