/* The harm that rounding would do after a smoothing: the squared error of the consumers' outputs, under their own
 * schemes, from weights and inputs together. Errors of different channels are taken to be independent. */
#ifndef QN_METHOD_HARM_H
#define QN_METHOD_HARM_H

#include "method/smoothing.h"

/* Adds to harms[count] that of each of candidates[count, channels]. The statistics must have kept tokens. */
qn_status qn_site_add_harms(double *harms, const qn_site *site, const qn_scheme *const *schemes,
                            const float *candidates, size_t count, qn_error *err);
size_t qn_harms_bytes(size_t cols); /* that this takes for an input, but for its candidates */

#endif
