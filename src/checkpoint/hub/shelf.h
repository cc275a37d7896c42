/* Holds some of many numbered blocks, in a temporary file that has no name and so cannot be left behind.
 *
 * Most weights are read soon after they arrive, and not after their layer. So a block that has been read is the first
 * to make room, unless it is among the last few, which the layer may read again. */
#ifndef QN_CHECKPOINT_HUB_SHELF_H
#define QN_CHECKPOINT_HUB_SHELF_H

#include "base/file.h"

typedef struct {
    size_t block_size, block_count;
    size_t slots;  /* how many blocks it holds at most */
    size_t recent; /* how many that have been read outlast those that have not */
} qn_shelf_shape;

typedef struct qn_shelf qn_shelf;

qn_status qn_shelf_open(qn_shelf **out, const char *folder, qn_shelf_shape shape, qn_error *err);
bool qn_shelf_holds(const qn_shelf *shelf, size_t block);
/* Makes room for a block that it does not hold. That counts as read once `unread` bytes have been. */
void qn_shelf_admit(qn_shelf *shelf, size_t block, size_t unread);
void qn_shelf_drop(qn_shelf *shelf, size_t block); /* if it is held */
/* These two are for a part of a block that it holds. */
qn_status qn_shelf_write(qn_shelf *shelf, size_t block, size_t offset, const void *bytes, size_t length, qn_error *err);
qn_status qn_shelf_read(qn_shelf *shelf, size_t block, size_t offset, void *bytes, size_t length, qn_error *err);
void qn_shelf_close(qn_shelf *shelf);

#endif
