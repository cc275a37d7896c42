#include "data/template/access.h"

#include "data/template/builtins/builtins.h"
#include "data/template/compare.h"
#include "data/template/iterate.h"
#include "data/template/letters.h"
#include "data/template/loop.h"
#include "data/template/strings.h"

/* What Python has and quern lacks. It must not pass for undefined. */
#define OF_INTEGERS                                                                                                    \
    "real imag numerator denominator conjugate bit_length bit_count to_bytes from_bytes as_integer_ratio"
static const char *const UNSUPPORTED[QN_KIND_COUNT] = {
    [QN_BOOL] = OF_INTEGERS,
    [QN_INT] = OF_INTEGERS,
    [QN_FLOAT] = "real imag conjugate is_integer hex fromhex as_integer_ratio",
    [QN_STR] = ("casefold encode expandtabs format_map isidentifier isnumeric isprintable istitle maketrans swapcase "
                "translate"),
    [QN_DICT] = "fromkeys",
    [QN_DICT_KEYS] = "mapping isdisjoint",
    [QN_DICT_VALUES] = "mapping",
    [QN_DICT_ITEMS] = "mapping isdisjoint",
    [QN_RANGE] = "start stop step count index",
    [QN_GENERATOR] = "send throw close gi_running gi_suspended gi_yieldfrom",
    [QN_MACRO] = "name arguments catch_kwargs catch_varargs caller explicit_caller"};

bool qn_value_is_mutator(qn_kind kind, qn_value name) {
    if (kind == QN_LIST) return qn_value_is_one_of(name, "append clear extend insert pop remove reverse sort");
    return kind == QN_DICT && qn_value_is_one_of(name, "clear pop popitem setdefault update");
}

/* Python's getattr. QN_ABSENT if there is no such attribute, and undefined if the sandbox hides it. */
static qn_value attribute(qn_run *run, qn_value object, qn_value name) {
    qn_spend(run, 4);
    if (name.length && name.text[0] == '_') return (qn_value){0};
    if (object.kind == QN_LOOP) return qn_loop_attribute(run, object, name);
    if (object.kind == QN_NAMESPACE) {
        const qn_value *found = qn_dict_find(run, *object.attributes, name);
        return found ? *found : (qn_value){0};
    }
    if (qn_value_is_mutator(object.kind, name)) return qn_undefined(name, object.kind);
    const qn_builtin *method = qn_builtin_method(object.kind, name);
    if ((object.markup && (method || qn_value_is_one_of(name, "escape striptags unescape"))) ||
        (object.kind == QN_FUNCTION && !object.function->self.kind) ||
        (UNSUPPORTED[object.kind] && qn_value_is_one_of(name, UNSUPPORTED[object.kind])))
        qn_run_refuse(run, "'%.*s' of %s", QN_SHOWN(name), object.markup ? "a safe string" : qn_kind_name(object.kind));
    return method ? qn_builtin_bind(run, method, object) : (qn_value){0};
}

static qn_value character(qn_run *run, qn_value string, int64_t index) {
    size_t start = qn_str_offset(run, string, index), end = start;
    if (start == string.length || (index < 0 && !qn_str_offset(run, string, index + 1) && index != -1))
        return (qn_value){0};
    qn_str_next(string, &end);
    qn_value one = qn_substr(string, start, end);
    one.markup = string.markup;
    return one;
}

/* QN_ABSENT if there is no such item. */
static qn_value item(qn_run *run, qn_value object, qn_value key) {
    qn_value found = {0};
    if (object.kind == QN_DICT) {
        const qn_value *value = qn_value_hashable(run, key) ? qn_dict_find(run, object, key) : NULL;
        return value ? *value : found;
    }
    if (!qn_is_whole(key)) return found;
    if (object.kind == QN_STR) return character(run, object, key.integer);
    if (!qn_is_array(object) && object.kind != QN_RANGE) return found;
    qn_cursor cursor = {object, (size_t)key.integer + (key.integer < 0 ? object.length : 0)};
    qn_cursor_next(run, &cursor, &found);
    return found;
}

qn_value qn_value_attribute(qn_run *run, qn_value object, qn_value name) {
    if (object.kind == QN_UNDEFINED) qn_value_unfit(run, object, "");
    qn_value found = attribute(run, object, name);
    if (found.kind) return found;
    found = item(run, object, name);
    /* Such a key is hidden or not, depending on whether this release of Python has an attribute of that name. */
    if (found.kind && name.length > 4 && !memcmp(name.text, "__", 2) && !memcmp(name.text + name.length - 2, "__", 2))
        qn_run_refuse(run, "'%.*s' of %s", QN_SHOWN(name), qn_kind_name(object.kind));
    return qn_or_else(found, qn_undefined(name, object.kind));
}

