/* quern's own choice of a weight's scales, for units one row tall. */
#ifndef QN_METHOD_SCALES_H
#define QN_METHOD_SCALES_H

#include "method/statistics.h"

/* For each unit, the range that least disturbs the Linear's output. Of the Hessian it uses the diagonal, and the part
 * that the inputs' means explain: errors that line up with those shift every token's output alike, so each unit also
 * tries to cancel the shift of the units before it. The result borrows from `input`. */
qn_scale_search qn_weighted_scales(const qn_input_statistics *input, const qn_quant_args *args);

#endif
