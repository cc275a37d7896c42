/* Normalizers: the edits made to a text before it is split. */
#ifndef QN_DATA_TOKENIZER_NORMALIZER_H
#define QN_DATA_TOKENIZER_NORMALIZER_H

#include "data/tokenizer/fields.h"

typedef struct qn_normalizer qn_normalizer;

/* A NULL `json` gives a normalizer that changes nothing. */
qn_status qn_normalizer_load(qn_normalizer **out, const qn_json *json, const char *place, qn_error *err);
/* If anything changes, `text` then points into the normalizer, until the next call. Nothing is put before a text that
 * `continues` another. */
qn_status qn_normalize(qn_normalizer *normalizer, qn_span *text, bool continues, qn_error *err);
/* Whether the two sides of a seam that ends a word are normalized the same apart. If so, `seam` is what it becomes. */
bool qn_normalizer_can_part(qn_normalizer *normalizer, qn_seam *seam);
void qn_normalizer_free(qn_normalizer *normalizer);

#endif
