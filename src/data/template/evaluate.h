/* Running a parsed template. */
#ifndef QN_DATA_TEMPLATE_EVALUATE_H
#define QN_DATA_TEMPLATE_EVALUATE_H

#include "data/template/syntax/tree.h"

/* The variables of a scope, for one time that it is entered. */
typedef struct qn_frame {
    const struct qn_frame *outer;
    bool left;
    qn_value block_text; /* for the filters of a block */
    qn_value slots[];
} qn_frame;

typedef struct qn_macro {
    const qn_node *node;
    const qn_frame *frame; /* where it was defined */
} qn_macro;

typedef enum { QN_FLOW_ON, QN_FLOW_BREAK, QN_FLOW_CONTINUE } qn_flow;

qn_frame *qn_frame_enter(qn_run *run, const qn_scope *scope, const qn_frame *outer);
void qn_frame_assign(qn_run *run, qn_frame *frame, const qn_node *target, qn_value value);
/* Runs the statements of the frame's scope, and leaves it. */
qn_flow qn_frame_run(qn_run *run, qn_frame *frame, const qn_node *statements);

qn_value qn_evaluate(qn_run *run, const qn_frame *frame, const qn_node *node);
qn_value qn_macro_call(qn_run *run, const qn_macro *macro, qn_call_arguments given);

#endif
