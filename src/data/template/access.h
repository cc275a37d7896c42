/* a.b, a[b] and a[b:c:d], by the rules of Jinja's immutable sandbox. */
#ifndef QN_DATA_TEMPLATE_ACCESS_H
#define QN_DATA_TEMPLATE_ACCESS_H

#include "data/template/value.h"

qn_value qn_value_attribute(qn_run *run, qn_value object, qn_value name); /* or else the item */
qn_value qn_value_item(qn_run *run, qn_value object, qn_value key);       /* or else the attribute */
qn_value qn_value_slice(qn_run *run, qn_value object, qn_value start, qn_value stop, qn_value step);
/* Follows a path such as "function.name" or "0", as filters take it. `fallback` replaces what is undefined. */
qn_value qn_value_follow(qn_run *run, qn_value object, qn_value path, qn_value fallback);
/* Whether the sandbox hides the method because it changes its object. */
bool qn_value_is_mutator(qn_kind kind, qn_value name);

#endif
