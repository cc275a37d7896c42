/* The error of a module's codes, measured band by band while they are written. */
#ifndef QN_JOB_GAUGE_H
#define QN_JOB_GAUGE_H

#include "job/journal.h"

typedef struct {
    qn_device *device;
    const qn_module *module;
    const float *mean_square;
    size_t wanted, taken; /* rows */
    QN_DEV float *rounded;
    float *rows;     /* one of the weight, and the same rounded */
    uint32_t *zeros; /* of one row */
    double of_error, of_weight;
} qn_gauge;

/* With the `mean_square` of each column's input it measures every row. Without, a sample of them, since such a run
 * does little else with a weight. Close it even if this fails. */
qn_status qn_gauge_open(qn_gauge *gauge, qn_device *device, const qn_module *module, const float *mean_square,
                        qn_error *err);
/* `band` holds the codes of `w`, the module's rows from `first_row`. Bands come in order. */
qn_status qn_gauge_add(qn_gauge *gauge, const qn_packed *band, const QN_DEV float *w, size_t first_row, qn_error *err);
/* The cost of any `feedback` stands for the error; `mean_square` was then the diagonal of its Hessian. */
void qn_gauge_record(const qn_gauge *gauge, const qn_feedback *feedback, qn_journal *journal);
void qn_gauge_close(qn_gauge *gauge);

#endif
