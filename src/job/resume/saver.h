/* The files of an unfinished run, and the thread that waits for the disk while the next layer runs.
 *
 * Hidden states go to two files in turn. The record is replaced in one step, and only after all that it speaks of is on
 * disk, so at every moment it tells of a finished layer whose states are whole. */
#ifndef QN_JOB_RESUME_SAVER_H
#define QN_JOB_RESUME_SAVER_H

#include <pthread.h>

#include "checkpoint/output.h"
#include "checkpoint/writer.h"
#include "job/resume/record.h"

/* Start from {0}. It must not move. */
typedef struct {
    const qn_output *output;
    bool syncs;
    qn_path record_path, draft_path, slot_paths[QN_STATE_SLOTS];
    qn_file slots[QN_STATE_SLOTS];

    /* The thread's, while it runs */
    pthread_t thread;
    bool running, anchored;
    qn_text bytes;
    const qn_file *states, *shards;
    size_t shard_count;
    qn_milestone saving, saved;
    qn_error failure;
} qn_saver;

qn_status qn_saver_begin(qn_saver *saver, const qn_output *output, bool syncs, qn_error *err);
/* Opens a file of hidden states, and makes it if need be. */
qn_status qn_saver_slot(qn_file **out, qn_saver *saver, size_t slot, qn_error *err);
/* The last save must have been waited for. The writer's files must stay open until this one has been. */
qn_status qn_saver_start(qn_saver *saver, const qn_record *record, const qn_writer *writer, qn_error *err);
qn_status qn_saver_wait(qn_saver *saver, qn_error *err);
size_t qn_saver_held_bytes(const qn_saver *saver); /* on disk, by the states */
void qn_saver_drop_states(qn_saver *saver);
qn_status qn_saver_erase(qn_saver *saver, qn_error *err); /* the record too */
void qn_saver_close(qn_saver *saver);

#endif
