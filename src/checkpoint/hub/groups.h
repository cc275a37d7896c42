/* Which tensors are read together, as far as their names tell. A group is the tensors whose names agree up to their
 * first number, as those of a layer do. A tensor without a number is a group by itself. */
#ifndef QN_CHECKPOINT_HUB_GROUPS_H
#define QN_CHECKPOINT_HUB_GROUPS_H

#include "checkpoint/safetensors.h"

/* `tensors` are sorted by name. */

/* The bytes of the two largest groups. A run reads from no more than two by turns: a layer and a table, say. */
size_t qn_groups_working_bytes(const qn_tensors *tensors);
/* How far the file goes on from this offset with tensors of one group. The offset itself, if no tensor has it. */
size_t qn_groups_run_end(const qn_tensors *tensors, const qn_file *file, size_t offset);

#endif
