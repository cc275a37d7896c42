/* The hidden states of all samples, on their way through a model one layer at a time. If the samples have
 * pictures, those first go through the tower, and the stream turns to the text when the decoder's first layer loads. */
#ifndef QN_JOB_STREAM_H
#define QN_JOB_STREAM_H

#include "job/needs.h"
#include "model/experts.h"

/* Start from {0}. */
typedef struct {
    qn_device *device;
    qn_room *room;
    const qn_model *model;
    /* What the hidden states are of. In the tower those are the pictures, each a sample whose tokens are patches. */
    const qn_samples *samples;
    qn_arrangement arrangement;
    qn_rows rows; /* of those */
    const qn_layer *first;
    const qn_layer *next;  /* to load; NULL after the last */
    const qn_layer *stack; /* the first of the tower or of the decoder, for which all buffers and sizes hold */
    qn_states states;
    qn_table *rehearsed;
    QN_DEV float *work, *rounded;
    const qn_rope *rope; /* of the angles */
    size_t batch_tokens; /* the most */
    qn_monitor *monitor;
    const char *task;
    qn_layer_weights ends;
    qn_layer_weights weights; /* of the layer that ran last */
    qn_dispatch dispatch;     /* likewise, if it has experts */
} qn_stream;

/* Refuses samples and pictures that do not fit the model, or warns of them. Needs no weights. */
qn_status qn_stream_check(const qn_model *model, const qn_samples *samples, qn_monitor *monitor, qn_error *err);
/* What a stream holds at its peak, with a layer. */
qn_needs qn_stream_needs(const qn_model *model, qn_workload load, const qn_room *room, bool rehearses);
/* What some of the decoder's states take, which are named by their bits. */
qn_needs qn_stream_states_needs(const qn_model *model, qn_rows tokens, const qn_room *room, unsigned states);

/* What streams have in common. */
typedef struct {
    qn_device *device;
    qn_room *room;
    qn_monitor *monitor;
    const char *task; /* of its progress */
} qn_stream_setting;

/* The stream must not be moved afterwards. If some layers are `passed`, its lasting states are left to be restored. */
qn_status qn_stream_open(qn_stream *stream, qn_stream_setting setting, const qn_model *model, const qn_samples *samples,
                         size_t passed, qn_error *err);
qn_status qn_stream_load(qn_stream *stream, qn_error *err);    /* the next layer */
qn_status qn_stream_advance(qn_stream *stream, qn_error *err); /* loads it and runs it */

/* Runs every sample through the loaded layer. A rehearsal leaves the hidden states as they were. A pass that only shows
 * the tap its inputs may leave them unfinished. */
typedef enum { QN_ADVANCE, QN_REHEARSE, QN_ONLY_SHOW } qn_pass_kind;
qn_status qn_stream_pass(qn_stream *stream, qn_tap tap, qn_pass_kind kind, qn_error *err);
/* The steps of such a pass, for a caller that interleaves them with others or runs other states of the same samples. */
qn_pass qn_stream_pass_of(qn_stream *stream);                        /* without a batch or a tap */
bool qn_stream_next_batch(const qn_stream *stream, qn_batch *batch); /* start from {0}; false after the last */
qn_status qn_stream_sweep(const qn_stream *stream, qn_pass pass, void (*step)(const qn_pass *), qn_error *err);
/* After the first half of a layer with experts, and before any of them runs. */
qn_status qn_stream_dispatch(qn_stream *stream, qn_pass pass, qn_error *err);
qn_status qn_stream_run_expert(qn_stream *stream, qn_pass pass, size_t expert, qn_error *err);

enum { QN_FINAL_STATES = 1 << QN_STATE_HIDDEN | 1 << QN_STATE_EMBEDDED }; /* that a finished stream still has */

/* Applies the final norm to these hidden states, or to others of the same samples. */
qn_status qn_stream_norm_finally(qn_stream *stream, qn_table *hidden, qn_error *err);
/* After the last layer: makes the hidden states the head's input, and lets go of all else. */
qn_status qn_stream_finish(qn_stream *stream, qn_error *err);
void qn_stream_show(const qn_stream *stream, qn_tap tap); /* the inputs of the Linears outside the layers */
/* Runs all layers, and finishes. */
qn_status qn_stream_run(qn_stream *stream, qn_error *err);
void qn_stream_close(qn_stream *stream);

#endif
