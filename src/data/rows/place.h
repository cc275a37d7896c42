/* Where a row stands, for messages. */
#ifndef QN_DATA_ROWS_PLACE_H
#define QN_DATA_ROWS_PLACE_H

#include "base/error.h"

typedef struct {
    const char *file;
    size_t line, row; /* from 1; zero for what the container lacks, or has no need of */
} qn_place;

/* Puts the place before a callee's message if `status` is a failure, and returns `status`. */
static inline qn_status qn_at_place(qn_status status, qn_place at, qn_error *err) {
    if (!status) return status;
    if (at.row) qn_error_set(err, status, "row %zu: %s", at.row, err->message);
    if (at.line)
        qn_error_set(err, status, "%s:%zu: %s", at.file, at.line, err->message);
    else
        qn_error_set(err, status, "%s: %s", at.file, err->message);
    return status;
}

#endif
