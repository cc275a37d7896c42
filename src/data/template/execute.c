/* Frames and statements. */
#include "data/template/compare.h"
#include "data/template/evaluate.h"
#include "data/template/iterate.h"
#include "data/template/loop.h"
#include "data/template/print.h"

qn_frame *qn_frame_enter(qn_run *run, const qn_scope *scope, const qn_frame *outer) {
    qn_frame *frame = qn_run_alloc(run, 1, sizeof *frame + scope->count * sizeof *frame->slots);
    *frame = (qn_frame){.outer = outer};
    /* Copies will do, since nothing can set an outer variable before this frame is left. */
    for (const qn_symbol *symbol = scope->symbols; symbol; symbol = symbol->next) {
        const qn_frame *source = frame;
        qn_spend(run, symbol->levels_up / 4);
        for (size_t i = 0; i < symbol->levels_up; i++) source = source->outer;
        frame->slots[symbol->slot] = symbol->levels_up          ? source->slots[symbol->outer_slot]
                                     : symbol->starts_undefined ? qn_undefined(symbol->name, QN_ABSENT)
                                                                : run->globals[symbol->number];
    }
    return frame;
}

static void set_attribute(qn_run *run, qn_value namespace, qn_value name, qn_value value) {
    if (namespace.kind != QN_NAMESPACE) qn_value_unfit(run, namespace, "a namespace");
    size_t before = namespace.attributes->length;
    qn_dict_put(run, namespace.attributes, name, value);
    bool stands_alone = value.lasting || value.kind == QN_NONE || qn_is_number(value);
    if (!stands_alone || namespace.attributes->length > before) qn_run_keep(run);
}

static void unpack(qn_run *run, qn_frame *frame, const qn_node *targets, qn_value value) {
    qn_value items = qn_value_list(run, value);
    size_t count = 0;
    for (const qn_node *target = targets; target; target = target->next) count++;
    if (count != items.length)
        qn_run_fail(run, "the chat template expects %zu values to unpack, and meets %zu", count, items.length);
    for (size_t i = 0; targets; targets = targets->next) qn_frame_assign(run, frame, targets, items.items[i++]);
}

void qn_frame_assign(qn_run *run, qn_frame *frame, const qn_node *target, qn_value value) {
    qn_descend(run);
    if (target->kind == QN_NODE_NAME)
        frame->slots[target->symbol->slot] = value;
    else if (target->kind == QN_NODE_ATTRIBUTE)
        set_attribute(run, qn_evaluate(run, frame, target->a), target->value, value);
    else
        unpack(run, frame, target->a, value);
    qn_ascend(run);
}

/* Evaluates an expression or a block. A block that is left by `break` or `continue` has no value. */
static qn_flow produce(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value *value) {
    if (node->kind != QN_NODE_BLOCK) {
        *value = qn_evaluate(run, frame, node);
        return QN_FLOW_ON;
    }
    size_t start = run->out->length;
    qn_frame *inner = qn_frame_enter(run, node->scope, frame);
    qn_flow flow = qn_frame_run(run, inner, node->a);
    *value = inner->block_text = qn_value_capture(run, start);
    if (!flow && node->b) *value = qn_evaluate(run, inner, node->b);
    return flow;
}

static qn_flow output(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_run_mark mark = qn_run_here(run);
    qn_value value;
    qn_flow flow = produce(run, frame, node->a, &value);
    if (!flow) qn_print_str(run, node->variant ? qn_value_string(run, value) : value);
    qn_run_release(run, mark);
    return flow;
}

static qn_flow set(qn_run *run, qn_frame *frame, const qn_node *node) {
    qn_value value;
    qn_flow flow = produce(run, frame, node->b, &value);
    if (!flow) qn_frame_assign(run, frame, node->a, value);
    return flow;
}

static qn_flow with(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_frame *inner = qn_frame_enter(run, node->scope, frame);
    for (const qn_node *pair = node->a; pair; pair = pair->next)
        qn_frame_assign(run, inner, pair->a, qn_evaluate(run, frame, pair->b));
    return qn_frame_run(run, inner, node->b);
}

static const qn_node *branch(qn_run *run, const qn_frame *frame, const qn_node *node) {
    for (;; node = node->c) {
        if (qn_value_true(qn_evaluate(run, frame, node->a))) return node->b;
        if (!node->c || node->c->kind != QN_NODE_IF || node->c->next) return node->c;
    }
}

static qn_flow execute(qn_run *run, qn_frame *frame, const qn_node *node) {
    qn_flow flow = QN_FLOW_ON;
    size_t outer_line = run->line;
    qn_descend(run);
    for (; node && !flow; node = node->next) {
        run->line = node->line;
        switch (node->kind) {
        case QN_NODE_OUTPUT: flow = output(run, frame, node); break;
        case QN_NODE_SET: flow = set(run, frame, node); break;
        case QN_NODE_IF: flow = execute(run, frame, branch(run, frame, node)); break;
        case QN_NODE_FOR: flow = qn_loop_run(run, frame, node); break;
        case QN_NODE_WITH: flow = with(run, frame, node); break;
        default: flow = node->kind == QN_NODE_BREAK ? QN_FLOW_BREAK : QN_FLOW_CONTINUE;
        }
    }
    qn_ascend(run);
    run->line = outer_line;
    return flow;
}

qn_flow qn_frame_run(qn_run *run, qn_frame *frame, const qn_node *statements) {
    qn_flow flow = execute(run, frame, statements);
    frame->left = true;
    return flow;
}
