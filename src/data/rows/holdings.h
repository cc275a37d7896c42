/* What a value holds, whatever its name, and so which columns a message should name. */
#ifndef QN_DATA_ROWS_HOLDINGS_H
#define QN_DATA_ROWS_HOLDINGS_H

#include "data/rows/fields.h"

typedef enum {
    QN_HOLDS_NOTHING,
    QN_HOLDS_TEXT,
    QN_HOLDS_MESSAGES,
    QN_HOLDS_NESTED, /* text somewhere within a list or an object */
    QN_HOLDINGS
} qn_holding;

qn_holding qn_holding_of(qn_json *value);
/* The same for a column, of which one with a name such as "id" or "tools" holds nothing. */
qn_holding qn_holding_of_column(const char *name, qn_json *value);
/* Whether a value is a list of messages, or spells one out. */
bool qn_holds_messages(qn_json *value);

/* Both append quoted names with commas between them. The first gives the paths that --column could take; the second the
 * columns with text that the sample lacks, whose `messages` may be NULL. */
void qn_list_candidates(qn_text *out, qn_json *row);
void qn_list_unused(qn_text *out, qn_json *row, const qn_fields *fields, const qn_json *messages);

#endif
