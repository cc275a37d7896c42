/* Has the system bring parts of files into its cache while other work goes on. That takes none of the process's own
 * memory, and next to no time where they are there already. It is only a hint, so nothing here fails. */
#ifndef QN_BASE_PREFETCH_H
#define QN_BASE_PREFETCH_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/file.h"

/* Start from {0}. From its start to its stop it must not move, and the files must stay open. */
typedef struct {
    struct qn_prefetched *parts;
    size_t count, capacity;
    pthread_t thread;
    bool running;
    atomic_bool stops;
} qn_prefetch;

void qn_prefetch_add(qn_prefetch *prefetch, const qn_file *file, size_t offset, size_t length);
/* Takes the parts in order, but no more than `most` bytes of them. */
void qn_prefetch_start(qn_prefetch *prefetch, size_t most);
void qn_prefetch_stop(qn_prefetch *prefetch); /* and forgets the parts */

#endif
