#include "base/lock.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

static bool is_still_there(const qn_file *file) {
    struct stat held, named;
    return !fstat(file->fd, &held) && !lstat(file->path, &named) && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

qn_status qn_lock_try(qn_lock_outcome *out, qn_file *file, const char *path, qn_error *err) {
    *out = QN_LOCK_GONE;
    qn_status rc = qn_file_reopen(file, path, err);
    if (rc) return rc == QUERN_EINPUT ? QUERN_OK : rc;
    if (flock(file->fd, LOCK_EX | LOCK_NB))
        *out = errno == EWOULDBLOCK ? QN_LOCK_BUSY : QN_LOCK_UNSUPPORTED;
    else if (is_still_there(file))
        *out = QN_LOCK_HELD;
    if (*out == QN_LOCK_BUSY || *out == QN_LOCK_GONE) qn_file_close(file);
    return QUERN_OK;
}
