#include "base/prefetch.h"

#include <fcntl.h>

#include "base/alloc.h"

enum { PIECE = 128 << 10 }; /* Linux may ignore what one call asks for beyond this */

struct qn_prefetched {
    int fd;
    size_t offset, length;
};

void qn_prefetch_add(qn_prefetch *p, const qn_file *file, size_t offset, size_t length) {
    if (file->fd >= 0 && qn_reserve(&p->parts, &p->capacity, p->count + 1, sizeof *p->parts))
        p->parts[p->count++] = (struct qn_prefetched){file->fd, offset, length};
}

/* It has a thread since the calls block once the disk's queue is full. */
static void *advise(void *context) {
    qn_prefetch *p = context;
    for (const struct qn_prefetched *part = p->parts; part < p->parts + p->count; part++)
        for (size_t at = 0; at < part->length && !p->stops; at += PIECE)
            posix_fadvise(part->fd, (off_t)(part->offset + at), (off_t)qn_min(PIECE, part->length - at),
                          POSIX_FADV_WILLNEED);
    return NULL;
}

void qn_prefetch_start(qn_prefetch *p, size_t most) {
    for (size_t i = 0; i < p->count; i++) most -= p->parts[i].length = qn_min(p->parts[i].length, most);
    p->running = p->count && !pthread_create(&p->thread, NULL, advise, p);
}

void qn_prefetch_stop(qn_prefetch *p) {
    p->stops = true;
    if (p->running) pthread_join(p->thread, NULL);
    free(p->parts);
    *p = (qn_prefetch){0};
}
