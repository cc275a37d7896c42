/* What every public call starts from: its options, checked and with defaults filled in, and the way back. */
#ifndef QN_JOB_JOB_H
#define QN_JOB_JOB_H

#include "data/samples.h"
#include "model/table.h"

/* Enough to make BLAS's copying of the weights negligible. */
enum { QN_BATCH_TOKENS = 2048 };

/* The GPU's memory. Only the first two outlast an attempt. */
typedef struct {
    size_t limit;  /* that an attempt which ran out has left; zero for none */
    bool given_up; /* for the CPU */
    size_t memory; /* that this attempt may count on; zero on the CPU */
    size_t needed; /* by its largest part */
} qn_gpu_budget;

typedef struct {
    quern_options options;
    qn_sample_use use;
    qn_monitor monitor;
    bool wants_built_in;             /* so that it is worth no warning if there is no data */
    size_t memory;                   /* the option's, or its default */
    size_t host_bytes, earlier_peak; /* that the calling program held, and had held, before the call */
    qn_room room;
    qn_gpu_budget gpu;
} qn_job;

/* Release job->monitor afterwards, even if this fails. */
qn_status qn_job_begin(qn_job *job, const quern_options *options, qn_sample_use use, qn_error *err);
qn_status qn_job_open_device(qn_device **out, const qn_job *job, qn_error *err); /* the CPU; see placement.h */
qn_status qn_job_load_samples(qn_samples *out, qn_job *job, const char *model_folder, size_t vocab_size, qn_sight sight,
                              qn_error *err);

#endif
