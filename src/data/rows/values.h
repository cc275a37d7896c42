/* Values of rows, seen alike whichever container they came from. Messages here lack their place. */
#ifndef QN_DATA_ROWS_VALUES_H
#define QN_DATA_ROWS_VALUES_H

#include "data/tokenizer/fields.h"

static inline bool qn_is_list(const qn_json *value) { return json_object_is_type(value, json_type_array); }
static inline bool qn_is_object(const qn_json *value) { return json_object_is_type(value, json_type_object); }

/* Null, a string of nothing but blanks, or the NaN that pandas writes for a missing value. */
bool qn_is_missing(const qn_json *value);
/* Whether it is a string that starts as a list or an object does. */
bool qn_is_spelled_out(const qn_json *value);
/* Whether it is a list that starts with an object, or a string that starts as one does. */
bool qn_lists_objects(const qn_json *value);
/* Gives a new reference to the value, or to the one that it spells out in JSON or Python. `name` is its column's. */
qn_status qn_unspell(qn_json **out, qn_json *value, const char *name, qn_error *err);
/* How often that has run out of memory in this thread. The tests of a value's shape then answer no, so whoever makes a
 * row must see that this has not grown meanwhile. */
size_t qn_unspell_failures(void);
/* Removes the null members of an object but for `kept`, which may be NULL, and with `deep` those of all objects within.
 * Returns how many. */
size_t qn_drop_nulls(qn_json *value, const char *kept, bool deep);

/* A new string of the three, or NULL. */
qn_json *qn_json_join(qn_span first, const char *between, qn_span second);

#endif
