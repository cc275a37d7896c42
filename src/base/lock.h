/* A lock on a file, which the system lifts when its holder dies. */
#ifndef QN_BASE_LOCK_H
#define QN_BASE_LOCK_H

#include "base/file.h"

typedef enum {
    QN_LOCK_HELD,
    QN_LOCK_BUSY,
    QN_LOCK_GONE,       /* its last holder removed the file or its folder meanwhile; try again */
    QN_LOCK_UNSUPPORTED /* by the file system */
} qn_lock_outcome;

/* Makes the file if need be, and does not wait. It is left open unless it is busy or gone. */
qn_status qn_lock_try(qn_lock_outcome *out, qn_file *file, const char *path, qn_error *err);

#endif
