/* Python's values, as far as a template can see them. They are passed by value, and only namespaces, loops and
 * generators ever change, so slices share their parent's bytes. */
#ifndef QN_DATA_TEMPLATE_VALUE_H
#define QN_DATA_TEMPLATE_VALUE_H

#include <string.h>

#include "data/template/run.h"

typedef enum {
    QN_ABSENT, /* an argument that was not given; no template sees it */
    QN_UNDEFINED,
    QN_NONE,
    QN_BOOL,
    QN_INT,
    QN_FLOAT,
    QN_STR,
    QN_LIST,
    QN_TUPLE,
    QN_DICT,
    QN_DICT_KEYS,
    QN_DICT_VALUES,
    QN_DICT_ITEMS,
    QN_RANGE,
    QN_GENERATOR,
    QN_NAMESPACE,
    QN_LOOP,
    QN_MACRO,
    QN_FUNCTION,
    QN_KIND_COUNT
} qn_kind;

enum { QN_RANGE_START, QN_RANGE_STOP, QN_RANGE_STEP };

typedef struct qn_value qn_value;
struct qn_value {
    qn_kind kind;
    uint8_t owner; /* of something undefined: the kind that lacks it, or QN_ABSENT for a variable */
    bool markup;   /* a string that went through `safe` or `escape` */
    bool growable; /* its bytes or items have room behind them; see qn_value_extend */
    bool lasting;  /* it lies in the template or the variables, so storing it needs no qn_run_keep */
    size_t length; /* in bytes, items, or pairs */
    union {
        int64_t integer; /* of a bool too */
        double number;
        const char *text;      /* valid UTF-8 with no NUL after it; for something undefined, its name */
        const qn_value *items; /* a dict and its views have keys and values by turns, a range its three numbers */
        qn_value *attributes;  /* a namespace's dict */
        struct qn_generator *generator;
        struct qn_loop *loop;
        const struct qn_macro *macro;
        const struct qn_function *function;
    };
};

static inline qn_value qn_none(void) { return (qn_value){.kind = QN_NONE}; }
static inline qn_value qn_bool(bool truth) { return (qn_value){.kind = QN_BOOL, .integer = truth}; }
static inline qn_value qn_int(int64_t integer) { return (qn_value){.kind = QN_INT, .integer = integer}; }
static inline qn_value qn_float(double number) { return (qn_value){.kind = QN_FLOAT, .number = number}; }
static inline qn_value qn_str(const char *text, size_t length) {
    return (qn_value){.kind = QN_STR, .length = length, .text = text};
}
static inline qn_value qn_cstr(const char *text) { return qn_str(text, strlen(text)); }
static inline qn_value qn_substr(qn_value string, size_t start, size_t end) {
    return (qn_value){.kind = QN_STR, .lasting = string.lasting, .length = end - start, .text = string.text + start};
}
static inline qn_value qn_items(qn_kind kind, const qn_value *items, size_t length) {
    return (qn_value){.kind = kind, .length = length, .items = items};
}
static inline qn_value qn_undefined(qn_value name, qn_kind owner) {
    return (qn_value){.kind = QN_UNDEFINED, .owner = (uint8_t)owner, .length = name.length, .text = name.text};
}
qn_value qn_value_empty(qn_kind kind); /* a list, tuple or dict */

static inline bool qn_is_whole(qn_value value) { return value.kind == QN_INT || value.kind == QN_BOOL; }
static inline bool qn_is_number(qn_value value) { return qn_is_whole(value) || value.kind == QN_FLOAT; }
static inline bool qn_is_array(qn_value value) { return value.kind == QN_LIST || value.kind == QN_TUPLE; }
static inline bool qn_is_given(qn_value value) { return value.kind != QN_ABSENT && value.kind != QN_NONE; }
static inline bool qn_is_text(qn_value value, const char *text) {
    return value.kind == QN_STR && value.length == strlen(text) && !memcmp(value.text, text, value.length);
}
static inline double qn_as_double(qn_value number) {
    return number.kind == QN_FLOAT ? number.number : (double)number.integer;
}
static inline qn_value qn_or_else(qn_value value, qn_value fallback) { return value.kind ? value : fallback; }

/* The arguments for "%.*s" that show the start of a string. */
#define QN_SHOWN(string) (int)qn_min((string).length, 300), (string).text

const char *qn_kind_name(qn_kind kind); /* with its article */
bool qn_value_true(qn_value value);
bool qn_value_is_one_of(qn_value name, const char *words); /* which are parted by spaces */

/* Fails with "expected `what`", or, if the value is undefined, with its name. */
_Noreturn void qn_value_unfit(qn_run *run, qn_value value, const char *what);
int64_t qn_value_whole(qn_run *run, qn_value value);
qn_value qn_value_string(qn_run *run, qn_value value); /* checks the kind, and converts nothing */

/* `left` followed by `right`, two strings or two arrays. A chain of these takes linear time and memory. */
qn_value qn_value_extend(qn_run *run, qn_value left, qn_value right);
void qn_value_push(qn_run *run, qn_value *array, qn_value item);
/* Takes the output from `start` on back, as a string. This is how strings are built. */
qn_value qn_value_capture(qn_run *run, size_t start);

#endif
