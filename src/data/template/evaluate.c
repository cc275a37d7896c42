/* Expressions. */
#include "data/template/evaluate.h"

#include "data/template/access.h"
#include "data/template/arithmetic.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/loop.h"
#include "data/template/print.h"

static qn_value evaluate_optional(qn_run *run, const qn_frame *frame, const qn_node *node) {
    return node ? qn_evaluate(run, frame, node) : qn_none();
}

static qn_value make_array(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_value array = qn_value_empty((qn_kind)node->variant);
    for (const qn_node *item = node->a; item; item = item->next)
        qn_value_push(run, &array, qn_evaluate(run, frame, item));
    return array;
}

static qn_value make_dict(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_value dict = qn_value_empty(QN_DICT), flat = make_array(run, frame, node);
    for (size_t i = 0; i < flat.length; i += 2) qn_dict_put(run, &dict, flat.items[i], flat.items[i + 1]);
    return dict;
}

static qn_value make_macro(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_macro *macro = qn_run_alloc(run, 1, sizeof *macro);
    *macro = (qn_macro){node, frame};
    return (qn_value){.kind = QN_MACRO, .macro = macro};
}

static qn_value slice(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value object) {
    qn_value start = evaluate_optional(run, frame, node->b), stop = evaluate_optional(run, frame, node->c);
    return qn_value_slice(run, object, start, stop, evaluate_optional(run, frame, node->d));
}

static void add_keyword(qn_run *run, qn_value *keywords, qn_value name, qn_value value) {
    if (qn_dict_find(run, *keywords, qn_value_string(run, name)))
        qn_run_fail(run, "the chat template gives the argument '%.*s' twice", QN_SHOWN(name));
    qn_dict_put(run, keywords, name, value);
}

static qn_call_arguments gather(qn_run *run, const qn_frame *frame, const qn_node *argument) {
    qn_call_arguments given = {qn_value_empty(QN_TUPLE), qn_value_empty(QN_DICT)};
    for (; argument; argument = argument->next) {
        qn_value value = qn_evaluate(run, frame, argument->a);
        if (argument->variant == QN_POSITIONAL) {
            qn_value_push(run, &given.positional, value);
        } else if (argument->variant == QN_KEYWORD) {
            add_keyword(run, &given.keywords, argument->value, value);
        } else if (argument->variant == QN_SPREAD_POSITIONAL) {
            given.positional = qn_value_extend(run, given.positional, qn_value_list(run, value));
        } else {
            if (value.kind != QN_DICT) qn_value_unfit(run, value, "a dict");
            for (size_t i = 0; i < value.length; i++)
                add_keyword(run, &given.keywords, value.items[2 * i], value.items[2 * i + 1]);
        }
    }
    return given;
}

static qn_value call(qn_run *run, qn_value callee, qn_call_arguments given) {
    if (callee.kind == QN_FUNCTION) return qn_builtin_call(run, callee.function->builtin, callee.function->self, given);
    if (callee.kind == QN_MACRO) return qn_macro_call(run, callee.macro, given);
    if (callee.kind == QN_LOOP) return qn_loop_recurse(run, callee.loop, given);
    if (callee.kind == QN_UNDEFINED && !callee.owner) qn_run_refuse(run, "the function '%.*s'", QN_SHOWN(callee));
    if (callee.kind == QN_UNDEFINED && qn_value_is_mutator(callee.owner, callee))
        qn_run_refuse(run, "'%.*s' to change %s", QN_SHOWN(callee), qn_kind_name(callee.owner));
    qn_value_unfit(run, callee, "a function");
}

static qn_value apply(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value input) {
    if (!node->builtin) qn_run_refuse(run, "the %s '%.*s'", node->variant ? "test" : "filter", QN_SHOWN(node->value));
    return qn_builtin_call(run, node->builtin, input, gather(run, frame, node->b));
}

static bool compare(qn_run *run, const qn_frame *frame, const qn_node *relation, qn_value left) {
    for (; relation; relation = relation->next) {
        qn_value right = qn_evaluate(run, frame, relation->a);
        if (!qn_value_related(run, left, (qn_relation)relation->variant, right)) return false;
        left = right;
    }
    return true;
}

static qn_value concatenate(qn_run *run, qn_value a, qn_value b) {
    return qn_value_extend(run, qn_value_str(run, a), qn_value_str(run, b));
}

/* For the nodes that start by evaluating node->a. */
static qn_value operate(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value a) {
    switch (node->kind) {
    case QN_NODE_ATTRIBUTE: return qn_value_attribute(run, a, node->value);
    case QN_NODE_ITEM: return qn_value_item(run, a, qn_evaluate(run, frame, node->b));
    case QN_NODE_SLICE: return slice(run, frame, node, a);
    case QN_NODE_CALL: return call(run, a, gather(run, frame, node->b));
    case QN_NODE_BUILTIN: return apply(run, frame, node, a);
    case QN_NODE_NOT: return qn_bool(!qn_value_true(a));
    case QN_NODE_SIGNED: return qn_value_signed(run, a, node->variant);
    case QN_NODE_COMPUTE: return qn_value_compute(run, a, (qn_operator)node->variant, qn_evaluate(run, frame, node->b));
    case QN_NODE_CONCAT: return concatenate(run, a, qn_evaluate(run, frame, node->b));
    case QN_NODE_COMPARE: return qn_bool(compare(run, frame, node->b, a));
    default: return qn_value_true(a) == node->variant ? a : qn_evaluate(run, frame, node->b); /* QN_NODE_LOGIC */
    }
}

static qn_value choose(qn_run *run, const qn_frame *frame, const qn_node *node) {
    if (qn_value_true(qn_evaluate(run, frame, node->b))) return qn_evaluate(run, frame, node->a);
    return node->c ? qn_evaluate(run, frame, node->c) : qn_undefined(qn_cstr("else"), QN_ABSENT);
}

static qn_value value_of(qn_run *run, const qn_frame *frame, const qn_node *node) {
    switch (node->kind) {
    case QN_NODE_CONSTANT: return node->value;
    case QN_NODE_NAME: return frame->slots[node->symbol->slot];
    case QN_NODE_ARRAY: return make_array(run, frame, node);
    case QN_NODE_DICT: return make_dict(run, frame, node);
    case QN_NODE_MACRO: return make_macro(run, frame, node);
    case QN_NODE_CHOICE: return choose(run, frame, node);
    default: return operate(run, frame, node, node->a ? qn_evaluate(run, frame, node->a) : frame->block_text);
    }
}

qn_value qn_evaluate(qn_run *run, const qn_frame *frame, const qn_node *node) {
    size_t outer_line = run->line;
    run->line = node->line;
    qn_descend(run);
    qn_value value = value_of(run, frame, node);
    qn_ascend(run);
    run->line = outer_line;
    return value;
}
