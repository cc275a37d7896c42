/* The `for` statement, and its variable `loop`. */
#ifndef QN_DATA_TEMPLATE_LOOP_H
#define QN_DATA_TEMPLATE_LOOP_H

#include "data/template/evaluate.h"

qn_flow qn_loop_run(qn_run *run, const qn_frame *frame, const qn_node *node);
qn_value qn_loop_recurse(qn_run *run, const struct qn_loop *loop, qn_call_arguments given);
qn_value qn_loop_attribute(qn_run *run, qn_value value, qn_value name); /* QN_ABSENT if there is none */

#endif
