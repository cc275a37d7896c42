/* Normalizers: the edits made to a text before it is split. */
#ifndef QN_DATA_TOKENIZER_NORMALIZER_H
#define QN_DATA_TOKENIZER_NORMALIZER_H

#include "data/tokenizer/fields.h"

typedef struct qn_normalizer qn_normalizer;

/* A NULL `json` gives a normalizer that changes nothing. */
qn_status qn_normalizer_load(qn_normalizer **out, const qn_json *json, const char *place, qn_error *err);
/* If anything changes, `text` then points into the normalizer, until the next call. */
qn_status qn_normalize(qn_normalizer *normalizer, qn_span *text, qn_error *err);
void qn_normalizer_free(qn_normalizer *normalizer);

#endif
