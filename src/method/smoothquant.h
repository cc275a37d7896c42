/* SmoothQuant: factors that move part of each channel's range from the activations into the weights. */
#ifndef QN_METHOD_SMOOTHQUANT_H
#define QN_METHOD_SMOOTHQUANT_H

#include "method/smoothing.h"

/* With r a channel's range and m that of its weights, a factor is r^strength / m^(1 - strength). */
typedef struct {
    float strength;
    bool logarithmic; /* r / log2(2 + r) instead */
    bool automatic;   /* the strength with the least error, or no smoothing; the statistics must have kept tokens */
    bool strict;      /* a dead channel gets llm-compressor's floor */
} qn_smoothquant;

/* Smooths the site. `schemes` has one for each of the model's modules, or NULL if it stays unquantized. */
qn_status qn_smoothquant_smooth(const qn_site *site, const qn_scheme *const *schemes, qn_smoothquant how,
                                qn_error *err);

#endif
