/* Calls of macros. */
#include "data/template/compare.h"
#include "data/template/evaluate.h"

static bool is_extra(const qn_scope *scope, qn_value name) {
    return scope->extras[QN_CALLER] && qn_is_text(name, "caller");
}

/* The parameter of that name among those from `parameter` on. */
static const qn_node *find_parameter(qn_run *run, const qn_node *parameter, qn_value name) {
    while (parameter && !qn_value_equal(run, parameter->value, name)) parameter = parameter->next;
    return parameter;
}

static void set_extra(qn_frame *frame, const qn_symbol *extra, qn_value value) {
    if (extra) frame->slots[extra->slot] = value;
}

/* Returns the keyword arguments that no parameter from `unfilled` on takes. */
static qn_value other_keywords(qn_run *run, const qn_scope *scope, const qn_node *unfilled, qn_value keywords) {
    qn_value others = qn_value_empty(QN_DICT);
    for (const qn_value *pair = keywords.items; pair < keywords.items + 2 * keywords.length; pair += 2)
        if (!find_parameter(run, unfilled, pair[0]) && !is_extra(scope, pair[0]))
            qn_dict_put(run, &others, pair[0], pair[1]);
    return others;
}

static void bind_extras(qn_run *run, qn_frame *frame, const qn_node *macro, qn_call_arguments rest,
                        const qn_value *caller) {
    const qn_symbol *const *extras = macro->scope->extras;
    if ((rest.positional.length && !extras[QN_VARARGS]) || (rest.keywords.length && !extras[QN_KWARGS]))
        qn_run_fail(run, "the chat template gives '%.*s' the wrong arguments", QN_SHOWN(macro->value));
    set_extra(frame, extras[QN_VARARGS], rest.positional);
    set_extra(frame, extras[QN_KWARGS], rest.keywords);
    set_extra(frame, extras[QN_CALLER],
              caller && caller->kind != QN_NONE ? *caller : qn_undefined(qn_cstr("caller"), QN_MACRO));
}

static void bind(qn_run *run, qn_frame *frame, const qn_node *macro, qn_call_arguments given) {
    const qn_node *unfilled = macro->a;
    size_t used = 0;
    for (; unfilled && used < given.positional.length; unfilled = unfilled->next)
        qn_frame_assign(run, frame, unfilled, given.positional.items[used++]);
    qn_call_arguments rest = {qn_items(QN_TUPLE, given.positional.items + used, given.positional.length - used),
                              other_keywords(run, macro->scope, unfilled, given.keywords)};
    bind_extras(run, frame, macro, rest, qn_dict_find(run, given.keywords, qn_cstr("caller")));
    for (const qn_node *parameter = unfilled; parameter; parameter = parameter->next) {
        const qn_value *value = qn_dict_find(run, given.keywords, parameter->value);
        qn_frame_assign(run, frame, parameter, value ? *value : qn_undefined(parameter->value, QN_ABSENT));
    }
    /* A default sees the other parameters. */
    for (const qn_node *parameter = unfilled; parameter; parameter = parameter->next)
        if (parameter->a && !qn_dict_find(run, given.keywords, parameter->value))
            qn_frame_assign(run, frame, parameter, qn_evaluate(run, frame, parameter->a));
}

qn_value qn_macro_call(qn_run *run, const qn_macro *macro, qn_call_arguments given) {
    if (macro->frame->left) qn_run_refuse(run, "a macro outside the block that defines it");
    qn_frame *frame = qn_frame_enter(run, macro->node->scope, macro->frame);
    bind(run, frame, macro->node, given);
    size_t start = run->out->length;
    qn_frame_run(run, frame, macro->node->b);
    return qn_value_capture(run, start);
}
