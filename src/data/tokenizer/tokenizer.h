/* A model's BPE tokenizer, which gives the ids that transformers' AutoTokenizer gives. Not for sharing among threads.
 */
#ifndef QN_DATA_TOKENIZER_TOKENIZER_H
#define QN_DATA_TOKENIZER_TOKENIZER_H

#include "base/monitor.h"
#include "data/tokenizer/tables.h"

typedef struct qn_tokenizer qn_tokenizer;

qn_status qn_tokenizer_open(qn_tokenizer **out, const char *model_folder, qn_error *err);
/* Appends the ids of `text`, which the caller vouches is valid UTF-8. `special_tokens` adds those that the model wants
 * around a text. A long text reports progress. The caller adds the text's place to a failure's message. */
qn_status qn_tokenizer_encode(qn_tokenizer *tokenizer, qn_span text, bool special_tokens, qn_ids *out,
                              qn_monitor *monitor, qn_error *err);
void qn_tokenizer_close(qn_tokenizer *tokenizer);

#endif
