/* tokenizer.json as transformers' AutoTokenizer holds it. For some tokenizer classes it keeps little more of the file
 * than the vocabulary and the merges, and for all it adds the tokens that the files beside it name. */
#ifndef QN_DATA_TOKENIZER_DESCRIPTION_H
#define QN_DATA_TOKENIZER_DESCRIPTION_H

#include "data/tokenizer/fields.h"

/* `path` is the tokenizer.json in `folder`. The result's "added_tokens" is a list for qn_added_load. */
qn_status qn_tokenizer_describe(qn_json **out, const char *folder, const char *path, qn_error *err);
/* A description's keys are escaped, since json-c ends a key at NUL. This sets `out` to the key that was meant. */
void qn_description_key(qn_text *out, const char *key);

#endif
