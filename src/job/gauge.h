/* The error of a module's codes, measured band by band while they are written. */
#ifndef QN_JOB_GAUGE_H
#define QN_JOB_GAUGE_H

#include "job/journal.h"

typedef struct {
    qn_device *device;
    const qn_module *module;
    const float *mean_square;
    const qn_feedback *feedback;
    size_t wanted, taken; /* rows */
    /* Rows that come from a GPU together, since each download waits for it. NULL on the host. */
    QN_DEV float *gathered;
    float *rows;
    float *rounded; /* this and the next are of one row */
    uint32_t *zeros;
    double of_error, of_weight;
} qn_gauge;

/* Errors are weighted by the `mean_square` of each column's input, unless it is NULL. The cost of any `feedback` stands
 * for the error, and `mean_square` is then the diagonal of its Hessian. Close the gauge even if this fails. */
qn_status qn_gauge_open(qn_gauge *gauge, qn_device *device, const qn_module *module, const float *mean_square,
                        const qn_feedback *feedback, qn_error *err);
/* `band` holds the codes of `w`, the module's rows from `first_row`. Bands come in order. */
qn_status qn_gauge_add(qn_gauge *gauge, const qn_packed *band, const QN_DEV float *w, size_t first_row, qn_error *err);
void qn_gauge_record(const qn_gauge *gauge, qn_journal *journal);
void qn_gauge_close(qn_gauge *gauge);

#endif
