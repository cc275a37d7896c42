/* Smoothing for one Linear alone. Nothing produces its input divided, so a bundle stores the factors. */
#ifndef QN_METHOD_BALANCE_H
#define QN_METHOD_BALANCE_H

#include "method/statistics.h"
#include "model/matrix.h"

/* With a and w the largest sizes of a column's inputs and weights, sets factors[cols] to a^alpha / w^(1 - alpha), and
 * `largest` to the largest input after the division by them. All are positive and finite. */
qn_status qn_balance(float *factors, float *largest, qn_matrix *weight, const qn_input_statistics *input, double alpha,
                     qn_error *err);

#endif
