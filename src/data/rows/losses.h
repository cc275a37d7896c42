/* Templates pass over what they don't know without a word, so their text is checked against the conversation. */
#ifndef QN_DATA_ROWS_LOSSES_H
#define QN_DATA_ROWS_LOSSES_H

#include "data/rows/row.h"

typedef struct {
    const char *key; /* borrowed from the row; NULL if nothing is lost */
    size_t message;  /* from 1, or zero for what goes with the conversation */
} qn_loss;

/* The first thing that the row says and `text` lacks. It may miss one whose words stand elsewhere in the text. */
qn_loss qn_find_loss(const qn_row *row, qn_span text);

#endif
