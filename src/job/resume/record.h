/* The record of an unfinished run, and its bytes. docs/resume.md has the format, which later releases must read. */
#ifndef QN_JOB_RESUME_RECORD_H
#define QN_JOB_RESUME_RECORD_H

#include "base/text.h"

enum { QN_RECORD_VERSION = 1, QN_RECORD_MAX_BYTES = 1 << 28, QN_STATE_SLOTS = 2, QN_SAVED_COSTS = 8 };

/* A run goes through these in order, and skips those that it has no use for. */
typedef enum { QN_PHASE_NONE, QN_PHASE_MEASURING, QN_PHASE_CALIBRATING, QN_PHASE_ROUNDING, QN_PHASES } qn_phase;

/* All below have fields of eight bytes, and are stored as they are. */
typedef struct {
    uint64_t phase;
    uint64_t layers;  /* that are finished; the count starts again after measuring */
    uint64_t modules; /* in the last phase: how far into the model's list it has come */
} qn_milestone;

typedef struct {
    qn_milestone at;
    uint64_t batch_tokens, measured_tokens;
    uint64_t slot, state_bytes, state_digest; /* of the file with the hidden states */
    uint64_t tensor_count, tensor_digest;     /* the writer's */
} qn_record_numbers;

/* `method`, `kind` and `unit` are positions in the record's `words`. */
typedef struct {
    uint64_t module, method, measure;
    double error;
} qn_saved_outcome;

typedef struct {
    uint64_t module, kind, unit;
    double number;
} qn_saved_fallback;

typedef struct {
    uint64_t layer, expert, tokens;
} qn_saved_routing;

typedef struct {
    double kl[QN_SAVED_COSTS];
    uint64_t ends_track;
} qn_saved_set;

/* Start from {0}. */
typedef struct {
    qn_record_numbers numbers;
    qn_strings facts;   /* names and values in turn */
    qn_strings machine; /* what the bytes depend on, but need not stay the same */
    qn_strings warnings, words;
    qn_text written;                            /* a byte for each tensor: 1 if it is whole */
    qn_text outcomes, fallbacks, routing, sets; /* arrays of the above */
} qn_record;

void qn_record_encode(qn_text *out, const qn_record *record);
/* Fails with QUERN_EUNSUPPORTED if a later release wrote it, and with QUERN_EINPUT if it is damaged. Whether it fits a
 * model is left to check. The last eight bytes are the qn_digest of the others, with seed zero. */
qn_status qn_record_parse(qn_record *out, qn_span bytes, const char *path, qn_error *err);
void qn_record_free(qn_record *record);

#define QN_SAVED_COUNT(array, type) ((array).length / sizeof(type))
#define QN_SAVED_ITEMS(array, type) ((const type *)(const void *)(array).data)

#endif
