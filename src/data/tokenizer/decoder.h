/* Decoders: from ids to tokens, and through a few steps that each rewrite the list of tokens, to text. */
#ifndef QN_DATA_TOKENIZER_DECODER_H
#define QN_DATA_TOKENIZER_DECODER_H

#include "data/tokenizer/tokenizer.h"

typedef struct qn_detokenizer qn_detokenizer;

qn_status qn_detokenizer_open(qn_detokenizer **out, const qn_tokenizer *tokenizer,
                              qn_error *err); /* borrows `tokenizer` */
qn_status qn_detokenizer_run(qn_detokenizer *decoder, const int32_t *ids, size_t count, qn_text *out, qn_error *err);
void qn_detokenizer_close(qn_detokenizer *decoder);

#endif
