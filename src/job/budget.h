/* Fitting a run into its memory. Spilling the hidden states changes no result, so that comes first, and smaller batches
 * only then. The estimates use nothing that is measured, so the same command makes the same choice. */
#ifndef QN_JOB_BUDGET_H
#define QN_JOB_BUDGET_H

#include "job/job.h"
#include "job/needs.h"

enum { QN_READ_TENSOR_BYTES = 1500 }; /* of a tensor's entries in the headers and lists */

/* Sets the job's memory, and gives it the usual room. */
void qn_budget_begin(qn_job *job);

/* What a part of a run takes in that room, the program included. */
typedef qn_needs qn_needs_fn(const void *context, const qn_room *room);

/* Tightens the room until the part fits job->memory. If nothing does, it gives the least that the part can take.
 * On a GPU it is that memory which must do: job->gpu learns what it has to hold, and the result is what the host has.
 */
qn_needs qn_budget_fit(qn_room *room, qn_job *job, qn_needs_fn *needs, const void *context);
/* Of the call so far. Zero if the process has not grown in it, or if a sanitizer's own memory would count. */
size_t qn_budget_measured_peak(const qn_job *job);
/* Refuses a run that takes more than job->memory, or whose measured peak did while it was `reading` its data. */
qn_status qn_budget_check_memory(const qn_job *job, size_t needed, size_t reading, qn_error *err);
/* Under `ulimit -v`, OpenBLAS would wait for ever for its buffers. */
qn_status qn_budget_check_address_space(const qn_device *device, size_t needed, qn_error *err);
/* `folder` need not exist. `held` is the part of `needed` that is there already. */
qn_status qn_budget_check_disk(const char *folder, size_t needed, size_t held, const char *remedy, qn_error *err);
/* Says so, if the room is tighter than usual. */
void qn_budget_announce(qn_job *job, const qn_room *room, qn_needs needs);

/* What the program holds throughout, with the model's headers and the device's own buffers. */
size_t qn_budget_base(qn_device *device, const qn_model *model, qn_duties duties); /* the model gives their widths */
size_t qn_budget_band(const qn_model *model); /* in which weights stream from the source */
/* Hands freed memory back to the system, between parts that the estimates take one at a time. */
void qn_budget_tidy(void);

#endif
