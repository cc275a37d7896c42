/* Tells JSON Lines from plain text, and refuses the formats that would pass for either. */
#ifndef QN_DATA_FORMAT_H
#define QN_DATA_FORMAT_H

#include "data/tokenizer/unicode.h"

/* `head` is the start of the file: any bytes, with a NUL after them. */
qn_status qn_detect_format(bool *is_rows, const char *path, qn_span head, qn_error *err);

#endif
