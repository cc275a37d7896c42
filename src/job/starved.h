/* The experts that borrowed their layer's statistics. */
#ifndef QN_JOB_STARVED_H
#define QN_JOB_STARVED_H

#include "job/journal.h"

/* From the journal's tokens per expert: a fallback for each such expert's quantized Linears, and a warning. */
qn_status qn_starved_report(qn_journal *journal, const qn_scheme *const *schemes, qn_monitor *monitor, qn_error *err);

#endif
