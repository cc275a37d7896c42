/* What a run has found out so far, into a record and out of it: the journal, and a mix's costs. */
#ifndef QN_JOB_RESUME_FINDINGS_H
#define QN_JOB_RESUME_FINDINGS_H

#include "job/journal.h"
#include "job/mix/mix.h"
#include "job/resume/record.h"

/* False if memory runs out. */
bool qn_record_put_findings(qn_record *record, const qn_journal *journal, const qn_mix *mix);
/* Whether all its numbers are in range for the model and the mix. The next two need that. */
bool qn_record_fits(const qn_record *record, const qn_model *model, const qn_mix *mix);
void qn_record_take_costs(qn_mix *mix, const qn_record *record);
/* The journal borrows the record's words. */
qn_status qn_record_take_journal(qn_journal *journal, const qn_record *record, qn_error *err);

#endif
