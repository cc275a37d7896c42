/* Finds which fields of a row hold its sample: by their names, by --column, or else by their values. */
#ifndef QN_DATA_ROWS_FIELDS_H
#define QN_DATA_ROWS_FIELDS_H

#include "data/rows/columns.h"
#include "data/rows/values.h"

#define QN_PICTURE_MARK "<image>" /* LLaVA's */

typedef struct {
    const char *name; /* NULL if the row has no such field */
    qn_json *value;   /* NULL if it is missing */
} qn_field;

/* All is borrowed from the row. */
typedef struct {
    qn_column_kind shape; /* IDS, TEXT, MESSAGES, QUESTION for a question and its answer, or OTHER for an empty row */
    qn_field sample;      /* for the first three */
    qn_field of[QN_COLUMN_KINDS];
    bool guessed; /* by its value alone */
    bool joined;  /* the question and its answer are a text and its continuation */
} qn_fields;

/* What the earlier rows of a file have settled. Start from {0}, and free `column`. */
typedef struct {
    qn_column_choice choice;
    bool choice_is_optional; /* a file that has none of the chosen columns goes by the usual names */
    bool choice_held, choice_missed;
    bool sees, has_pictures;     /* the model takes pictures, and some row has had a column of them */
    bool by_name;                /* the usual names have given a shape */
    char *column;                /* or else this is the only one with text */
    bool joining_settled, joins; /* for "prompt" and "completion" */
} qn_field_memory;

/* A failure's message lacks its place. */
qn_status qn_fields_find(qn_fields *fields, qn_json *row, qn_field_memory *memory, qn_error *err);
/* For a row whose column has pictures: makes a text their caption, which answers them, and no text an empty question.
 */
void qn_fields_ask_about_pictures(qn_fields *fields);

#endif
