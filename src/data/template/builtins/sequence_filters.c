/* The filters that go through a sequence at once. */
#include "data/template/access.h"
#include "data/template/arithmetic.h"
#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/print.h"
#include "data/template/strings.h"

static qn_value length(const qn_call *c) { return qn_int((int64_t)qn_value_length(c->run, c->self)); }
static qn_value list(const qn_call *c) { return qn_value_list(c->run, c->self); }
static qn_value no_item(void) { return qn_undefined(qn_cstr("an item"), QN_LIST); }

static qn_value first(const qn_call *c) {
    qn_cursor cursor = qn_value_iterate(c->run, c->self);
    qn_value item;
    return qn_cursor_next(c->run, &cursor, &item) ? item : no_item();
}

static qn_value last(const qn_call *c) {
    if (c->self.kind == QN_GENERATOR) qn_value_unfit(c->run, c->self, "a list");
    return qn_value_item(c->run, c->self.kind == QN_STR ? c->self : list(c), qn_int(-1));
}

static qn_value join(const qn_call *c) {
    qn_value separator = qn_value_str(c->run, qn_or_else(c->arg[0], qn_cstr(""))), item;
    qn_cursor cursor = qn_value_iterate(c->run, c->self);
    size_t start = c->run->out->length;
    for (bool any = false; qn_cursor_next(c->run, &cursor, &item); any = true) {
        if (any) qn_print_str(c->run, separator);
        qn_print_str(c->run, qn_value_follow(c->run, item, c->arg[1], qn_none()));
    }
    return qn_value_capture(c->run, start);
}

static qn_value sum(const qn_call *c) {
    qn_value total = qn_or_else(c->arg[1], qn_int(0)), item;
    if (total.kind == QN_STR) qn_value_unfit(c->run, total, "a number or a list");
    for (qn_cursor cursor = qn_value_iterate(c->run, c->self); qn_cursor_next(c->run, &cursor, &item);)
        total = qn_value_compute(c->run, total, QN_PLUS, qn_value_follow(c->run, item, c->arg[0], qn_none()));
    return total;
}

static qn_value extreme(const qn_call *c) {
    qn_value best = no_item(), best_key = {0}, item;
    for (qn_cursor cursor = qn_value_iterate(c->run, c->self); qn_cursor_next(c->run, &cursor, &item);) {
        qn_value key = qn_builtin_key(c->run, item, c->arg[1], c->arg[0]);
        if (best_key.kind && !qn_value_related(c->run, key, (qn_relation)c->variant, best_key)) continue;
        best = item;
        best_key = key;
    }
    return best;
}

static bool is_descending(qn_run *run, qn_value reverse) { return reverse.kind && qn_value_whole(run, reverse); }

static qn_value sort(const qn_call *c) {
    qn_run *run = c->run;
    qn_value items = list(c), keys = qn_value_empty(QN_LIST), paths = qn_items(QN_LIST, &c->arg[2], 1);
    if (c->arg[2].kind == QN_STR) paths = qn_str_split(run, c->arg[2], qn_cstr(","), -1, QN_LEFT);
    for (size_t i = 0; i < items.length; i++) {
        qn_value *key = qn_run_alloc(run, paths.length, sizeof *key);
        for (size_t j = 0; j < paths.length; j++)
            key[j] = qn_builtin_key(run, items.items[i], paths.items[j], c->arg[1]);
        qn_value_push(run, &keys, qn_items(QN_LIST, key, paths.length));
    }
    return qn_value_sorted(run, items, keys, is_descending(run, c->arg[0]));
}

static qn_value sort_dict(const qn_call *c) {
    qn_run *run = c->run;
    if (c->self.kind != QN_DICT) qn_value_unfit(run, c->self, "a dict");
    bool by_value = qn_is_text(c->arg[1], "value");
    if (c->arg[1].kind && !by_value && !qn_is_text(c->arg[1], "key"))
        qn_run_fail(run, "the chat template gives 'dictsort' the wrong arguments");
    qn_value pairs = qn_value_list(run, qn_items(QN_DICT_ITEMS, c->self.items, c->self.length));
    qn_value keys = qn_value_empty(QN_LIST);
    for (size_t i = 0; i < pairs.length; i++)
        qn_value_push(run, &keys, qn_builtin_key(run, pairs.items[i], qn_int(by_value), c->arg[0]));
    return qn_value_sorted(run, pairs, keys, is_descending(run, c->arg[2]));
}

const qn_builtin qn_sequence_filters[] = {
    {"length", length, "", 0},
    {"count", length, "", 0},
    {"list", list, "", 0},
    {"first", first, "", 0},
    {"last", last, "", 0},
    {"join", join, "d? attribute?", 0},
    {"sum", sum, "attribute? start?", 0},
    {"min", extreme, "case_sensitive? attribute?", QN_LT},
    {"max", extreme, "case_sensitive? attribute?", QN_GT},
    {"sort", sort, "reverse? case_sensitive? attribute?", 0},
    {"dictsort", sort_dict, "case_sensitive? by? reverse?", 0},
    {0},
};
