#include "compute/tally.h"

#include "base/monitor.h"

qn_tally qn_tally_begin(qn_tallies *tallies, qn_tally_kind kind, double work) {
    if (!tallies || tallies->busy) return (qn_tally){0};
    tallies->busy = true;
    tallies->work[kind] += work;
    return (qn_tally){tallies, kind, qn_seconds()};
}

void qn_tally_end(const qn_tally *tally) {
    if (!tally->tallies) return;
    tally->tallies->seconds[tally->kind] += qn_seconds() - tally->start;
    tally->tallies->busy = false;
}

quern_phase qn_tally_phase(const qn_tallies *tallies, qn_tally_kind kind) {
    static const char *const NAMES[QN_TALLIES] = {"linears",  "attention", "hessians", "elementwise", "statistics",
                                                  "searches", "packing",   "reading",  "writing"};
    double work = tallies->work[kind];
    bool multiplies = kind <= QN_TALLY_HESSIANS;
    return (quern_phase){NAMES[kind], tallies->seconds[kind], multiplies ? work : 0, multiplies ? 0 : work};
}
