/* What happened to each module during a run, for the summary and the report. The layer loop reaches it through its
 * qn_export. Use it from the calling thread alone. A NULL journal records nothing, and strings must outlive it. */
#ifndef QN_JOB_JOURNAL_H
#define QN_JOB_JOURNAL_H

#include "model/experts.h"

/* With E the change of the weight W, and H the mean of x x' over its inputs: */
typedef enum {
    QN_UNMEASURED,
    QN_WEIGHT_ERROR,   /* sqrt(sum E^2 / sum W^2), on a sample of the rows */
    QN_DIAGONAL_ERROR, /* the same on more rows, with each column weighed by the diagonal of H */
    QN_HESSIAN_ERROR   /* the same on all rows, but the sum for E is tr E H E' with the H that GPTQ rounded by */
} qn_measure;

typedef struct {
    const char *method; /* a word or two, such as "GPTQ"; NULL if the weight was not rounded */
    qn_measure measure;
    double error;
} qn_outcome;

typedef struct {
    const qn_module *module;
    const char *kind; /* such as "more damping" */
    double number;
    const char *unit; /* such as "tokens", or empty */
} qn_fallback;

/* Start from {0}. */
typedef struct {
    const qn_model *model;
    qn_outcome *outcomes;   /* for each module */
    size_t **expert_tokens; /* for each layer: NULL, or a count for each of its experts */
    qn_fallback *fallbacks;
    size_t fallback_count, fallback_capacity;
} qn_journal;

qn_status qn_journal_begin(qn_journal *journal, const qn_model *model, qn_error *err);
void qn_journal_free(qn_journal *journal);

/* For these two, the last call for a module holds. The error is given as the two sums under the root. */
void qn_journal_method(qn_journal *journal, const qn_module *module, const char *method);
void qn_journal_error(qn_journal *journal, const qn_module *module, qn_measure measure, double of_error,
                      double of_weight);
qn_status qn_journal_fallback(qn_journal *journal, qn_fallback fallback, qn_error *err);
/* Notes the tokens of each expert of a layer, if it has experts. Borrowed statistics follow from them, and
 * need no fallback of the caller's. */
qn_status qn_journal_routing(qn_journal *journal, const qn_layer *layer, const qn_dispatch *dispatch, qn_error *err);
/* Those counts, to be filled in; NULL if memory runs out. */
size_t *qn_journal_expert_tokens(qn_journal *journal, const qn_layer *layer);

#endif
