/* The report and the model card beside a checkpoint. People upload that folder, so they tell nothing of the machine:
 * no path, no time and no processor. The same run thus gives the same bytes. */
#ifndef QN_JOB_REPORT_REPORT_H
#define QN_JOB_REPORT_REPORT_H

#include "job/fallbacks.h"
#include "job/trial.h"

typedef struct {
    qn_preparation *preparation; /* its monitor may get a warning */
    const qn_samples *samples;   /* of the calibration; there may be none */
    const qn_journal *journal;
    const qn_fallbacks *fallbacks;
    const qn_trial *trial;
    size_t bytes; /* of the safetensors files */
    bool rejected;
} qn_run_record;

/* `folder` holds the source's side files. */
qn_status qn_report_write(const char *folder, const qn_run_record *run, qn_error *err);

#endif
