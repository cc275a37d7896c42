#include "base/decimal.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static qn_decimal formatted(const char *format, ...) QN_PRINTF(1);
static qn_decimal formatted(const char *format, ...) {
    qn_decimal out;
    va_list args;
    va_start(args, format);
    vsnprintf(out.text, sizeof out.text, format, args);
    va_end(args);
    return out;
}

/* d.ddde+xx, with enough digits to give `number` back, and no more but for zeros. */
static qn_decimal shortest_digits(double number) {
    for (int decimals = number < DBL_MIN ? 0 : DBL_DIG - 1;; decimals++) {
        qn_decimal out = formatted("%#.*e", decimals, number);
        if (strtod(out.text, NULL) == number) return out;
        /* Above a power of two the doubles lie wider apart, so the farther neighbour may do. */
        if (out.text[decimals ? decimals + 1 : 0]++ != '9' && strtod(out.text, NULL) == number) return out;
    }
}

qn_decimal qn_decimal_of(double number) {
    static const char zeros[] = "000000000000000";
    const char *sign = signbit(number) && !isnan(number) ? "-" : "";
    if (!isfinite(number)) return formatted("%s%s", sign, isnan(number) ? "nan" : "inf");
    qn_decimal shortest = shortest_digits(fabs(number));
    const char *digits = shortest.text + 1, *end = strchr(digits, 'e');
    int exponent = (int)strtol(end + 1, NULL, 10), count = (int)(end - digits);
    shortest.text[1] = shortest.text[0];
    while (count > 1 && digits[count - 1] == '0') count--;
    if (exponent < -4 || exponent >= 16)
        return formatted("%s%c%s%.*se%+03d", sign, digits[0], count > 1 ? "." : "", count - 1, digits + 1, exponent);
    if (exponent < 0) return formatted("%s0.%.*s%.*s", sign, -exponent - 1, zeros, count, digits);
    if (exponent + 1 >= count) return formatted("%s%.*s%.*s.0", sign, count, digits, exponent + 1 - count, zeros);
    return formatted("%s%.*s.%.*s", sign, exponent + 1, digits, count - exponent - 1, digits + exponent + 1);
}
