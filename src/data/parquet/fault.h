/* The limits of the Parquet reader, and its failures. The parts share one qn_error, the fault, which keeps the first
 * failure. From then on they give zeros and NULLs, so a caller checks it in each loop and at the end. */
#ifndef QN_DATA_PARQUET_FAULT_H
#define QN_DATA_PARQUET_FAULT_H

#include "base/alloc.h"
#include "base/error.h"

enum {
    QN_PQ_MAX_FOOTER = 256 << 20,
    QN_PQ_MAX_FIELDS = 100000,
    QN_PQ_MAX_NAME = 1 << 16,
    QN_PQ_MAX_DEPTH = 60,
    QN_PQ_MAX_HELD = 1 << 30,     /* bytes of a dictionary, or of another part of a page that is needed whole */
    QN_PQ_MAX_LENGTHS = 32 << 20, /* strings in a page whose lengths come first */
    QN_PQ_MAX_GIB_IN_ALL = 4,     /* that the columns in use hold together */
    QN_PQ_MAX_ROW = 64 << 20,
};

/* These leave out the place, which parquet.c adds. All return false. */
bool qn_pq_refuse(qn_error *fault, const char *format, ...) QN_PRINTF(2);
bool qn_pq_damaged(qn_error *fault, const char *cause);
bool qn_pq_encrypted(qn_error *fault);
bool qn_pq_long_row(qn_error *fault);
bool qn_pq_no_memory(qn_error *fault);

#endif
