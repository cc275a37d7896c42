#include "data/parquet/fault.h"

#include <stdarg.h>
#include <stdio.h>

bool qn_pq_refuse(qn_error *fault, const char *format, ...) {
    if (fault->status) return false;
    va_list args;
    va_start(args, format);
    vsnprintf(fault->message, sizeof fault->message, format, args);
    va_end(args);
    fault->status = QUERN_EINPUT;
    return false;
}

bool qn_pq_damaged(qn_error *fault, const char *cause) {
    return qn_pq_refuse(fault, "the Parquet file is damaged (%s); fetch or write it again", cause);
}

bool qn_pq_encrypted(qn_error *fault) {
    return qn_pq_refuse(fault, "encrypted Parquet is not supported; write the file again without encryption");
}

bool qn_pq_long_row(qn_error *fault) {
    return qn_pq_refuse(fault, "the row is larger than the limit of %d MiB; split it", QN_PQ_MAX_ROW >> 20);
}

bool qn_pq_no_memory(qn_error *fault) {
    if (!fault->status) (void)qn_fail_memory(fault);
    return false;
}
