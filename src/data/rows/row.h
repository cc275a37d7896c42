/* A row of any shape, as one of the three things that a sample is made from. */
#ifndef QN_DATA_ROWS_ROW_H
#define QN_DATA_ROWS_ROW_H

#include "data/rows/fields.h"
#include "data/tokenizer/tables.h"

/* At most one of `ids`, `text` and `messages` is set, and none for an empty row. Start from {0}. */
typedef struct {
    qn_ids ids;
    qn_json *text;
    qn_json *messages; /* with all their content parts, pictures included */
    qn_json *tools, *documents, *variables;
    qn_json *pictures; /* a list of their sources, or NULL; see data/marks.h */
    bool awaits_answer;
} qn_row;

typedef struct {
    size_t vocab_size; /* every id is checked... */
    size_t most_ids;   /* ...but no more than these are kept */
    bool from_structs; /* the container gives every object all the fields that any has, as nulls */
} qn_row_rules;

/* May change the values of the fields. Free the row even on failure, whose message lacks its place. */
qn_status qn_row_make(qn_row *row, const qn_fields *fields, qn_row_rules rules, qn_error *err);
static inline bool qn_row_is_empty(const qn_row *row) { return !row->ids.count && !row->text && !row->messages; }
void qn_row_free(qn_row *row);

#endif
