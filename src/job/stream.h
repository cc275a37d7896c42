/* The hidden states of all samples, on their way through a model one layer at a time. */
#ifndef QN_JOB_STREAM_H
#define QN_JOB_STREAM_H

#include "data/samples.h"
#include "model/blocks.h"

/* Start from {0}. */
typedef struct {
    qn_device *device;
    const qn_model *model;
    const qn_samples *samples;
    QN_DEV float *hidden; /* [tokens, dims.hidden] */
    QN_DEV float *angles, *work;
    qn_layer_weights weights; /* of the layer that ran last */
} qn_stream;

/* Refuses samples that are too long for the model, or warns of them. Needs no weights. */
qn_status qn_stream_check(const qn_model *model, const qn_samples *samples, qn_monitor *monitor, qn_error *err);
/* Embeds the samples. */
qn_status qn_stream_open(qn_stream *stream, qn_device *device, const qn_model *model, const qn_samples *samples,
                         qn_error *err);
/* Loads the next layer and runs every sample through it, reporting progress as `task`. */
qn_status qn_stream_advance(qn_stream *stream, const qn_layer *layer, qn_tap tap, qn_monitor *monitor, const char *task,
                            qn_error *err);
/* Runs all layers and the final norm, and lets go of all but the hidden states, which are then the head's input. */
qn_status qn_stream_run(qn_stream *stream, qn_monitor *monitor, const char *task, qn_error *err);
void qn_stream_close(qn_stream *stream);

#endif
