/* The progress of one step, in bytes over all of its files. */
#ifndef QN_CHECKPOINT_HUB_METER_H
#define QN_CHECKPOINT_HUB_METER_H

#include "base/monitor.h"

typedef struct {
    qn_monitor *monitor;
    const char *task;
    size_t done, total; /* the total is zero while there is nothing to count, and reports only serve to cancel */
} qn_meter;

qn_status qn_meter_report(const qn_meter *meter, qn_error *err);
/* Sleeps, and reports all the while so that the caller can cancel. */
qn_status qn_meter_wait(const qn_meter *meter, double seconds, qn_error *err);

#endif
