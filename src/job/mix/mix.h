/* A mix: several presets, a budget of bits, and the choice of one preset for each set of Linears. */
#ifndef QN_JOB_MIX_H
#define QN_JOB_MIX_H

#include "job/needs.h"
#include "job/plan.h"

struct qn_resume;

enum { QN_MAX_MIXED = 8 };

typedef struct {
    const char *name;  /* the preset's */
    qn_recipe *preset; /* as --scheme gives it alone */
    qn_scheme written; /* its scheme, in the form that the engine reads */
    size_t bits;
} qn_mix_scheme;

/* The Linears that must be alike: those that vLLM fuses, or all experts of a layer. The arrays go by scheme. */
typedef struct {
    char *name; /* such as "model.layers.3.self_attn.qkv_proj" */
    const qn_module *first;
    size_t weights;
    bool offered[QN_MAX_MIXED];
    double kl[QN_MAX_MIXED]; /* once measured: what each offered scheme here adds. Zero outside the layers. */
    bool ends_track;         /* while it is measured: the next set's error is in another lane */
    size_t chosen;
} qn_mix_set;

/* Start from {0}, which is no mix. */
typedef struct {
    qn_mix_scheme schemes[QN_MAX_MIXED]; /* the narrowest first */
    size_t scheme_count;
    double budget; /* --bits */

    const qn_model *model;
    qn_mix_set *sets; /* in the order of the modules */
    size_t set_count;
    qn_mix_set **set_of; /* for each module; NULL if it stays as it is */
    size_t weights;      /* of all sets */
    bool experts_alike;  /* in all layers, as transformers needs them */

    size_t measured_tokens;   /* zero until it is measured */
    double bits, expected_kl; /* of the choice: its mean width, and the sum of its sets' `kl` */
} qn_mix;

/* The steps, in order. The first needs no model, and checks --bits also where there is no mix. */
qn_status qn_mix_begin(qn_mix *mix, const quern_options *options, qn_error *err);
/* Finds the sets and what each is offered, and refuses a budget that they cannot meet. Reads no weights. */
qn_status qn_mix_survey(qn_mix *mix, const qn_model *model, qn_job *job, qn_error *err);
/* Fills in each set's `kl`, from some of the samples. */
qn_status qn_mix_measure(qn_mix *mix, qn_device *device, const qn_samples *samples, qn_job *job,
                         struct qn_resume *resume, qn_error *err);
/* Before measuring, this takes all weights to matter alike. */
qn_status qn_mix_choose(qn_mix *mix, qn_error *err);
/* The choice as an ordinary recipe. Free it even if this fails. */
qn_status qn_mix_recipe(qn_recipe **out, const qn_mix *mix, qn_error *err);
void qn_mix_free(qn_mix *mix);

qn_needs qn_mix_needs(const qn_mix *mix, qn_workload all, const qn_room *room); /* of measuring */

static inline size_t qn_mix_narrowest(const qn_mix_set *set) {
    size_t k = 0;
    while (!set->offered[k]) k++;
    return k;
}

#endif
