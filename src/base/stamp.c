#include "base/stamp.h"

#include <errno.h>

#include "base/file.h"

qn_stamp qn_stamp_of(const struct stat *info) {
    return S_ISREG(info->st_mode) ? (qn_stamp){info->st_size, info->st_mtim} : (qn_stamp){0};
}

static qn_status compare(const qn_stamp *stamp, const struct stat *now, const char *name, qn_error *err) {
    if (now->st_size == stamp->size && now->st_mtim.tv_sec == stamp->modified.tv_sec &&
        now->st_mtim.tv_nsec == stamp->modified.tv_nsec)
        return QUERN_OK;
    return qn_fail(err, QUERN_EIO, "%s: the file %s while in use; run again once nothing writes to it", name,
                   now->st_size < stamp->size ? "shrank" : "changed");
}

qn_status qn_stamp_check(const qn_stamp *stamp, int fd, const char *name, qn_error *err) {
    struct stat now;
    if (!stamp->size) return QUERN_OK;
    return fstat(fd, &now) ? qn_fail_errno(err, name, "examine it") : compare(stamp, &now, name, err);
}

qn_status qn_stamp_check_path(const qn_stamp *stamp, const char *path, qn_error *err) {
    struct stat now;
    if (!stamp->size) return QUERN_OK;
    if (!stat(path, &now)) return compare(stamp, &now, path, err);
    return errno == ENOENT ? QUERN_OK : qn_fail_errno(err, path, "examine it");
}
