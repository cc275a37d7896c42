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
void qn_splitter_free(qn_splitter *splitter);

#endif
