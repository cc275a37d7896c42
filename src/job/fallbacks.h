/* The journal's fallbacks, gathered by kind for the summary and the report. */
#ifndef QN_JOB_FALLBACKS_H
#define QN_JOB_FALLBACKS_H

#include "job/journal.h"

/* Start from {0}. It does not borrow from the model or the journal. */
typedef struct {
    quern_fallback **kinds; /* in the order of their first cases */
    size_t count, capacity;
} qn_fallbacks;

qn_status qn_fallbacks_gather(qn_fallbacks *out, const qn_journal *journal, qn_error *err);
void qn_fallbacks_free(qn_fallbacks *fallbacks);

#endif
