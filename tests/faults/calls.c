/* Stand-ins for the system calls that quern itself makes. The linker puts in each that has a line starting with WRAP.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inject.h"

#define WRAP(name, type, ...)                                                                                          \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                                            \
    type faulty_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                                          \
    type faulty_##name(__VA_ARGS__)
#define STRIKES(kind, fd, cause) fault_strikes(kind, __func__ + sizeof "faulty", fd, cause)

enum { MOST_DESCRIPTORS = 1024 };

/* For each descriptor, one past where its last write began, if that is not synced yet. */
static _Atomic off_t unsynced[MOST_DESCRIPTORS];

WRAP(open, int, const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
    va_end(more);
    return STRIKES(OPENING, -1, EMFILE) ? -1 : real_open(path, flags, mode);
}
WRAP(mkostemp, int, char *path, int flags) { return STRIKES(OPENING, -1, EMFILE) ? -1 : real_mkostemp(path, flags); }
WRAP(opendir, DIR *, const char *path) { return STRIKES(OPENING, -1, EMFILE) ? NULL : real_opendir(path); }

WRAP(readdir, struct dirent *, DIR *folder) { return STRIKES(READING, -1, EIO) ? NULL : real_readdir(folder); }
WRAP(stat, int, const char *path, struct stat *info) { return STRIKES(READING, -1, EIO) ? -1 : real_stat(path, info); }
WRAP(lstat, int, const char *path, struct stat *to) { return STRIKES(READING, -1, EIO) ? -1 : real_lstat(path, to); }
WRAP(fstat, int, int fd, struct stat *info) { return STRIKES(READING, fd, EIO) ? -1 : real_fstat(fd, info); }
WRAP(read, ssize_t, int fd, void *bytes, size_t length) {
    return STRIKES(READING, fd, EIO) || !fault_allows(READING, &length) ? -1 : real_read(fd, bytes, length);
}
WRAP(pread, ssize_t, int fd, void *bytes, size_t length, off_t at) {
    return STRIKES(READING, fd, EIO) || !fault_allows(READING, &length) ? -1 : real_pread(fd, bytes, length, at);
}

WRAP(pwrite, ssize_t, int fd, const void *bytes, size_t length, off_t at) {
    if (STRIKES(WRITING, fd, ENOSPC) || !fault_allows(WRITING, &length)) return -1;
    if (length) unsynced[fd % MOST_DESCRIPTORS] = at + 1;
    return real_pwrite(fd, bytes, length, at);
}

/* A sync or close that fails has lost data, as on a network file system, so ignoring it shows in the bytes. */
static int lose_last_write(int fd, off_t after) {
    if (after) real_pwrite(fd, "\xA5", 1, after - 1);
    errno = EIO;
    return -1;
}
static off_t take_unsynced(int fd) { return atomic_exchange(&unsynced[(unsigned)fd % MOST_DESCRIPTORS], 0); }

WRAP(fsync, int, int fd) {
    off_t last = take_unsynced(fd);
    return STRIKES(WRITING, fd, EIO) ? lose_last_write(fd, last) : real_fsync(fd);
}
WRAP(fdatasync, int, int fd) {
    off_t last = take_unsynced(fd);
    return STRIKES(WRITING, fd, EIO) ? lose_last_write(fd, last) : real_fdatasync(fd);
}
WRAP(close, int, int fd) {
    off_t last = take_unsynced(fd);
    int result = STRIKES(WRITING, fd, EIO) ? lose_last_write(fd, last) : 0;
    return real_close(fd) ? -1 : result;
}

WRAP(fallocate, int, int fd, int mode, off_t at, off_t length) {
    if (!fault_limits_room()) return STRIKES(WRITING, fd, ENOSPC) ? -1 : real_fallocate(fd, mode, at, length);
    errno = EOPNOTSUPP;
    return -1;
}
WRAP(ftruncate, int, int fd, off_t length) { return STRIKES(WRITING, fd, EIO) ? -1 : real_ftruncate(fd, length); }
WRAP(mkdir, int, const char *path, mode_t mode) { return STRIKES(WRITING, -1, ENOSPC) ? -1 : real_mkdir(path, mode); }
WRAP(rename, int, const char *from, const char *to) { return STRIKES(WRITING, -1, EIO) ? -1 : real_rename(from, to); }
WRAP(renameat2, int, int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    return STRIKES(WRITING, -1, EIO) ? -1 : real_renameat2(from_folder, from, to_folder, to, flags);
}
WRAP(unlink, int, const char *path) { return STRIKES(WRITING, -1, EIO) ? -1 : real_unlink(path); }
WRAP(remove, int, const char *path) { return STRIKES(WRITING, -1, EIO) ? -1 : real_remove(path); }

WRAP(pthread_create, int, pthread_t *thread, const pthread_attr_t *traits, void *(*run)(void *), void *argument) {
    return STRIKES(ALLOCATING, -1, EAGAIN) ? EAGAIN : real_pthread_create(thread, traits, run, argument);
}
