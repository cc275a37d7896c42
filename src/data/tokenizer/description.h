/* tokenizer.json as transformers' AutoTokenizer holds it. For some tokenizer classes it keeps little more of the file
 * than the vocabulary and the merges, and for all it adds the tokens that the files beside it name. */
#ifndef QN_DATA_TOKENIZER_DESCRIPTION_H
#define QN_DATA_TOKENIZER_DESCRIPTION_H

#include "data/tokenizer/fields.h"

typedef struct {
    qn_json *json; /* without the two tables; its "added_tokens" is a list for qn_added_load */
    qn_text file;
    qn_span vocab, merges; /* the text of the tables, in `file`; their `data` is NULL if it has none */
} qn_tokenizer_description;

/* `path` is the tokenizer.json in `folder`. Start from {0}, and free the result after a failure too. */
qn_status qn_tokenizer_describe(qn_tokenizer_description *out, const char *folder, const char *path, qn_error *err);
void qn_tokenizer_description_free(qn_tokenizer_description *description);

#endif
