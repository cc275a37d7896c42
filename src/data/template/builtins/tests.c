/* What may follow `is`. */
#include "data/template/arithmetic.h"
#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/letters.h"
#include "data/template/print.h"

#define KIND(name) (1 << QN_##name)

static qn_value has_kind(const qn_call *c) { return qn_bool(c->variant >> c->self.kind & 1); }
static qn_value is_boolean(const qn_call *c) {
    return qn_bool(c->self.kind == QN_BOOL && c->self.integer == c->variant);
}
static qn_value is_iterable(const qn_call *c) { return qn_bool(qn_value_iterable(c->self)); }
static qn_value is_escaped(const qn_call *c) { return qn_bool(c->self.markup); }

static qn_value is_related(const qn_call *c) {
    return qn_bool(qn_value_related(c->run, c->self, (qn_relation)c->variant, c->arg[0]));
}

static qn_value is_in_case(const qn_call *c) {
    return qn_bool(qn_str_in_case(c->run, qn_value_str(c->run, c->self), (qn_casing)c->variant));
}

static qn_value has_remainder(const qn_call *c) {
    qn_value remainder = qn_value_compute(c->run, c->self, QN_MODULO, qn_or_else(c->arg[0], qn_int(2)));
    return qn_bool(qn_value_equal(c->run, remainder, qn_int(c->variant)));
}

/* Whether two equal numbers, strings or lists are one object is Python's own affair. */
static qn_value is_same(const qn_call *c) {
    qn_value a = c->self, b = c->arg[0];
    if (a.kind != b.kind) return qn_bool(false);
    if (a.kind != QN_NONE && a.kind != QN_BOOL && a.kind != QN_NAMESPACE)
        qn_run_refuse(c->run, "'sameas' on %s", qn_kind_name(a.kind));
    return qn_bool(qn_value_equal(c->run, a, b));
}

const qn_builtin qn_tests[] = {
    {"defined", has_kind, "", ~KIND(UNDEFINED)},
    {"undefined", has_kind, "", KIND(UNDEFINED)},
    {"none", has_kind, "", KIND(NONE)},
    {"boolean", has_kind, "", KIND(BOOL)},
    {"integer", has_kind, "", KIND(INT)},
    {"float", has_kind, "", KIND(FLOAT)},
    {"number", has_kind, "", KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", has_kind, "", KIND(STR)},
    {"mapping", has_kind, "", KIND(DICT)},
    {"sequence", has_kind, "", KIND(UNDEFINED) | KIND(STR) | KIND(LIST) | KIND(TUPLE) | KIND(DICT) | KIND(RANGE)},
    {"callable", has_kind, "", KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION)},
    {"iterable", is_iterable, "", 0},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"escaped", is_escaped, "", 0},
    {"lower", is_in_case, "", QN_LOWER},
    {"upper", is_in_case, "", QN_UPPER},
    {"odd", has_remainder, "", 1},
    {"even", has_remainder, "", 0},
    {"divisibleby", has_remainder, "num", 0},
    {"sameas", is_same, "other", 0},
    {"in", is_related, "seq", QN_IN},
    {"==", is_related, "/b", QN_EQ},
    {"eq", is_related, "/b", QN_EQ},
    {"equalto", is_related, "/b", QN_EQ},
    {"!=", is_related, "/b", QN_NE},
    {"ne", is_related, "/b", QN_NE},
    {"<", is_related, "/b", QN_LT},
    {"lt", is_related, "/b", QN_LT},
    {"lessthan", is_related, "/b", QN_LT},
    {"<=", is_related, "/b", QN_LE},
    {"le", is_related, "/b", QN_LE},
    {">", is_related, "/b", QN_GT},
    {"gt", is_related, "/b", QN_GT},
    {"greaterthan", is_related, "/b", QN_GT},
    {">=", is_related, "/b", QN_GE},
    {"ge", is_related, "/b", QN_GE},
    {0},
};
