/* Equality and order, and what rests on them: membership, dicts and sorting. */
#ifndef QN_DATA_TEMPLATE_COMPARE_H
#define QN_DATA_TEMPLATE_COMPARE_H

#include "data/template/value.h"

typedef enum { QN_EQ, QN_NE, QN_LT, QN_LE, QN_GT, QN_GE, QN_IN, QN_NOT_IN } qn_relation;

bool qn_value_equal(qn_run *run, qn_value a, qn_value b);
bool qn_value_related(qn_run *run, qn_value a, qn_relation relation, qn_value b);

bool qn_value_hashable(qn_run *run, qn_value value);
const qn_value *qn_dict_find(qn_run *run, qn_value dict, qn_value key); /* NULL if it is not there */
/* Changes the dict in place, so only for one that nobody else holds. */
void qn_dict_put(qn_run *run, qn_value *dict, qn_value key, qn_value value);

/* A list of `items` in the order of `keys`, an array of the same length. Equal ones keep their order. */
qn_value qn_value_sorted(qn_run *run, qn_value items, qn_value keys, bool descending);

#endif
