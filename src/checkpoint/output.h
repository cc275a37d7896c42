/* An output folder that appears whole or not at all. Files go into a staging folder, which is renamed. That lies
 * in a work folder beside the output, which one run holds at a time, and which may outlast the run. */
#ifndef QN_CHECKPOINT_OUTPUT_H
#define QN_CHECKPOINT_OUTPUT_H

#include "base/file.h"
#include "base/folder.h"
#include "base/monitor.h"

#define QN_RECORD_FILE "record" /* in the work folder: where an unfinished run stands */

/* Start from {0}. */
typedef struct {
    qn_path final; /* absolute, with links resolved */
    qn_path work, staging;
    qn_file lock;
    size_t existing; /* how much of `final` was there before */
    bool replacing;
    bool delivered; /* the checkpoint has left the work folder */
    bool kept;      /* the work folder is to stay */
    bool stranded;  /* with a checkpoint that could not be moved */
} qn_output;

/* The first step, which changes nothing on disk. */
qn_status qn_output_locate(qn_output *output, const char *path, qn_error *err);
/* Refuses the output if replacing it would remove `path`, which `role` names for the message. */
qn_status qn_output_spare(const qn_output *output, const char *path, const char *role, qn_error *err);
/* Makes and locks the work folder, having refused whatever would stop the checkpoint from taking its place later. */
qn_status qn_output_open(qn_output *output, bool force, qn_monitor *monitor, qn_error *err);
/* Empties the staging folder of what an earlier run left, or of all that but its safetensors files. */
qn_status qn_output_clear(const qn_output *output, bool spares_tensors, qn_error *err);
size_t qn_output_held_bytes(const qn_output *output);             /* on disk, by the staging folder's files */
qn_status qn_output_sync(const qn_output *output, qn_error *err); /* its folders, so that a power cut leaves them */
qn_status qn_output_measure_side_files(size_t *bytes, const char *source_folder, qn_error *err);
qn_status qn_output_copy_side_files(const qn_output *output, const char *source_folder, qn_monitor *monitor,
                                    qn_error *err);
qn_status qn_output_commit(qn_output *output, qn_monitor *monitor, qn_error *err);
/* In place of that, after the failure in `err`: keeps the folder beside the output, and adds its name to the message.
 */
void qn_output_set_aside(qn_output *output, qn_error *err);
void qn_output_close(qn_output *output); /* removes the work folder, unless that is kept or holds files of others */

#endif
