/* Refitting Linears that share an input. That input is x in the original model and has drifted to z in the quantized
 * one. The weights move towards those that give, from z, what the original gives from x. */
#ifndef QN_METHOD_REFIT_H
#define QN_METHOD_REFIT_H

#include "method/hessian.h"

/* What is owed at an output is mostly noise that no weight can predict, so the fit is not followed all the way. */
#define QN_REFIT_OUTPUT_GAIN 0.8f

/* Start from {0}. */
typedef struct {
    qn_device *device;
    qn_hessian *hessian;      /* of z */
    const qn_weights *only;   /* if not NULL, the one Linear, and the drift is taken at its output */
    QN_DEV float *drift;      /* the sum of that times z', or else of z (x - z)' */
    QN_DEV float *first_gaps; /* if the Hessian has a sink, the sum of the drift over first tokens */
} qn_refit;

/* Some tokens. Every array is overwritten. */
typedef struct {
    qn_batch batch;
    QN_DEV float *x, *z;
    QN_DEV float *owed;   /* for `only`: what its output should make up for besides */
    const float *weights; /* NULL, or for each token a factor on its errors */
} qn_refit_tokens;

qn_status qn_refit_begin(qn_refit *refit, qn_device *device, qn_hessian *hessian, const qn_weights *only,
                         qn_error *err);
void qn_refit_add(const qn_refit *refit, qn_refit_tokens tokens);
/* After the last tokens. It factors the Hessian in a way of its own. */
qn_status qn_refit_factor(const qn_refit *refit, qn_error *err);
/* Moves one Linear's weight. */
qn_status qn_refit_apply(const qn_refit *refit, const qn_weights *linear, qn_error *err);
void qn_refit_free(qn_refit *refit);

#endif
