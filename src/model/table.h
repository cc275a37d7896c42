/* A table has a row of floats for every token. It lies on the device, or is spilled to a file, from which one window of
 * rows at a time comes to the device. Both give the same numbers. */
#ifndef QN_MODEL_TABLE_H
#define QN_MODEL_TABLE_H

#include "base/digest.h"
#include "compute/device.h"

/* How a run's tokens are held. */
typedef struct {
    size_t batch_tokens; /* the most in a batch, though a longer sample is a batch of its own */
    bool spills;
    const char *folder; /* for spilled tables, whose files have no names */
    qn_error failure;   /* the first with such a file; from then on the tables hold nonsense */
} qn_room;

/* Passes `rc` on, unless a spilled table has failed, which would explain that too. */
qn_status qn_room_status(const qn_room *room, qn_status rc, qn_error *err);

typedef struct qn_table qn_table;

/* It starts with zeros. No call may ask for more than `window` rows at once. */
qn_status qn_table_open(qn_table **out, qn_device *device, qn_room *room, size_t rows, size_t width, size_t window,
                        qn_error *err);
qn_status qn_table_open_like(qn_table **out, const qn_table *other, qn_error *err);
void qn_table_close(qn_table **table); /* takes a NULL table, and leaves one */
size_t qn_table_bytes(const qn_table *table);
/* Whether one of that size would go to a file. */
static inline bool qn_room_spills(const qn_room *room, size_t rows, size_t window) {
    return room->spills && rows > window;
}

/* Rows `first` to `first + count`. The pointer holds until the table is asked for others. */
const QN_DEV float *qn_table_read(qn_table *table, size_t first, size_t count);
QN_DEV float *qn_table_edit(qn_table *table, size_t first, size_t count);
QN_DEV float *qn_table_overwrite(qn_table *table, size_t first, size_t count); /* they may hold anything */

/* These are the device's operations of the same names. In a blend, `from` is NULL or a table of the same size. */
void qn_table_gather(qn_table *table, QN_DEV float *y, const size_t *rows, size_t count);
void qn_table_scatter(qn_table *table, const QN_DEV float *x, const size_t *rows, const float *weights, size_t count);
void qn_table_blend(qn_table *table, float keep, qn_table *from, float gain);
void qn_table_scale_columns(qn_table *table, const float *factors);

/* All rows, to and from a place in a file. */
qn_status qn_table_save(qn_table *table, const qn_file *file, size_t offset, qn_digester *digester, qn_error *err);
qn_status qn_table_restore(qn_table *table, const qn_file *file, size_t offset, qn_error *err);

#endif
