#include "checkpoint/hub/shelf.h"

#include <sys/queue.h>

#include "base/alloc.h"

typedef struct slot {
    size_t block, unread;
    struct queue *queue;
    TAILQ_ENTRY(slot) link;
} slot;

/* The one that was touched longest ago comes first. */
typedef struct queue {
    TAILQ_HEAD(, slot) slots;
    size_t count;
} queue;

struct qn_shelf {
    qn_shelf_shape shape;
    qn_file file;
    slot *slots;
    slot **slot_of; /* by block; NULL for one that is not held */
    queue vacant, unread, read;
};

static void move_to_end(slot *s, queue *to) {
    if (s->queue) {
        TAILQ_REMOVE(&s->queue->slots, s, link);
        s->queue->count--;
    }
    TAILQ_INSERT_TAIL(&to->slots, s, link);
    to->count++;
    s->queue = to;
}

qn_status qn_shelf_open(qn_shelf **out, const char *folder, qn_shelf_shape shape, qn_error *err) {
    qn_shelf *shelf = qn_calloc(1, sizeof *shelf);
    if (!shelf) return qn_fail_memory(err);
    shelf->shape = shape;
    shelf->slots = qn_calloc(shape.slots, sizeof *shelf->slots);
    shelf->slot_of = qn_calloc(shape.block_count, sizeof(slot *));
    qn_status rc = shelf->slots && shelf->slot_of
                       ? qn_file_create_unnamed(&shelf->file, folder, "streamed weights", err)
                       : qn_fail_memory(err);
    if (rc) {
        qn_shelf_close(shelf);
        return rc;
    }
    TAILQ_INIT(&shelf->vacant.slots);
    TAILQ_INIT(&shelf->unread.slots);
    TAILQ_INIT(&shelf->read.slots);
    for (size_t i = 0; i < shape.slots; i++) move_to_end(&shelf->slots[i], &shelf->vacant);
    *out = shelf;
    return QUERN_OK;
}

bool qn_shelf_holds(const qn_shelf *shelf, size_t block) { return shelf->slot_of[block]; }

void qn_shelf_drop(qn_shelf *shelf, size_t block) {
    if (shelf->slot_of[block]) move_to_end(shelf->slot_of[block], &shelf->vacant);
    shelf->slot_of[block] = NULL;
}

static void touch(qn_shelf *shelf, slot *s) { move_to_end(s, s->unread ? &shelf->unread : &shelf->read); }

void qn_shelf_admit(qn_shelf *shelf, size_t block, size_t unread) {
    if (!shelf->vacant.count) {
        queue *giver = shelf->read.count > shelf->shape.recent || !shelf->unread.count ? &shelf->read : &shelf->unread;
        qn_shelf_drop(shelf, TAILQ_FIRST(&giver->slots)->block);
    }
    slot *s = shelf->slot_of[block] = TAILQ_FIRST(&shelf->vacant.slots);
    s->block = block;
    s->unread = unread;
    touch(shelf, s);
}

static size_t start_of(const qn_shelf *shelf, size_t block) {
    return (size_t)(shelf->slot_of[block] - shelf->slots) * shelf->shape.block_size;
}

qn_status qn_shelf_write(qn_shelf *shelf, size_t block, size_t offset, const void *bytes, size_t length,
                         qn_error *err) {
    return qn_file_write(&shelf->file, start_of(shelf, block) + offset, bytes, length, err);
}

qn_status qn_shelf_read(qn_shelf *shelf, size_t block, size_t offset, void *bytes, size_t length, qn_error *err) {
    slot *s = shelf->slot_of[block];
    s->unread -= qn_min(s->unread, length);
    touch(shelf, s);
    return qn_file_read(&shelf->file, start_of(shelf, block) + offset, bytes, length, err);
}

void qn_shelf_close(qn_shelf *shelf) {
    if (!shelf) return;
    qn_file_close(&shelf->file);
    free(shelf->slots);
    free(shelf->slot_of);
    free(shelf);
}
