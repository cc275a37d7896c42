/* Going through a value's items. */
#ifndef QN_DATA_TEMPLATE_ITERATE_H
#define QN_DATA_TEMPLATE_ITERATE_H

#include "data/template/value.h"

/* Makes its items on demand and only once, as Python's do. It is the first member of its maker's own struct. */
typedef struct qn_generator {
    bool (*next)(qn_run *run, struct qn_generator *self, qn_value *item);
} qn_generator;

typedef struct {
    qn_value source;
    size_t at;
} qn_cursor;

bool qn_value_iterable(qn_value value);
qn_cursor qn_value_iterate(qn_run *run, qn_value value);
bool qn_cursor_next(qn_run *run, qn_cursor *cursor, qn_value *item); /* allocates only for a generator */
qn_value qn_cursor_rest(qn_run *run, qn_cursor *cursor);             /* a list */

qn_value qn_value_list(qn_run *run, qn_value value);
size_t qn_value_length(qn_run *run, qn_value value);
qn_value qn_value_range(qn_run *run, int64_t start, int64_t stop, int64_t step);

#endif
