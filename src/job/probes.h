/* Probes: lanes through the layer that a stream has just passed, some of them with one set of Linears rounded. */
#ifndef QN_JOB_PROBES_H
#define QN_JOB_PROBES_H

#include "job/lane.h"
#include "job/mix/mix.h"
#include "method/statistics.h"

typedef struct {
    qn_lane *lane;
    const qn_mix_set *set;   /* NULL to round nothing */
    const qn_scheme *scheme; /* for that set */
} qn_probe;

typedef struct {
    qn_stream *stream;
    qn_statistics *statistics; /* of its pass */
    bool searched;             /* whether scales come from the weighted search */
    QN_DEV float *rounded;     /* room for a batch of the widest input */
} qn_probing;

/* All keep the stream's routes to the experts. A token that changes its experts changes much, however slight the cause,
 * so a few such tokens would drown what is to be measured. Each expert is read once. */
qn_status qn_probes_run(const qn_probing *probing, const qn_probe *probes, size_t count, qn_error *err);

#endif
