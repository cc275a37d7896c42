/* The way from the library to its caller during a run: progress, warnings and cancellation. */
#ifndef QN_BASE_MONITOR_H
#define QN_BASE_MONITOR_H

#include "base/text.h"

/* {0} is a monitor that only collects warnings. Use it from the calling thread alone. */
typedef struct {
    quern_progress_fn *on_progress;
    quern_warning_fn *on_warning;
    void *context;
    qn_strings warnings;
    quern_warning_fn *on_notice;
} qn_monitor;

/* Fails with QUERN_ECANCELLED if the caller asks to stop. */
qn_status qn_progress(qn_monitor *monitor, const char *task, quern_unit unit, double done, double total, qn_error *err);
/* Reports a fallback or a doubt, and keeps it for the summary. A repeat is dropped. */
qn_status qn_warn(qn_monitor *monitor, qn_error *err, const char *format, ...) QN_PRINTF(3);
/* Tells how this run goes, which says nothing of its result and so is not kept. */
void qn_notify(qn_monitor *monitor, const char *format, ...) QN_PRINTF(2);
void qn_monitor_free(qn_monitor *monitor);

double qn_seconds(void); /* on a monotonic clock */

#endif
