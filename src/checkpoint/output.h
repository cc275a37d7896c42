/* An output folder that appears whole or not at all. Files go into a staging folder beside it, which is renamed. */
#ifndef QN_CHECKPOINT_OUTPUT_H
#define QN_CHECKPOINT_OUTPUT_H

#include "base/folder.h"
#include "base/monitor.h"

/* Start from {0}. */
typedef struct {
    qn_path final;   /* absolute, with links resolved */
    qn_path staging; /* empty if there is none to remove */
    size_t existing; /* how much of `final` was there before */
    bool replacing;
} qn_output;

/* The first step, which changes nothing on disk. */
qn_status qn_output_locate(qn_output *output, const char *path, qn_error *err);
/* Refuses the output if replacing it would remove `path`, which `role` names for the message. */
qn_status qn_output_spare(const qn_output *output, const char *path, const char *role, qn_error *err);
/* Makes the staging folder, having refused whatever would stop it from taking its place later. */
qn_status qn_output_open(qn_output *output, bool force, qn_error *err);
qn_status qn_output_copy_side_files(const qn_output *output, const char *source_folder, qn_monitor *monitor,
                                    qn_error *err);
qn_status qn_output_commit(qn_output *output, qn_monitor *monitor, qn_error *err);
/* In place of that, after the failure in `err`: keeps the folder beside the output, and adds its name to the message.
 */
void qn_output_set_aside(qn_output *output, qn_error *err);
void qn_output_close(qn_output *output); /* removes what was not committed */

#endif
