#include "data/template/compare.h"

#include <math.h>

#include "data/template/iterate.h"
#include "data/template/strings.h"

/* Holds every integer and every double exactly. */
static long double exact(qn_value number) {
    return number.kind == QN_FLOAT ? (long double)number.number : (long double)number.integer;
}

static bool equal_strings(qn_run *run, qn_value a, qn_value b) {
    if (a.length != b.length) return false;
    qn_spend_bytes(run, a.length);
    return !memcmp(a.text, b.text, a.length);
}

static size_t common_start(qn_run *run, qn_value a, qn_value b) {
    size_t i = 0;
    while (i < a.length && i < b.length && qn_value_equal(run, a.items[i], b.items[i])) i++;
    return i;
}

static bool holds_all(qn_run *run, qn_value dict, qn_value other, bool keys_only) {
    for (size_t i = 0; i < other.length; i++) {
        const qn_value *found = qn_dict_find(run, dict, other.items[2 * i]);
        if (!found || (!keys_only && !qn_value_equal(run, *found, other.items[2 * i + 1]))) return false;
    }
    return true;
}

static bool is_set(qn_value value) { return value.kind == QN_DICT_KEYS || value.kind == QN_DICT_ITEMS; }

static bool equal_of_a_kind(qn_run *run, qn_value a, qn_value b) {
    switch (a.kind) {
    case QN_UNDEFINED:
    case QN_NONE: return true;
    case QN_STR: return equal_strings(run, a, b);
    case QN_LIST:
    case QN_TUPLE: return a.length == b.length && common_start(run, a, b) == a.length;
    case QN_DICT:
    case QN_DICT_KEYS:
    case QN_DICT_ITEMS: return a.length == b.length && holds_all(run, a, b, a.kind == QN_DICT_KEYS);
    case QN_RANGE: return qn_value_equal(run, qn_value_list(run, a), qn_value_list(run, b));
    case QN_DICT_VALUES:
    case QN_FUNCTION: qn_run_refuse(run, "a comparison of %s", qn_kind_name(a.kind));
    default: return a.text == b.text; /* the same object */
    }
}

bool qn_value_equal(qn_run *run, qn_value a, qn_value b) {
    qn_descend(run);
    if (is_set(a) && is_set(b) && a.kind != b.kind) qn_run_refuse(run, "a comparison of keys with items");
    bool equal =
        qn_is_number(a) && qn_is_number(b) ? exact(a) == exact(b) : a.kind == b.kind && equal_of_a_kind(run, a, b);
    qn_ascend(run);
    return equal;
}

static bool in_order(long double a, qn_relation relation, long double b) {
    return relation == QN_LT ? a < b : relation == QN_LE ? a <= b : relation == QN_GT ? a > b : a >= b;
}

static bool ordered(qn_run *run, qn_value a, qn_relation relation, qn_value b) {
    if (qn_is_number(a) && qn_is_number(b)) return in_order(exact(a), relation, exact(b));
    if (a.kind == QN_STR && b.kind == QN_STR) {
        qn_spend_bytes(run, qn_min(a.length, b.length));
        int sign = memcmp(a.text, b.text, qn_min(a.length, b.length)); /* UTF-8 sorts as its code points do */
        if (sign) return in_order(sign, relation, 0);
    } else if (qn_is_array(a) && a.kind == b.kind) {
        size_t i = common_start(run, a, b);
        if (i < a.length && i < b.length) return qn_value_related(run, a.items[i], relation, b.items[i]);
    } else {
        if (is_set(a) && is_set(b)) qn_run_refuse(run, "a comparison of %s", qn_kind_name(a.kind));
        if (a.kind == QN_UNDEFINED || b.kind == QN_UNDEFINED) qn_value_unfit(run, a.kind == QN_UNDEFINED ? a : b, "");
        qn_run_fail(run, "the chat template compares %s with %s", qn_kind_name(a.kind), qn_kind_name(b.kind));
    }
    return in_order(a.length, relation, b.length);
}

