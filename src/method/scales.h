/* How a weight's scales are chosen. */
#ifndef QN_METHOD_SCALES_H
#define QN_METHOD_SCALES_H

#include "method/statistics.h"

/* Each unit's whole range, as llm-compressor's min-max observers take it. */
#define QN_MINMAX_SCALES ((qn_scale_search){0})

/* For each unit, the range that gives the least squared error, with each column weighted by its input's mean square.
 * It borrows from `input`. */
qn_scale_search qn_weighted_scales(const qn_input_statistics *input, const qn_quant_args *args);

#endif
