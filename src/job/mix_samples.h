/* The few tokens on which a mix is measured. */
#ifndef QN_JOB_MIX_SAMPLES_H
#define QN_JOB_MIX_SAMPLES_H

#include "data/samples.h"

/* The starts of some samples, evenly spread. Pictures stay whole, and are borrowed. Free it even if this fails. */
qn_status qn_mix_samples_pick(qn_samples *out, const qn_samples *all, qn_error *err);
void qn_mix_samples_free(qn_samples *picked);

/* What is picked from so many full samples, of text or nearly all pictures. */
typedef struct {
    size_t samples, seq_len;
} qn_sample_shape;
qn_sample_shape qn_mix_samples_shape(size_t samples, size_t seq_len, bool pictures);

#endif