qn_value qn_value_item(qn_run *run, qn_value object, qn_value key) {
    if (object.kind == QN_UNDEFINED) qn_value_unfit(run, object, "");
    if (object.kind == QN_FUNCTION && !object.function->self.kind) qn_run_refuse(run, "an item of a function");
    qn_value found = item(run, object, key);
    if (!found.kind && key.kind == QN_STR) found = attribute(run, object, key);
    return qn_or_else(found, qn_undefined(key.kind == QN_STR ? key : qn_cstr("an item"), object.kind));
}

static int64_t bound(qn_run *run, qn_value given, int64_t length, bool backwards, int64_t fallback) {
    if (!qn_is_given(given)) return fallback;
    int64_t index = qn_value_whole(run, given);
    if (index < 0) index += length;
    return index < 0 ? -(int64_t)backwards : index >= length ? length - backwards : index;
}

static qn_value slice_array(qn_run *run, qn_value array, qn_value start, qn_value stop, int64_t step) {
    int64_t length = (int64_t)array.length;
    int64_t from = bound(run, start, length, step < 0, step < 0 ? length - 1 : 0);
    int64_t to = bound(run, stop, length, step < 0, step < 0 ? -1 : length);
    if (step > length || step < -length) step = step < 0 ? -length - 1 : length + 1;
    if (array.kind == QN_RANGE) {
        int64_t first = array.items[QN_RANGE_START].integer, stride = array.items[QN_RANGE_STEP].integer;
        if (llabs(stride) > INT32_MAX || (size_t)llabs(step) > qn_max(array.length, 1))
            qn_run_refuse(run, "a slice of a range with so long a step");
        return qn_value_range(run, first + from * stride, first + to * stride, step * stride);
    }
    if (step == 1) return qn_items(array.kind, array.items + from, to > from ? (size_t)(to - from) : 0);
    qn_value picked = qn_value_empty(array.kind);
    for (int64_t i = from; step < 0 ? i > to : i < to; i += step) qn_value_push(run, &picked, array.items[i]);
    return picked;
}

static qn_value slice_string(qn_run *run, qn_value string, qn_value start, qn_value stop, int64_t step) {
    if (step == 1) {
        size_t from = qn_is_given(start) ? qn_str_offset(run, string, qn_value_whole(run, start)) : 0;
        size_t to = qn_is_given(stop) ? qn_str_offset(run, string, qn_value_whole(run, stop)) : string.length;
        return qn_substr(string, from, qn_max(from, to));
    }
    qn_value picked = slice_array(run, qn_value_list(run, string), start, stop, step);
    size_t begin = run->out->length;
    for (size_t i = 0; i < picked.length; i++) qn_run_write(run, picked.items[i].text, picked.items[i].length);
    return qn_value_capture(run, begin);
}

qn_value qn_value_slice(qn_run *run, qn_value object, qn_value start, qn_value stop, qn_value step) {
    if (object.kind != QN_STR && object.kind != QN_RANGE && !qn_is_array(object))
        qn_value_unfit(run, object, "a string or a list");
    int64_t stride = qn_is_given(step) ? qn_value_whole(run, step) : 1;
    if (!stride) qn_run_fail(run, "the chat template takes a slice with a step of zero");
    if (object.kind != QN_STR) return slice_array(run, object, start, stop, stride);
    qn_value part = slice_string(run, object, start, stop, stride);
    part.markup = object.markup;
    return part;
}

static qn_value key_of(qn_run *run, qn_value part) {
    if (!qn_str_in_class(run, part, QN_DIGIT)) return part;
    if (part.length > 18 || !qn_str_in_class(run, part, QN_ASCII)) qn_run_refuse(run, "the index %.*s", QN_SHOWN(part));
    int64_t index = 0;
    for (size_t i = 0; i < part.length; i++) index = index * 10 + (part.text[i] - '0');
    return qn_int(index);
}

qn_value qn_value_follow(qn_run *run, qn_value object, qn_value path, qn_value fallback) {
    for (size_t at = 0, dot = 0; qn_is_given(path) && dot != SIZE_MAX; at = dot + 1) {
        dot = path.kind == QN_STR ? qn_str_find(run, path, qn_cstr("."), at) : SIZE_MAX;
        qn_value key = path.kind == QN_STR ? key_of(run, qn_substr(path, at, qn_min(dot, path.length))) : path;
        object = qn_value_item(run, object, key);
        if (object.kind == QN_UNDEFINED && qn_is_given(fallback)) object = fallback;
    }
    return object;
}
