/* Pre-tokenizers: they cut a text into words, and respell those as the vocabulary does. */
#ifndef QN_DATA_TOKENIZER_SPLITTER_H
#define QN_DATA_TOKENIZER_SPLITTER_H

#include "data/tokenizer/fields.h"

typedef struct qn_splitter qn_splitter;

/* Takes each word in turn. None is empty. */
typedef qn_status qn_word_fn(void *context, qn_span word, qn_error *err);

/* A NULL `json` gives a splitter that passes a text on as one word. */
qn_status qn_splitter_load(qn_splitter **out, const qn_json *json, const char *place, qn_error *err);
/* `first` says that nothing, not even an added token, came before `text`. */
qn_status qn_split(qn_splitter *splitter, qn_span text, bool first, qn_word_fn *on_word, void *context, qn_error *err);

typedef enum {
    QN_SEAM_CUT,  /* a text that is parted there gives the same words */
    QN_SEAM_KEPT, /* it gives the same, but for one word that may be in halves */
    QN_SEAM_UNKNOWN
} qn_seam_fate;

/* What becomes of a seam that ends a word. One that is kept is respelled as the words are. */
qn_seam_fate qn_splitter_fate(const qn_splitter *splitter, qn_seam *seam);
void qn_splitter_free(qn_splitter *splitter);

#endif
