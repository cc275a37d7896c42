#include "data/template/loop.h"

#include "data/template/compare.h"
#include "data/template/iterate.h"

/* Items are fetched no earlier than Jinja does, since the loop's condition may depend on what its body sets. */
typedef struct qn_loop {
    const qn_node *node;
    const qn_frame *frame;
    qn_cursor cursor;
    qn_value previous, current, ahead, last_changed; /* QN_ABSENT where there is none */
    int64_t index, depth, length;                    /* from zero; the last is negative until it is needed */
    bool over;
} qn_loop;

typedef struct {
    qn_generator generator;
    const qn_node *condition;
    const qn_frame *frame;
    qn_cursor cursor;
} sieve;

static bool next_passing(qn_run *run, qn_generator *generator, qn_value *item) {
    sieve *self = (sieve *)generator;
    const qn_node *target = self->condition->a;
    while (qn_cursor_next(run, &self->cursor, item)) {
        qn_run_mark mark = qn_run_here(run);
        qn_frame *frame = qn_frame_enter(run, self->condition->scope, self->frame);
        qn_frame_assign(run, frame, target, *item);
        bool passes = qn_value_true(qn_evaluate(run, frame, self->condition->b));
        if (passes && target->kind != QN_NODE_NAME)
            *item = qn_evaluate(run, frame, target); /* what was unpacked goes on as a tuple */
        else
            qn_run_release(run, mark);
        if (passes) return true;
    }
    return false;
}

static qn_cursor open_items(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value items) {
    qn_cursor cursor = qn_value_iterate(run, items);
    if (!node->c) return cursor;
    sieve *self = qn_run_alloc(run, 1, sizeof *self);
    *self = (sieve){{next_passing}, node->c, frame, cursor};
    return (qn_cursor){{.kind = QN_GENERATOR, .generator = &self->generator}, 0};
}

static bool advance(qn_run *run, qn_loop *loop) {
    qn_value item = loop->ahead;
    if (!item.kind && !qn_cursor_next(run, &loop->cursor, &item)) return false;
    loop->previous = loop->current;
    loop->current = item;
    loop->ahead = (qn_value){0};
    loop->index++;
    return true;
}

static qn_flow turn(qn_run *run, qn_loop *loop) {
    const qn_node *body = loop->node->a;
    qn_run_mark mark = qn_run_here(run);
    qn_frame *frame = qn_frame_enter(run, body->scope, loop->frame);
    frame->slots[loop->node->symbol->slot] = (qn_value){.kind = QN_LOOP, .loop = loop};
    qn_frame_assign(run, frame, body->a, loop->current);
    qn_flow flow = qn_frame_run(run, frame, body->b);
    qn_run_release(run, mark);
    return flow;
}

static qn_flow run_over(qn_run *run, const qn_frame *frame, const qn_node *node, qn_value items, int64_t depth) {
    qn_loop *loop = qn_run_alloc(run, 1, sizeof *loop);
    *loop = (qn_loop){.node = node, .frame = frame, .index = -1, .depth = depth, .length = -1};
    loop->cursor = open_items(run, frame, node, items);
    bool completed_a_turn = false; /* Jinja runs `else` also if every turn was cut short */
    for (qn_flow flow = QN_FLOW_ON; flow != QN_FLOW_BREAK && advance(run, loop);)
        if (!(flow = turn(run, loop))) completed_a_turn = true;
    loop->over = true;
    if (completed_a_turn || !node->d) return QN_FLOW_ON;
    return qn_frame_run(run, qn_frame_enter(run, node->d->scope, frame), node->d->b);
}

qn_flow qn_loop_run(qn_run *run, const qn_frame *frame, const qn_node *node) {
    qn_run_mark mark = qn_run_here(run);
    qn_flow flow = run_over(run, frame, node, qn_evaluate(run, frame, node->b), 0);
    qn_run_release(run, mark);
    return flow;
}

static void refuse_if_over(qn_run *run, const qn_loop *loop) {
    if (loop->over) qn_run_refuse(run, "'loop' after its loop");
}

qn_value qn_loop_recurse(qn_run *run, const qn_loop *loop, qn_call_arguments given) {
    refuse_if_over(run, loop);
    if (!loop->node->variant || given.positional.length != 1 || given.keywords.length)
        qn_run_refuse(run, "a call of 'loop' other than with the items of a recursive loop");
    size_t start = run->out->length;
    run_over(run, loop->frame, loop->node, given.positional.items[0], loop->depth + 1);
    return qn_value_capture(run, start);
}

static qn_value look_ahead(qn_run *run, qn_loop *loop) {
    qn_value item;
    if (!loop->ahead.kind && qn_cursor_next(run, &loop->cursor, &item)) {
        loop->ahead = item;
        if (loop->cursor.source.kind == QN_GENERATOR) qn_run_keep(run);
    }
    return loop->ahead;
}

static int64_t length_of(qn_run *run, qn_loop *loop) {
    if (loop->length >= 0) return loop->length;
    if (loop->cursor.source.kind != QN_GENERATOR)
        return loop->length = (int64_t)qn_value_length(run, loop->cursor.source);
    qn_value rest = qn_cursor_rest(run, &loop->cursor);
    loop->cursor = qn_value_iterate(run, rest);
    qn_run_keep(run);
    return loop->length = loop->index + 1 + (loop->ahead.kind != QN_ABSENT) + (int64_t)rest.length;
}

static qn_value cycle(const qn_call *c) {
    qn_value choices = c->given.positional;
    refuse_if_over(c->run, c->self.loop);
    if (!choices.length || c->given.keywords.length)
        qn_run_fail(c->run, "the chat template gives 'cycle' the wrong arguments");
    return choices.items[(size_t)c->self.loop->index % choices.length];
}

static qn_value changed(const qn_call *c) {
    qn_loop *loop = c->self.loop;
    if (c->given.keywords.length) qn_run_fail(c->run, "the chat template gives 'changed' the wrong arguments");
    if (qn_value_equal(c->run, loop->last_changed, c->given.positional)) return qn_bool(false);
    loop->last_changed = c->given.positional;
    qn_run_keep(c->run);
    return qn_bool(true);
}

qn_value qn_loop_attribute(qn_run *run, qn_value value, qn_value name) {
    static const qn_builtin methods[] = {{"cycle", cycle, "*", 0}, {"changed", changed, "*", 0}, {0}};
    qn_loop *loop = value.loop;
    refuse_if_over(run, loop);
    if (qn_is_text(name, "index0")) return qn_int(loop->index);
    if (qn_is_text(name, "index")) return qn_int(loop->index + 1);
    if (qn_is_text(name, "first")) return qn_bool(!loop->index);
    if (qn_is_text(name, "last")) return qn_bool(!look_ahead(run, loop).kind);
    if (qn_is_text(name, "length")) return qn_int(length_of(run, loop));
    if (qn_is_text(name, "revindex")) return qn_int(length_of(run, loop) - loop->index);
    if (qn_is_text(name, "revindex0")) return qn_int(length_of(run, loop) - loop->index - 1);
    if (qn_is_text(name, "previtem")) return loop->previous;
    if (qn_is_text(name, "nextitem")) return look_ahead(run, loop);
    if (qn_is_text(name, "depth0")) return qn_int(loop->depth);
    if (qn_is_text(name, "depth")) return qn_int(loop->depth + 1);
    const qn_builtin *method = qn_builtin_find(methods, name);
    return method ? qn_builtin_bind(run, method, value) : (qn_value){0};
}
