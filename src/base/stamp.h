/* What a file looked like when it was opened, to tell whether what was read from it since belongs together. */
#ifndef QN_BASE_STAMP_H
#define QN_BASE_STAMP_H

#include <sys/stat.h>

#include "base/error.h"

/* {0} is no stamp, and passes every check. */
typedef struct {
    off_t size;
    struct timespec modified;
} qn_stamp;

/* A pipe gets none, nor does an empty file, which is what those of /proc claim to be. */
qn_stamp qn_stamp_of(const struct stat *info);

/* These give QUERN_EIO if the size or the time of modification is another now. The first goes after a read. */
qn_status qn_stamp_check(const qn_stamp *stamp, int fd, const char *name, qn_error *err);
/* Also notices a file that was put in its place. One that is only gone does no harm to those who have it open. */
qn_status qn_stamp_check_path(const qn_stamp *stamp, const char *path, qn_error *err);

#endif
