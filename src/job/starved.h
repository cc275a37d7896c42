/* The list, for the summary, of the experts that borrowed their layer's statistics. */
#ifndef QN_JOB_STARVED_H
#define QN_JOB_STARVED_H

#include "model/experts.h"

/* Start from {0}. */
typedef struct {
    qn_text list;
    size_t count;
} qn_starved;

/* A list that grows too long for one warning is reported in parts. */
qn_status qn_starved_add(qn_starved *starved, const qn_layer *layer, const qn_dispatch *dispatch, qn_monitor *monitor,
                         qn_error *err);
qn_status qn_starved_report(qn_starved *starved, qn_monitor *monitor, qn_error *err); /* and empties it */

#endif
