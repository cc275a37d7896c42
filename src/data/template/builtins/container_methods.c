/* The methods of lists, tuples and dicts that change nothing. */
#include "data/template/access.h"
#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"

static qn_value copy(const qn_call *c) { return c->self; }

static qn_value count(const qn_call *c) {
    int64_t found = 0;
    for (size_t i = 0; i < c->self.length; i++) found += qn_value_equal(c->run, c->self.items[i], c->arg[0]);
    return qn_int(found);
}

static qn_value index_of(const qn_call *c) {
    for (size_t i = 1; i < 3; i++)
        if (c->arg[i].kind) qn_value_whole(c->run, c->arg[i]);
    qn_value part = qn_value_slice(c->run, c->self, c->arg[1], c->arg[2], qn_none());
    for (size_t i = 0; i < part.length; i++)
        if (qn_value_equal(c->run, part.items[i], c->arg[0])) return qn_int(part.items + i - c->self.items);
    qn_run_fail(c->run, "the chat template looks for the index of something that is not in the list");
}

static qn_value get(const qn_call *c) {
    const qn_value *found = qn_dict_find(c->run, c->self, c->arg[0]);
    return found ? *found : qn_or_else(c->arg[1], qn_none());
}

static qn_value view(const qn_call *c) { return qn_items((qn_kind)c->variant, c->self.items, c->self.length); }

const qn_builtin qn_list_methods[] = {
    {"copy", copy, "", 0},
    {"count", count, "/value", 0},
    {"index", index_of, "/value start? stop?", 0},
    {0},
};

const qn_builtin qn_dict_methods[] = {
    {"copy", copy, "", 0},
    {"get", get, "/key default?", 0},
    {"items", view, "", QN_DICT_ITEMS},
    {"keys", view, "", QN_DICT_KEYS},
    {"values", view, "", QN_DICT_VALUES},
    {0},
};
