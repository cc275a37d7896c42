/* Doubles in decimal. */
#ifndef QN_BASE_DECIMAL_H
#define QN_BASE_DECIMAL_H

typedef struct {
    char text[32];
} qn_decimal;

/* The fewest digits that give `number` back, laid out as Python's repr does: 0.1, 2.0, 1e+16, -inf. */
qn_decimal qn_decimal_of(double number);

#endif
