#include "checkpoint/hub/meter.h"

#include <time.h>

qn_status qn_meter_report(const qn_meter *meter, qn_error *err) {
    return qn_progress(meter->monitor, meter->task, QUERN_UNIT_BYTES, (double)meter->done, (double)meter->total, err);
}

qn_status qn_meter_wait(const qn_meter *meter, double seconds, qn_error *err) {
    static const struct timespec nap = {.tv_nsec = 50000000};
    double end = qn_seconds() + seconds;
    qn_status rc;
    while (!(rc = qn_meter_report(meter, err)) && qn_seconds() < end) nanosleep(&nap, NULL);
    return rc;
}
