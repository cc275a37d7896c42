/* Python's arithmetic, on 64-bit integers. A result beyond them is refused. */
#ifndef QN_DATA_TEMPLATE_ARITHMETIC_H
#define QN_DATA_TEMPLATE_ARITHMETIC_H

#include "data/template/value.h"

typedef enum { QN_PLUS, QN_MINUS, QN_TIMES, QN_DIVIDE, QN_FLOOR_DIVIDE, QN_MODULO, QN_POWER } qn_operator;

qn_value qn_value_compute(qn_run *run, qn_value a, qn_operator operation, qn_value b);
qn_value qn_value_signed(qn_run *run, qn_value number, bool negated);
int64_t qn_value_truncate(qn_run *run, double number);
_Noreturn void qn_value_overflow(qn_run *run);

#endif
