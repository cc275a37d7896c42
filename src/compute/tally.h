/* Where a run's time goes: the seconds and the work of each kind of operation. */
#ifndef QN_COMPUTE_TALLY_H
#define QN_COMPUTE_TALLY_H

#include <stdbool.h>
#include <stddef.h>

#include "quern.h"

/* The work of the first three is in floating-point operations, and that of the others in bytes read and written. */
typedef enum {
    QN_TALLY_LINEARS,
    QN_TALLY_ATTENTION,
    QN_TALLY_HESSIANS,
    QN_TALLY_ELEMENTWISE,
    QN_TALLY_STATISTICS,
    QN_TALLY_SEARCHES,
    QN_TALLY_PACKING,
    QN_TALLY_READING,
    QN_TALLY_WRITING,
    QN_TALLIES
} qn_tally_kind;

/* Start from {0}. */
typedef struct {
    double seconds[QN_TALLIES], work[QN_TALLIES];
    bool busy;
} qn_tallies;

typedef struct {
    qn_tallies *tallies; /* NULL if nothing is counted */
    qn_tally_kind kind;
    double start;
} qn_tally;

/* Counts the rest of the block, unless `tallies` is NULL or an outer block is being counted. For one thread only. */
#define QN_TALLY(tallies, kind, work)                                                                                  \
    __attribute__((cleanup(qn_tally_end), unused)) qn_tally tally = qn_tally_begin(tallies, kind, (double)(work))
qn_tally qn_tally_begin(qn_tallies *tallies, qn_tally_kind kind, double work);
void qn_tally_end(const qn_tally *tally);

quern_phase qn_tally_phase(const qn_tallies *tallies, qn_tally_kind kind);

#endif
