/* Look-up in any array of rows whose first member is a name. */
#ifndef QN_RECIPE_TABLE_H
#define QN_RECIPE_TABLE_H

#include "base/error.h"

typedef struct {
    const void *rows;
    size_t count, row_size;
} qn_table;

#define QN_TABLE(rows) ((qn_table){rows, QN_COUNT(rows), sizeof *(rows)})

/* These give the row, or NULL. */
const void *qn_table_find(qn_table table, const char *name);
const void *qn_table_find_any_case(qn_table table, const char *name);

/* Sets the message "unknown <what> '<name>'; ", followed by the nearest name of the tables or else all of them. */
void qn_table_explain(qn_error *err, qn_status status, const char *what, const char *name, const qn_table *tables,
                      size_t count);

#endif
