/* A layer's experts, one at a time, each on the tokens of all samples that are routed to it. */
#ifndef QN_MODEL_EXPERTS_H
#define QN_MODEL_EXPERTS_H

#include "model/blocks.h"

/* An expert with fewer tokens than the first is shown others of its layer, up to the second in all, if a tap watches.
 * Those only fill its statistics. */
enum { QN_FEW_TOKENS = 64, QN_BORROWED_TOKENS = 128 };

/* The routes, sorted by expert. Start from {0}. */
typedef struct {
    size_t tokens;
    size_t *starts; /* [experts + 1], into the next two */
    size_t *rows;
    float *weights;
} qn_dispatch;

/* After the first half of the layer has run on all `tokens`. */
qn_status qn_dispatch_make(qn_dispatch *dispatch, const qn_pass *pass, size_t tokens, qn_error *err);
void qn_dispatch_free(qn_dispatch *dispatch);

static inline size_t qn_dispatch_count(const qn_dispatch *dispatch, size_t expert) {
    return dispatch->starts[expert + 1] - dispatch->starts[expert];
}

/* An expert's tokens, a batch at a time. */
typedef struct {
    const qn_dispatch *dispatch;
    size_t first, own, batches, done;
    size_t borrowed[QN_BORROWED_TOKENS], borrowed_count;
    /* The present batch */
    const size_t *rows;
    const float *weights; /* NULL if the rows are borrowed */
    size_t count;
} qn_expert_rows;

qn_expert_rows qn_expert_rows_of(const qn_dispatch *dispatch, size_t expert, size_t most_tokens, bool borrows);
bool qn_expert_next_rows(qn_expert_rows *rows);
qn_status qn_expert_fetch(qn_layer_weights *weights, size_t expert, qn_error *err);
/* Leaves the fetched expert's result at the start of the work. To a tap, the rows are one sample. */
void qn_expert_run_rows(qn_pass pass, const qn_expert_rows *rows);

/* Loads the expert, and adds its share to the states. `pass` has work for `most_tokens`. */
qn_status qn_expert_run(qn_pass pass, const qn_dispatch *dispatch, size_t expert, size_t most_tokens, qn_error *err);

#endif
