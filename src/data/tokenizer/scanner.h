/* Reads the two large tables of tokenizer.json in place. As json-c's objects they would take ten times the file. */
#ifndef QN_DATA_TOKENIZER_SCANNER_H
#define QN_DATA_TOKENIZER_SCANNER_H

#include "data/tokenizer/unicode.h"

/* Each of these skips white space, and moves `rest` past what it takes. False means that something else stands there.
 */
bool qn_scan_mark(qn_span *rest, char mark);
bool qn_scan_number(qn_span *rest, size_t largest, size_t *out);
bool qn_scan_string(qn_span *rest, qn_text *out); /* appends it; the caller checks out->failed */

/* The text of an object's member, unchecked but for its brackets. Its `data` is NULL if there is none.
 * `name` is room for the keys; the caller checks name->failed. */
qn_span qn_scan_member(qn_span object, const char *key, qn_text *name);
/* How many entries the text of an object or array has, or one for none. */
size_t qn_scan_count(qn_span value);

#endif
