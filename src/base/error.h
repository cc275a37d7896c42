/* Failures: a status that is returned, and a message of the form "place: cause; remedy". */
#ifndef QN_BASE_ERROR_H
#define QN_BASE_ERROR_H

#include "quern.h"

#define QN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define QN_COUNT(array) (sizeof(array) / sizeof *(array))

typedef quern_status qn_status;
typedef quern_error qn_error;

/* The arguments may point into err->message, so a caller can add context to a callee's failure. */
void qn_error_set(qn_error *err, qn_status status, const char *format, ...) QN_PRINTF(3);

/* These are macros so that compilers and analyzers see which status comes back. */
#define qn_fail(err, status, ...) (qn_error_set(err, status, __VA_ARGS__), (qn_status)(status))
#define qn_fail_memory(err) qn_fail(err, QUERN_ENOMEM, "out of memory; free some, or use fewer or shorter samples")

#endif
