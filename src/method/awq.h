/* AWQ: of a grid of smoothing factors, the one after which rounding does the least harm. The harm is the squared
 * weight error times the mean square of each input, so no candidate needs a pass over the data. */
#ifndef QN_METHOD_AWQ_H
#define QN_METHOD_AWQ_H

#include "method/smoothing.h"

/* Candidates are activation^r, or "duo", activation^r / weight^(1 - r), with r spread evenly from 0 to 1. */
typedef struct {
    size_t plain, duo;
} qn_awq_grid;

/* Smooths the site. `schemes` has one for each of the model's modules, or NULL if it stays unquantized. */
qn_status qn_awq_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_awq_grid grid, qn_error *err);

#endif
