/* The evaluation within quern_quantize: --eval and --max-kl. */
#ifndef QN_JOB_TRIAL_H
#define QN_JOB_TRIAL_H

#include "job/prepare.h"

/* Start from {0}. */
typedef struct {
    qn_samples samples;
    bool scored;
    quern_scores scores;
} qn_trial;

static inline bool qn_trial_is_wanted(const quern_options *o) { return o->eval_data_count || o->max_kl > 0; }
/* How many of options->eval_data are read; none if the built-in text serves. */
size_t qn_trial_file_count(const quern_options *o);

/* Each of these succeeds at once if no evaluation is wanted. */
qn_status qn_trial_check_options(const quern_options *o, qn_error *err);
qn_status qn_trial_check_model(const quern_options *o, const qn_model *model, qn_error *err);
/* `calibration` may have no samples. */
qn_status qn_trial_load(qn_trial *trial, qn_preparation *p, const qn_samples *calibration, qn_error *err);
/* Scores the checkpoint in `folder`. Fails with QUERN_EINACCURATE, and `scored` set, if it is beyond the limit. */
qn_status qn_trial_run(qn_trial *trial, qn_preparation *p, qn_room room, const char *folder, qn_error *err);
qn_workload qn_trial_guess(const qn_preparation *p); /* for data that is not read */

void qn_trial_free(qn_trial *trial);

#endif
