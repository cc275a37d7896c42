/* The filters that give a generator. That shows: it is always true, has no length, is empty the second time, and fails
 * only when it gets to the item at fault. */
#include "data/template/access.h"
#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"

enum { REJECT = 1, BY_ATTRIBUTE = 2 };

typedef struct lazy lazy;
struct lazy {
    qn_generator generator;
    qn_value (*source)(const qn_call *call);
    bool (*pass)(lazy *self, qn_value *item); /* may change the item, or drop it; NULL passes all */
    qn_call call;
    qn_cursor cursor; /* of no kind before the first item */
    qn_value seen;
};

static bool next(qn_run *run, qn_generator *generator, qn_value *item) {
    lazy *self = (lazy *)generator;
    if (!self->cursor.source.kind) self->cursor = qn_value_iterate(run, self->source(&self->call));
    while (qn_cursor_next(run, &self->cursor, item))
        if (!self->pass || self->pass(self, item)) return true;
    return false;
}

static qn_value defer(const qn_call *c, qn_value (*source)(const qn_call *), bool (*pass)(lazy *, qn_value *)) {
    lazy *self = qn_run_alloc(c->run, 1, sizeof *self);
    *self = (lazy){.generator = {next}, .source = source, .pass = pass, .call = *c, .seen = qn_value_empty(QN_DICT)};
    return (qn_value){.kind = QN_GENERATOR, .generator = &self->generator};
}

static qn_value itself(const qn_call *c) { return c->self; }

/* Calls the filter or test that the argument at `index` names, with the arguments after it. */
static qn_value call_named(const qn_call *c, size_t index, bool is_test, qn_value item) {
    qn_value all = c->given.positional, name = qn_value_string(c->run, all.items[index]);
    const qn_builtin *builtin = is_test ? qn_builtin_find(qn_tests, name) : qn_builtin_filter(name);
    if (!builtin) qn_run_refuse(c->run, "the %s '%.*s'", is_test ? "test" : "filter", QN_SHOWN(name));
    qn_value rest = qn_items(QN_TUPLE, all.items + index + 1, all.length - index - 1);
    return qn_builtin_call(c->run, builtin, item, (qn_call_arguments){rest, c->given.keywords});
}

static qn_value keyword(const qn_call *c, const char *name) {
    const qn_value *found = qn_dict_find(c->run, c->given.keywords, qn_cstr(name));
    return found ? *found : (qn_value){0};
}

static qn_value mapped_source(const qn_call *c) {
    if (!qn_value_true(c->self)) return qn_value_empty(QN_LIST);
    size_t known = keyword(c, "default").kind ? 2 : 1;
    if (!c->given.positional.length && (!keyword(c, "attribute").kind || c->given.keywords.length != known))
        qn_run_fail(c->run, "the chat template gives 'map' the wrong arguments");
    return c->self;
}

static bool map_item(lazy *self, qn_value *item) {
    const qn_call *c = &self->call;
    *item = c->given.positional.length ? call_named(c, 0, false, *item)
                                       : qn_value_follow(c->run, *item, keyword(c, "attribute"), keyword(c, "default"));
    return true;
}

static qn_value selected_source(const qn_call *c) {
    if (!qn_value_true(c->self)) return qn_value_empty(QN_LIST);
    if (c->variant & BY_ATTRIBUTE && !c->given.positional.length)
        qn_run_fail(c->run, "the chat template selects by an attribute, and names none");
    return c->self;
}

static bool select_item(lazy *self, qn_value *item) {
    const qn_call *c = &self->call;
    size_t test = c->variant & BY_ATTRIBUTE ? 1 : 0;
    qn_value tested = test ? qn_value_follow(c->run, *item, c->given.positional.items[0], qn_none()) : *item;
    if (c->given.positional.length > test) tested = call_named(c, test, true, tested);
    return qn_value_true(tested) != (c->variant & REJECT);
}

static bool is_new(lazy *self, qn_value *item) {
    const qn_call *c = &self->call;
    size_t before = self->seen.length;
    qn_dict_put(c->run, &self->seen, qn_builtin_key(c->run, *item, c->arg[1], c->arg[0]), qn_none());
    qn_run_keep(c->run);
    return self->seen.length > before;
}

static qn_value pairs(const qn_call *c) {
    if (c->self.kind == QN_UNDEFINED) return c->self;
    if (c->self.kind != QN_DICT) qn_value_unfit(c->run, c->self, "a dict");
    return qn_items(QN_DICT_ITEMS, c->self.items, c->self.length);
}

static qn_value map(const qn_call *c) { return defer(c, mapped_source, map_item); }
static qn_value choose(const qn_call *c) { return defer(c, selected_source, select_item); }
static qn_value unique(const qn_call *c) { return defer(c, itself, is_new); }
static qn_value items(const qn_call *c) { return defer(c, pairs, NULL); }

static qn_value reverse(const qn_call *c) {
    qn_call reversed = *c;
    qn_value forwards = c->self.kind == QN_STR ? c->self : qn_value_list(c->run, c->self);
    reversed.self = qn_value_slice(c->run, forwards, qn_none(), qn_none(), qn_int(-1));
    return c->self.kind == QN_STR || c->self.kind == QN_GENERATOR ? reversed.self : defer(&reversed, itself, NULL);
}

const qn_builtin qn_lazy_filters[] = {
    {"map", map, "*", 0},
    {"select", choose, "*", 0},
    {"reject", choose, "*", REJECT},
    {"selectattr", choose, "*", BY_ATTRIBUTE},
    {"rejectattr", choose, "*", BY_ATTRIBUTE | REJECT},
    {"unique", unique, "case_sensitive? attribute?", 0},
    {"items", items, "", 0},
    {"reverse", reverse, "", 0},
    {0},
};
