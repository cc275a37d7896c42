#include "scheme/scheme.h"

const char *qn_strategy_name(qn_strategy strategy) { return strategy == QN_STRATEGY_GROUP ? "group" : "channel"; }

static bool args_equal(const qn_quant_args *a, const qn_quant_args *b) {
    return a->bits == b->bits && a->symmetric == b->symmetric && a->strategy == b->strategy &&
           a->group_size == b->group_size;
}

bool qn_scheme_equal(const qn_scheme *a, const qn_scheme *b) {
    return a && b ? args_equal(&a->weights, &b->weights) : a == b;
}

size_t qn_unit_size(const qn_quant_args *args, size_t columns) {
    return args->strategy == QN_STRATEGY_GROUP ? args->group_size : columns;
}
