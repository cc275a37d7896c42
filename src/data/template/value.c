#include "data/template/value.h"

/* Stands before the bytes or items of a growable value. */
typedef struct {
    size_t used, capacity;
} room;

qn_value qn_value_empty(qn_kind kind) {
    static const qn_value nothing;
    return qn_items(kind, &nothing, 0);
}

const char *qn_kind_name(qn_kind kind) {
    static const char *const names[QN_KIND_COUNT] = {[QN_ABSENT] = "nothing",
                                                     [QN_UNDEFINED] = "an undefined value",
                                                     [QN_NONE] = "none",
                                                     [QN_BOOL] = "a boolean",
                                                     [QN_INT] = "an integer",
                                                     [QN_FLOAT] = "a float",
                                                     [QN_STR] = "a string",
                                                     [QN_LIST] = "a list",
                                                     [QN_TUPLE] = "a tuple",
                                                     [QN_DICT] = "a dict",
                                                     [QN_DICT_KEYS] = "a dict's keys",
                                                     [QN_DICT_VALUES] = "a dict's values",
                                                     [QN_DICT_ITEMS] = "a dict's items",
                                                     [QN_RANGE] = "a range",
                                                     [QN_GENERATOR] = "a generator",
                                                     [QN_NAMESPACE] = "a namespace",
                                                     [QN_LOOP] = "a loop",
                                                     [QN_MACRO] = "a macro",
                                                     [QN_FUNCTION] = "a function"};
    return names[kind];
}

bool qn_value_true(qn_value value) {
    if (value.kind <= QN_NONE) return false;
    if (qn_is_number(value)) return qn_as_double(value) != 0;
    return value.kind > QN_RANGE || value.length;
}

bool qn_value_is_one_of(qn_value name, const char *words) {
    for (size_t length; *words; words += length + (words[length] == ' '))
        if ((length = strcspn(words, " ")) == name.length && !memcmp(words, name.text, length)) return true;
    return false;
}

void qn_value_unfit(qn_run *run, qn_value value, const char *what) {
    if (value.kind != QN_UNDEFINED)
        qn_run_fail(run, "the chat template expects %s, and meets %s", what, qn_kind_name(value.kind));
    if (!value.owner) qn_run_fail(run, "the chat template needs '%.*s', which is undefined", QN_SHOWN(value));
    qn_run_fail(run, "the chat template needs '%.*s' from %s, which has no such thing", QN_SHOWN(value),
                qn_kind_name(value.owner));
}

int64_t qn_value_whole(qn_run *run, qn_value value) {
    if (!qn_is_whole(value)) qn_value_unfit(run, value, "an integer");
    return value.integer;
}

qn_value qn_value_string(qn_run *run, qn_value value) {
    if (value.kind != QN_STR) qn_value_unfit(run, value, "a string");
    return value;
}

/* Writing behind `left` harms no other value, provided that nobody has written there before. */
qn_value qn_value_extend(qn_run *run, qn_value left, qn_value right) {
    enum { SPARE = 96 };
    size_t unit = left.kind == QN_STR ? 1 : sizeof(qn_value), old = left.length * unit, added = right.length * unit;
    room *space = left.growable ? (room *)left.text - 1 : NULL;
    if (!space || space->used != old || space->capacity - old < added) {
        size_t capacity = old + added + old / 2 + SPARE;
        space = qn_run_alloc(run, 1, sizeof *space + capacity);
        space->capacity = capacity;
        if (left.text) memcpy(space + 1, left.text, old);
    }
    qn_spend_bytes(run, added);
    char *bytes = (char *)(space + 1);
    memcpy(bytes + old, right.text, added);
    space->used = old + added;
    return (qn_value){.kind = left.kind, .growable = true, .length = left.length + right.length, .text = bytes};
}

void qn_value_push(qn_run *run, qn_value *array, qn_value item) {
    *array = qn_value_extend(run, *array, qn_items(QN_LIST, &item, 1));
}

qn_value qn_value_capture(qn_run *run, size_t start) {
    size_t length = run->out->length - start;
    if (!length) return qn_cstr("");
    char *text = memcpy(qn_run_alloc(run, length, 1), run->out->data + start, length);
    qn_run_rewind(run, start);
    return qn_str(text, length);
}
