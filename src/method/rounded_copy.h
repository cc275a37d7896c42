/* A Linear as a scheme would leave it, beside the original: for trying a scheme out. */
#ifndef QN_METHOD_ROUNDED_COPY_H
#define QN_METHOD_ROUNDED_COPY_H

#include "method/statistics.h"

/* Gives `out` a rounded copy of the weight, and the rounding of the inputs; the bias is borrowed. Scales come from the
 * weighted search if `searched`, and else from min-max. Free it even if this fails. */
qn_status qn_rounded_copy_make(qn_weights *out, qn_device *device, const qn_weights *original, const qn_scheme *scheme,
                               const qn_input_statistics *input, bool searched, qn_error *err);
void qn_rounded_copy_free(qn_weights *copy, qn_device *device);

#endif
