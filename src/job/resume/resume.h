/* Saving a run after each layer, and going on from there. A record is trusted only as far as it can be checked: what it
 * says was written is read back and compared with its digests. */
#ifndef QN_JOB_RESUME_RESUME_H
#define QN_JOB_RESUME_RESUME_H

#include "job/export.h"
#include "job/prepare.h"
#include "job/resume/saver.h"

/* {0} starts from the beginning and saves nothing. It must not move once it is open. */
typedef struct qn_resume {
    qn_milestone start; /* of this run */
    bool saves;
    qn_strings facts; /* of this run, as far as they are known */

    qn_preparation *base;
    qn_output *output;
    qn_export *tensors;
    qn_record earlier;
    qn_strings machine;
    qn_saver saver;
    bool inherited;       /* the folder holds an earlier run's work */
    size_t slot;          /* that the last record names */
    size_t first_warning; /* of those that arise in the layers */
    double next_save;     /* the earliest time for one on a GPU */
} qn_resume;

/* The steps, in order. The first reads an earlier run's record. `tensors` needs only its journal so far. */
qn_status qn_resume_open(qn_resume *resume, qn_preparation *p, qn_output *output, qn_export *tensors, qn_error *err);
/* Whenever `facts` has grown. If the earlier run had others, this fails, or with --force drops that run. */
qn_status qn_resume_compare(qn_resume *resume, qn_error *err);
/* Once all facts are in. Sets `start`, and gives a mix the costs that were measured. */
qn_status qn_resume_take_up(qn_resume *resume, qn_error *err);
/* Begins the declared tensors' files, and takes over those that were written, with their journal. If they are damaged,
 * `start` moves back. Other files in the staging folder may be lost. */
qn_status qn_resume_begin_tensors(qn_resume *resume, qn_error *err);
/* Right before the layers: repeats the warnings of those that are done, and has those from here on saved. */
qn_status qn_resume_take_warnings(qn_resume *resume, qn_error *err);

/* The layers of a phase that this run need not take. */
static inline size_t qn_resume_passed(const qn_resume *resume, qn_phase phase) {
    return resume->start.phase == phase ? resume->start.layers : 0;
}

/* These two take the lasting tables of some states, which must be the same when they are restored. */
qn_status qn_resume_restore(qn_resume *resume, const qn_states *const *states, size_t count, qn_error *err);
qn_status qn_resume_save(qn_resume *resume, qn_milestone at, const qn_states *const *states, size_t count,
                         qn_error *err);
/* After the last save, which has no states. */
qn_status qn_resume_settle(qn_resume *resume, qn_error *err);

/* Whether the same command could get past such a failure. */
bool qn_failure_may_pass(qn_status rc);
/* `rc` is how the run ended. The saved work is kept if it can be of use, and then `err` says how to go on. */
void qn_resume_close(qn_resume *resume, qn_status rc, qn_error *err);

#endif
