/* What the names of columns say. Letter case, blanks, hyphens and underscores count for nothing in them. */
#ifndef QN_DATA_ROWS_COLUMNS_H
#define QN_DATA_ROWS_COLUMNS_H

#include "base/utf8.h"

typedef enum {
    QN_COLUMN_OTHER,
    /* These hold a sample, or a part of one... */
    QN_COLUMN_IDS,
    QN_COLUMN_TEXT,
    QN_COLUMN_MESSAGES,
    QN_COLUMN_QUESTION,
    QN_COLUMN_INPUT,
    QN_COLUMN_ANSWER,
    QN_COLUMN_CONTENT, /* text, unless something else is there */
    /* ...and these go with one. */
    QN_COLUMN_SYSTEM,
    QN_COLUMN_MASK,
    QN_COLUMN_HISTORY,
    QN_COLUMN_TOOLS,
    QN_COLUMN_DOCUMENTS,
    QN_COLUMN_VARIABLES,
    QN_COLUMN_ROLE,
    QN_COLUMN_PICTURES,
    QN_COLUMN_MEDIA, /* sound and video */
    QN_COLUMN_KINDS
} qn_column_kind;

typedef struct {
    const char *name;
    qn_column_kind kind;
} qn_column;

/* What --column names: nothing, a sample's column, or a question's and its answer's. */
typedef struct {
    const char *const *names;
    size_t count;
} qn_column_choice;

/* Never NULL. Of two synonyms, the one at the lower address is preferred. */
const qn_column *qn_column_named(qn_span name);
bool qn_same_name(qn_span name, const char *other);
/* Whether --column names it, or a path that starts with it. */
bool qn_column_is_chosen(qn_column_choice choice, qn_span name);
/* Whether it tells about a sample, as "id" or "url" does, and so is not taken for one. */
bool qn_column_is_label(const char *name);

static inline bool qn_holds_sample(qn_column_kind kind) { return kind >= QN_COLUMN_IDS && kind <= QN_COLUMN_CONTENT; }
/* Whether these kinds of column make a shape, so that columns of other names can't matter. */
bool qn_columns_make_shape(const bool present[QN_COLUMN_KINDS]);

qn_span qn_name(const char *name);

#endif
