/* The ranges from which an activation's stored scales follow. */
#ifndef QN_METHOD_ACTIVATIONS_H
#define QN_METHOD_ACTIVATIONS_H

#include "method/observe.h"
#include "method/statistics.h"

/* A calibrated unit takes in all tokens, also where each has scales of its own at run time. */
qn_coding qn_activation_coding(const qn_module *module, const qn_quant_args *args);

/* The extremes over all samples. */
qn_status qn_activation_extremes(qn_observation *out, const qn_input_statistics *input, const qn_coding *coding,
                                 qn_error *err);

/* Replaces `out` by the rounding that a checkpoint with those extremes asks for. */
qn_status qn_activation_rounding(qn_input_rounding *out, const qn_module *module, const qn_quant_args *args,
                                 const qn_input_statistics *input, qn_error *err);

/* Observers that see one sample at a time, as llm-compressor's do. Start from {0}. */
typedef struct {
    qn_device *device;
    struct qn_watched {
        const qn_quant_args *args; /* NULL if the place is not watched */
        const qn_observer *observer;
        qn_observation seen;
    } * places;
    size_t place_count;
    qn_status status; /* the first failure, with its message in `err` */
    qn_error *err;
} qn_watch;

qn_tap qn_watch_tap(qn_watch *watch);
void qn_watch_free(qn_watch *watch);

#endif
