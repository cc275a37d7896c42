#include "data/template/arithmetic.h"

#include <math.h>

#include "data/template/print.h"
#include "data/template/strings.h"

enum { FMOD_STEPS = 64 }; /* it takes a turn for each bit between the exponents */

void qn_value_overflow(qn_run *run) { qn_run_refuse(run, "an integer of more than 64 bits"); }

int64_t qn_value_truncate(qn_run *run, double number) {
    if (!isfinite(number)) qn_run_fail(run, "the chat template makes an integer of %f", number);
    if (fabs(number) >= 0x1p63) qn_value_overflow(run);
    return (int64_t)number;
}

static qn_value divide_floats(double a, qn_operator operation, double b) {
    double remainder = fmod(a, b), quotient = (a - remainder) / b;
    if (remainder != 0 && (b < 0) != (remainder < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (operation == QN_MODULO) return qn_float(remainder != 0 ? remainder : copysign(0, b));
    double below = floor(quotient);
    return qn_float(quotient == 0 ? copysign(0, a / b) : quotient - below > 0.5 ? below + 1 : below);
}

static qn_value compute_floats(qn_run *run, double a, qn_operator operation, double b) {
    switch (operation) {
    case QN_PLUS: return qn_float(a + b);
    case QN_MINUS: return qn_float(a - b);
    case QN_TIMES: return qn_float(a * b);
    case QN_DIVIDE: return qn_float(a / b);
    case QN_POWER:
        if (isinf(pow(a, b)) && isfinite(a) && isfinite(b)) qn_run_fail(run, "the chat template's power is infinite");
        return qn_float(pow(a, b));
    default: qn_spend(run, FMOD_STEPS); return divide_floats(a, operation, b);
    }
}

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    *result = exponent && !base ? 0 : 1;
    for (; exponent && base > 1; exponent--)
        if (__builtin_mul_overflow(*result, base, result)) return true;
    return false;
}

static bool overflows(int64_t a, qn_operator operation, int64_t b, int64_t *result) {
    if (operation == QN_PLUS) return __builtin_add_overflow(a, b, result);
    if (operation == QN_MINUS) return __builtin_sub_overflow(a, b, result);
    if (operation == QN_TIMES) return __builtin_mul_overflow(a, b, result);
    if (operation == QN_POWER) return power_overflows(a, b, result);
    if (!b || (a == INT64_MIN && b == -1)) return true;
    bool rounded_up = a % b && (a < 0) != (b < 0);
    *result = operation == QN_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return false;
}

static qn_value compute_numbers(qn_run *run, qn_value a, qn_operator operation, qn_value b) {
    double x = qn_as_double(a), y = qn_as_double(b);
    bool whole = qn_is_whole(a) && qn_is_whole(b);
    if (y == 0 && operation >= QN_DIVIDE && operation <= QN_MODULO)
        qn_run_fail(run, "the chat template divides by zero");
    /* Jinja's result depends on whether it takes the base for a constant. */
    if (operation == QN_POWER && signbit(x)) qn_run_refuse(run, "a power of a negative number");
    if (operation == QN_DIVIDE && whole && fmax(fabs(x), fabs(y)) >= 0x1p53)
        qn_run_refuse(run, "'/' on an integer beyond 2^53");
    if (!whole || operation == QN_DIVIDE || (operation == QN_POWER && y < 0))
        return compute_floats(run, x, operation, y);
    int64_t result = 0;
    if (overflows(a.integer, operation, b.integer, &result)) qn_value_overflow(run);
    return qn_int(result);
}

static bool repeats(qn_value value) { return value.kind == QN_STR || qn_is_array(value); }

static qn_value repeat(qn_run *run, qn_value part, int64_t times) {
    size_t count = times > 0 && part.length ? (size_t)times : 0;
    size_t bytes = part.length * (part.kind == QN_STR ? 1 : sizeof part);
    char *all = qn_run_alloc(run, count, bytes);
    for (size_t done = 0, now; done < count; done += now) {
        now = done ? qn_min(done, count - done) : 1;
        memcpy(all + done * bytes, done ? all : part.text, now * bytes);
    }
    return (qn_value){.kind = part.kind, .markup = part.markup, .length = count * part.length, .text = all};
}

/* Markup has whatever is added to it escaped. */
static qn_value join(qn_run *run, qn_value a, qn_value b) {
    if (!a.markup && !b.markup) return qn_value_extend(run, a, b);
    qn_value joined = qn_value_extend(run, qn_str_escape(run, a), qn_str_escape(run, b));
    joined.markup = true;
    return joined;
}

qn_value qn_value_compute(qn_run *run, qn_value a, qn_operator operation, qn_value b) {
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (qn_is_number(a) && qn_is_number(b)) return compute_numbers(run, a, operation, b);
    if (operation == QN_PLUS && a.kind == b.kind && repeats(a)) return join(run, a, b);
    if (operation == QN_TIMES && repeats(a) && qn_is_whole(b)) return repeat(run, a, b.integer);
    if (operation == QN_TIMES && repeats(b) && qn_is_whole(a)) return repeat(run, b, a.integer);
    if (operation == QN_MODULO && a.kind == QN_STR) return qn_str_percent(run, a, b);
    if (operation == QN_MINUS &&
        (a.kind == QN_DICT_KEYS || a.kind == QN_DICT_ITEMS || b.kind == QN_DICT_KEYS || b.kind == QN_DICT_ITEMS))
        qn_run_refuse(run, "a difference of sets");
    if (a.kind == QN_UNDEFINED || b.kind == QN_UNDEFINED) qn_value_unfit(run, a.kind == QN_UNDEFINED ? a : b, "");
    qn_run_fail(run, "the chat template applies '%s' to %s and %s", signs[operation], qn_kind_name(a.kind),
                qn_kind_name(b.kind));
}

qn_value qn_value_signed(qn_run *run, qn_value number, bool negated) {
    if (!qn_is_number(number)) qn_value_unfit(run, number, "a number");
    return compute_numbers(run, number, QN_TIMES, qn_int(negated ? -1 : 1));
}
