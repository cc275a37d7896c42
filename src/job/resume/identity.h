/* The facts that a run must share with the one that it goes on from: lists of names and values in turn. A later
 * release must give the same value for the same input, or a new name. */
#ifndef QN_JOB_RESUME_IDENTITY_H
#define QN_JOB_RESUME_IDENTITY_H

#include "job/prepare.h"

/* Those that need no weights. */
qn_status qn_identify_call(qn_strings *facts, const qn_preparation *p, const qn_samples *samples, qn_error *err);
/* A run with data reads all weights for this, which costs little beside the run and finds a NaN before it can waste
 * one. A run without would take half as long again, so it goes by the files' dates and by parts of the tensors. */
qn_status qn_identify_weights(qn_strings *facts, qn_preparation *p, qn_error *err);
/* Appends a list of what differs, of the facts that both have. The files' dates prove nothing, so they are left
 * out; it returns whether those differ. */
bool qn_identity_compare(qn_text *changes, const qn_strings *before, const qn_strings *now);

#endif
