/* Smoothing: dividing a producer's channels by factors and multiplying its consumers' columns by them, which leaves
 * the model's function as it was. Methods differ only in how they choose the factors. */
#ifndef QN_METHOD_SMOOTHING_H
#define QN_METHOD_SMOOTHING_H

#include "method/statistics.h"

/* A producer of a loaded layer, with every Linear that it feeds. Those need not all see the same tokens. */
typedef struct {
    qn_layer_weights *weights;
    qn_statistics *statistics;
    const qn_module *producer;
    float largest_factor;     /* and its inverse is the smallest */
    size_t first_row;         /* of the producer, where its channels start */
    size_t channels, columns; /* of the producer, and of the consumers */
    size_t run, repeats;      /* each run of channels serves this many runs of columns */
} qn_site;

qn_site qn_site_of(const qn_module *producer, qn_layer_weights *weights, qn_statistics *statistics,
                   const qn_model *model);

static inline size_t qn_site_channel(const qn_site *site, size_t column) {
    return column / (site->repeats * site->run) * site->run + column % site->run;
}

/* How many consumers this one stands for in a search. Where experts share the producer, most stand for none. */
size_t qn_site_stands_for(const qn_site *site, const qn_module *consumer);

/* Applies factors[channels] to the weights and the statistics. It first moves them to what the producer can store. */
qn_status qn_site_smooth(const qn_site *site, float *factors, qn_error *err);

#endif
