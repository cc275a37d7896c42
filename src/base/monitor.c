#include "base/monitor.h"

#include <stdarg.h>
#include <time.h>

qn_status qn_progress(qn_monitor *monitor, const char *task, quern_unit unit, double done, double total,
                      qn_error *err) {
    quern_progress progress = {.task = task, .unit = unit, .done = done, .total = total};
    if (!monitor->on_progress || monitor->on_progress(monitor->context, &progress)) return QUERN_OK;
    return qn_fail(err, QUERN_ECANCELLED, "stopped while %s", task);
}

qn_status qn_warn(qn_monitor *monitor, qn_error *err, const char *format, ...) {
    char message[sizeof err->message];
    va_list args;
    va_start(args, format);
    qn_format_printable(message, sizeof message, format, args);
    va_end(args);
    if (qn_strings_contain(&monitor->warnings, message)) return QUERN_OK;
    if (!qn_strings_add(&monitor->warnings, message)) return qn_fail_memory(err);
    if (monitor->on_warning) monitor->on_warning(monitor->context, message);
    return QUERN_OK;
}

void qn_notify(qn_monitor *monitor, const char *format, ...) {
    qn_error notice;
    va_list args;
    va_start(args, format);
    qn_format_printable(notice.message, sizeof notice.message, format, args);
    va_end(args);
    if (monitor->on_notice) monitor->on_notice(monitor->context, notice.message);
}

void qn_monitor_free(qn_monitor *monitor) { qn_strings_free(&monitor->warnings); }

double qn_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
