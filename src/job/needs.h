/* How much there is to run, and what a part of a run takes for it. */
#ifndef QN_JOB_NEEDS_H
#define QN_JOB_NEEDS_H

#include "data/samples.h"
#include "model/model.h"
#include "model/table.h"

/* Rows that go through a stack of layers: all of them, and the most of one sample or picture. */
typedef struct {
    size_t total, longest;
} qn_rows;

typedef struct {
    size_t samples;
    qn_rows tokens;  /* with those of the pictures */
    qn_rows patches; /* zero without pictures */
} qn_workload;

qn_workload qn_workload_of(const qn_samples *samples, const qn_model *model);
/* For data that has not been read: full samples, each with a picture if there may be any. */
qn_workload qn_workload_guess(const quern_options *options, const qn_model *model);
/* What the samples themselves take. */
size_t qn_workload_bytes(qn_workload load, const qn_model *model);

static inline size_t qn_largest_batch(qn_rows rows, const qn_room *room) {
    return qn_min(rows.total, qn_max(room->batch_tokens, rows.longest));
}

static inline size_t qn_workload_batch(qn_workload load, const qn_room *room) {
    return qn_max(qn_largest_batch(load.tokens, room), qn_largest_batch(load.patches, room));
}

/* In bytes. */
typedef struct {
    size_t memory;
    size_t spilled;
    size_t saved; /* of one copy of the states that a resumed run starts from */
    size_t held;  /* the part of `memory` that is the host's even if a GPU runs the model */
} qn_needs;

static inline qn_needs qn_needs_memory(size_t bytes) { return (qn_needs){.memory = bytes}; }
static inline qn_needs qn_needs_held(size_t bytes) { return (qn_needs){.memory = bytes, .held = bytes}; }
/* Of parts that are there together, and of parts that take turns. */
qn_needs qn_needs_sum(qn_needs a, qn_needs b);
qn_needs qn_needs_most(qn_needs a, qn_needs b);
qn_needs qn_needs_of_table(qn_rows rows, size_t width, const qn_room *room, bool saved);

#endif
