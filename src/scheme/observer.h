/* An observer: how llm-compressor finds the range from which a scale follows. Every default is filled in. */
#ifndef QN_SCHEME_OBSERVER_H
#define QN_SCHEME_OBSERVER_H

#include <stdbool.h>
#include <stddef.h>

enum { QN_MAX_OBSERVER_STEPS = 10000 }; /* of maxshrink * grid */

typedef enum {
    QN_OBSERVE_MINMAX,
    QN_OBSERVE_MSE,    /* shrinks the range while that lowers the sum of |error| ^ norm */
    QN_OBSERVE_IMATRIX /* the same, with a weight's columns weighted by their inputs' mean squares */
} qn_observer_kind;

/* What becomes of the ranges of an activation's samples. A weight is observed once. */
typedef enum { QN_KEEP_LAST, QN_KEEP_EXTREMES, QN_KEEP_AVERAGE } qn_observer_memory;

typedef struct {
    const char *name; /* a string constant */
    qn_observer_kind kind;
    qn_observer_memory memory;
    double averaging_constant;
    double maxshrink, grid, norm, expand;
    size_t patience;
    bool exponential; /* its grid_type */
    bool magnitude_normalization;
} qn_observer;

#endif
