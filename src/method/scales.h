/* How a weight's scales are chosen. */
#ifndef QN_METHOD_SCALES_H
#define QN_METHOD_SCALES_H

#include "method/statistics.h"

/* Each unit's whole range, as llm-compressor's min-max observers take it. */
#define QN_MINMAX_SCALES ((qn_scale_search){0})

/* For each unit, the range that least disturbs the Linear's output. Of the Hessian it uses the diagonal, and the part
 * that the inputs' means explain: errors that line up with those shift every token's output alike, so each unit also
 * tries to cancel the shift of the units before it. The result borrows from `input`. */
qn_scale_search qn_weighted_scales(const qn_input_statistics *input, const qn_quant_args *args);

#endif
