/* Applies a model's merges to words, in O(n log n), and remembers the short ones. */
#ifndef QN_DATA_TOKENIZER_MERGER_H
#define QN_DATA_TOKENIZER_MERGER_H

#include "data/tokenizer/bpe.h"

typedef struct qn_merger qn_merger;

qn_merger *qn_merger_new(const qn_bpe *bpe); /* borrows `bpe`; NULL if memory runs out */
/* Appends the tokens of a word, or of a segment of one, which is not empty. */
qn_status qn_merge(qn_merger *merger, qn_span word, qn_ids *out, qn_error *err);
void qn_merger_free(qn_merger *merger);

#endif
