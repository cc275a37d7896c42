/* A model's BPE tokenizer, which gives the ids that transformers' AutoTokenizer gives. Make one call at a time. */
#ifndef QN_DATA_TOKENIZER_TOKENIZER_H
#define QN_DATA_TOKENIZER_TOKENIZER_H

#include "base/monitor.h"
#include "data/tokenizer/tables.h"

typedef struct qn_tokenizer qn_tokenizer;

typedef struct {
    qn_span text;        /* the caller vouches that it is valid UTF-8 */
    bool special_tokens; /* adds those that the model wants around a text */
    qn_ids ids;          /* is appended to; the caller frees it, after a failure too */
} qn_encoding;

qn_status qn_tokenizer_open(qn_tokenizer **out, const char *model_folder, qn_error *err);
/* Shares the texts, and the parts of long ones, among `threads` threads, whose number changes no id. Much text reports
 * progress. A failure sets `*failed` to the index of a text, whose place the caller adds to the message. */
qn_status qn_tokenizer_encode_many(qn_tokenizer *tokenizer, qn_encoding *texts, size_t count, int threads,
                                   size_t *failed, qn_monitor *monitor, qn_error *err);
/* The same for one text on one thread. */
qn_status qn_tokenizer_encode(qn_tokenizer *tokenizer, qn_span text, bool special_tokens, qn_ids *out,
                              qn_monitor *monitor, qn_error *err);
/* Appends the text that transformers' decode gives with special tokens kept and no clean-up. It is valid UTF-8, with
 * U+FFFD for bytes that are not. As there, an id that no token has gives nothing. */
qn_status qn_tokenizer_decode(qn_tokenizer *tokenizer, const int32_t *ids, size_t count, qn_text *out, qn_error *err);
/* What `special_tokens` puts before a text: BOS, or nothing. Borrowed until close. */
const qn_ids *qn_tokenizer_prefix(const qn_tokenizer *tokenizer);
void qn_tokenizer_close(qn_tokenizer *tokenizer);

#endif