static bool contains(qn_run *run, qn_value whole, qn_value part) {
    if (whole.kind == QN_STR) return qn_str_find(run, whole, qn_value_string(run, part), 0) != SIZE_MAX;
    if (whole.kind == QN_DICT || whole.kind == QN_DICT_KEYS) return qn_dict_find(run, whole, part);
    if (whole.kind == QN_DICT_ITEMS && part.kind == QN_TUPLE && part.length == 2 &&
        !qn_dict_find(run, whole, part.items[0]))
        return false;
    qn_value item;
    for (qn_cursor cursor = qn_value_iterate(run, whole); qn_cursor_next(run, &cursor, &item);)
        if (qn_value_equal(run, item, part)) return true;
    return false;
}

bool qn_value_related(qn_run *run, qn_value a, qn_relation relation, qn_value b) {
    if (relation == QN_EQ || relation == QN_NE) return qn_value_equal(run, a, b) == (relation == QN_EQ);
    if (relation == QN_IN || relation == QN_NOT_IN) return contains(run, b, a) == (relation == QN_IN);
    qn_descend(run);
    bool holds = ordered(run, a, relation, b);
    qn_ascend(run);
    return holds;
}

bool qn_value_hashable(qn_run *run, qn_value value) {
    bool hashable = value.kind != QN_LIST && value.kind != QN_DICT && !is_set(value);
    qn_descend(run);
    for (size_t i = 0; hashable && value.kind == QN_TUPLE && i < value.length; i++)
        hashable = qn_value_hashable(run, value.items[i]);
    qn_ascend(run);
    return hashable;
}

const qn_value *qn_dict_find(qn_run *run, qn_value dict, qn_value key) {
    if (!qn_value_hashable(run, key)) qn_value_unfit(run, key, "a key");
    for (size_t i = 0; i < dict.length; i++)
        if (qn_value_equal(run, dict.items[2 * i], key)) return &dict.items[2 * i + 1];
    return NULL;
}

void qn_dict_put(qn_run *run, qn_value *dict, qn_value key, qn_value value) {
    qn_value *slot = (qn_value *)qn_dict_find(run, *dict, key);
    if (slot) {
        *slot = value;
        return;
    }
    dict->length *= 2;
    *dict = qn_value_extend(run, *dict, qn_items(QN_LIST, (qn_value[]){key, value}, 2));
    dict->length /= 2;
}

/* The order that NaN leaves depends on the algorithm. */
static void refuse_nan(qn_run *run, qn_value key) {
    if (key.kind == QN_FLOAT && isnan(key.number)) qn_run_refuse(run, "sorting of NaN");
    for (size_t i = 0; key.kind == QN_LIST && i < key.length; i++) {
        qn_descend(run);
        refuse_nan(run, key.items[i]);
        qn_ascend(run);
    }
}

static void merge_sort(qn_run *run, size_t *order, size_t *spare, size_t count, const qn_value *keys,
                       qn_relation before) {
    if (count < 2) return;
    size_t half = count / 2;
    merge_sort(run, order, spare, half, keys, before);
    merge_sort(run, order + half, spare, count - half, keys, before);
    memcpy(spare, order, half * sizeof *order);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool overtakes = right < count && qn_value_related(run, keys[order[right]], before, keys[spare[left]]);
        order[to] = overtakes ? order[right++] : spare[left++];
    }
}

qn_value qn_value_sorted(qn_run *run, qn_value items, qn_value keys, bool descending) {
    refuse_nan(run, keys);
    size_t count = items.length, *order = qn_run_alloc(run, 2 * count, sizeof *order);
    for (size_t i = 0; i < count; i++) order[i] = i;
    merge_sort(run, order, order + count, count, keys.items, descending ? QN_GT : QN_LT);
    qn_value *sorted = qn_run_alloc(run, count, sizeof *sorted);
    for (size_t i = 0; i < count; i++) sorted[i] = items.items[order[i]];
    return qn_items(QN_LIST, sorted, count);
}
