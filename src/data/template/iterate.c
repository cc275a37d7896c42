#include "data/template/iterate.h"

#include "data/template/strings.h"

enum { MAX_RANGE = 100000 }; /* that of Jinja's sandbox */

bool qn_value_iterable(qn_value value) {
    return value.kind == QN_UNDEFINED || value.kind == QN_LOOP || (value.kind >= QN_STR && value.kind <= QN_GENERATOR);
}

qn_cursor qn_value_iterate(qn_run *run, qn_value value) {
    if (value.kind == QN_LOOP) qn_run_refuse(run, "'loop' as a sequence");
    if (!qn_value_iterable(value)) qn_value_unfit(run, value, "a list or another sequence");
    return (qn_cursor){value.kind == QN_UNDEFINED ? qn_value_empty(QN_LIST) : value, 0};
}

static qn_value item_at(qn_value source, size_t i) {
    switch (source.kind) {
    case QN_DICT:
    case QN_DICT_KEYS: return source.items[2 * i];
    case QN_DICT_VALUES: return source.items[2 * i + 1];
    case QN_DICT_ITEMS: return qn_items(QN_TUPLE, source.items + 2 * i, 2);
    case QN_RANGE:
        return qn_int(source.items[QN_RANGE_START].integer + (int64_t)i * source.items[QN_RANGE_STEP].integer);
    default: return source.items[i];
    }
}

bool qn_cursor_next(qn_run *run, qn_cursor *cursor, qn_value *item) {
    qn_value source = cursor->source;
    if (source.kind == QN_GENERATOR) {
        qn_descend(run);
        bool more = source.generator->next(run, source.generator, item);
        qn_ascend(run);
        return more;
    }
    qn_spend(run, 1);
    size_t at = cursor->at;
    if (at >= source.length) return false;
    if (source.kind == QN_STR) {
        qn_str_next(source, &cursor->at);
        *item = qn_substr(source, at, cursor->at);
    } else {
        *item = item_at(source, cursor->at++);
    }
    return true;
}

qn_value qn_cursor_rest(qn_run *run, qn_cursor *cursor) {
    qn_value list = qn_value_empty(QN_LIST), item;
    while (qn_cursor_next(run, cursor, &item)) qn_value_push(run, &list, item);
    return list;
}

qn_value qn_value_list(qn_run *run, qn_value value) {
    if (qn_is_array(value)) {
        value.kind = QN_LIST;
        return value;
    }
    qn_cursor cursor = qn_value_iterate(run, value);
    return qn_cursor_rest(run, &cursor);
}

size_t qn_value_length(qn_run *run, qn_value value) {
    if (value.kind == QN_GENERATOR || !qn_value_iterable(value)) qn_value_unfit(run, value, "something with a length");
    return value.kind == QN_STR ? qn_str_count(run, value) : qn_value_iterate(run, value).source.length;
}

qn_value qn_value_range(qn_run *run, int64_t start, int64_t stop, int64_t step) {
    const int64_t bound = INT64_C(1) << 61;
    qn_value *numbers = qn_run_alloc(run, 3, sizeof *numbers);
    numbers[QN_RANGE_START] = qn_int(start);
    numbers[QN_RANGE_STOP] = qn_int(stop);
    numbers[QN_RANGE_STEP] = qn_int(step);
    for (size_t i = 0; i < 3; i++)
        if (numbers[i].integer > bound || numbers[i].integer < -bound) qn_run_refuse(run, "a range beyond 2^61");
    if (!step) qn_run_fail(run, "the chat template makes a range with a step of zero");
    int64_t span = step > 0 ? stop - start : start - stop;
    size_t length = span > 0 ? qn_ceil_div((size_t)span, (size_t)llabs(step)) : 0;
    if (length > MAX_RANGE) qn_run_exceed(run, MAX_RANGE, "items in a range");
    return qn_items(QN_RANGE, numbers, length);
}
