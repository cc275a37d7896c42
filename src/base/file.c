#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

enum { CHUNK = 1 << 16 };

static const char LFS_MARK[] = "version https://git-lfs.github.com/spec/";

static const char *remedy_for(int cause) {
    switch (cause) {
    case ENOENT:
    case ENOTDIR: return "; check the path";
    case EISDIR: return "; name a file in it";
    case EACCES:
    case EROFS: return "; check its permissions, or choose another place";
    case ENOSPC:
    case EDQUOT: return "; free some space, or choose another disk";
    case EMFILE: return "; raise the limit with `ulimit -n`";
    default: return "";
    }
}

qn_status qn_fail_errno(qn_error *err, const char *path, const char *action) {
    int cause = errno;
    if (cause == ENOMEM) return qn_fail_memory(err);
    qn_status status = cause == ENOENT || cause == ENOTDIR || cause == EISDIR ? QUERN_EINPUT : QUERN_EIO;
    return qn_fail(err, status, "%s: cannot %s: %s%s", path, action, strerror(cause), remedy_for(cause));
}

static qn_status refuse_lfs_pointer(const char *path, const char *start, qn_error *err) {
    if (!qn_starts_with(start, LFS_MARK)) return QUERN_OK;
    return qn_fail(err, QUERN_EINPUT,
                   "%s: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository", path);
}

static qn_status open_with(qn_file *file, const char *path, int flags, qn_error *err) {
    int fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd < 0) return qn_fail_errno(err, path, flags & O_CREAT ? "create it" : "open it");
    *file = (qn_file){.path = qn_strdup(path), .fd = fd};
    if (file->path) return QUERN_OK;
    close(fd);
    return qn_fail_memory(err);
}

static qn_status examine(qn_file *file, qn_error *err) {
    struct stat info;
    if (fstat(file->fd, &info)) return qn_fail_errno(err, file->path, "examine it");
    if (!S_ISREG(info.st_mode)) return qn_fail(err, QUERN_EINPUT, "%s: not a regular file; check the path", file->path);
    file->size = (size_t)info.st_size;
    file->stamp = qn_stamp_of(&info);
    char start[sizeof LFS_MARK] = {0};
    qn_status rc = qn_file_read(file, 0, start, qn_min(file->size, sizeof start - 1), err);
    return rc ? rc : refuse_lfs_pointer(file->path, start, err);
}

qn_status qn_file_open(qn_file *file, const char *path, qn_error *err) {
    qn_status rc = open_with(file, path, O_RDONLY | O_NONBLOCK, err); /* or a named pipe would block for ever */
    if (!rc && (rc = examine(file, err))) qn_file_close(file);
    return rc;
}

qn_status qn_file_create(qn_file *file, const char *path, qn_error *err) {
    return open_with(file, path, O_WRONLY | O_CREAT | O_EXCL, err);
}

qn_status qn_file_reopen(qn_file *file, const char *path, qn_error *err) {
    qn_status rc = open_with(file, path, O_RDWR | O_CREAT | O_NOFOLLOW, err);
    off_t end = rc ? 0 : lseek(file->fd, 0, SEEK_END);
    if (end < 0) rc = qn_fail_errno(err, path, "examine it");
    if (rc) qn_file_close(file);
    file->size = rc ? 0 : (size_t)end;
    return rc;
}

qn_status qn_file_create_unnamed(qn_file *file, const char *folder, const char *role, qn_error *err) {
    char *path = qn_format("%s/%s-XXXXXX", folder, role);
    if (!path) return qn_fail_memory(err);
    int fd = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 && (fd = mkostemp(path, O_CLOEXEC)) >= 0) unlink(path); /* network file systems need a name at first */
    qn_status rc = fd < 0 ? qn_fail_errno(err, folder, "make a temporary file there") : QUERN_OK;
    *strrchr(path, '-') = '\0';
    if (rc)
        free(path);
    else
        *file = (qn_file){.path = path, .fd = fd};
    return rc;
}

qn_status qn_file_reserve(qn_file *file, size_t size, qn_error *err) {
    file->size = size;
    off_t length = (off_t)qn_min(size, INT64_MAX);
    /* A file system that cannot reserve space reports a full disk later, on a write. */
    bool full = length && fallocate(file->fd, 0, 0, length) && (errno == ENOSPC || errno == EDQUOT || errno == EFBIG);
    return full || ftruncate(file->fd, length) ? qn_fail_errno(err, file->path, "reserve its space") : QUERN_OK;
}

qn_status qn_file_read(const qn_file *file, size_t offset, void *bytes, size_t length, qn_error *err) {
    if (file->supply) return file->supply->read(file->supply, offset, bytes, length, err);
    if (file->fd < 0)
        return qn_fail(err, QUERN_EINTERNAL, "%s: read before it was downloaded; please report this", file->path);
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(file->fd, (char *)bytes + done, length - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return qn_fail_errno(err, file->path, "read it");
        if (!got) return qn_fail(err, QUERN_EIO, "%s: the file shrank while in use; run again", file->path);
        done += (size_t)got;
    }
    return qn_stamp_check(&file->stamp, file->fd, file->path, err);
}

qn_status qn_file_write(const qn_file *file, size_t offset, const void *bytes, size_t length, qn_error *err) {
    for (size_t done = 0; done < length;) {
        ssize_t put = pwrite(file->fd, (const char *)bytes + done, length - done, (off_t)(offset + done));
        if (put < 0 && errno == EINTR) continue;
        if (put <= 0) return qn_fail_errno(err, file->path, "write it");
        done += (size_t)put;
    }
    return QUERN_OK;
}

qn_status qn_file_sync(const qn_file *file, qn_error *err) {
    return fsync(file->fd) ? qn_fail_errno(err, file->path, "write it") : QUERN_OK;
}

qn_status qn_file_finish(qn_file *file, qn_error *err) {
    bool failed = close(file->fd) && errno != EINTR;
    file->fd = -1;
    return failed ? qn_fail_errno(err, file->path, "write it") : QUERN_OK;
}

void qn_file_close(qn_file *file) {
    if (file->path && file->fd >= 0) close(file->fd);
    free(file->path);
    *file = (qn_file){0};
}

static qn_status read_to_end(qn_text *out, const qn_file *file, size_t limit, qn_error *err) {
    struct stat info;
    if (fstat(file->fd, &info)) return qn_fail_errno(err, file->path, "examine it");
    qn_stamp stamp = qn_stamp_of(&info);
    bool too_large = (size_t)stamp.size > limit;
    while (!too_large) {
        char chunk[CHUNK];
        ssize_t got = read(file->fd, chunk, sizeof chunk);
        if (got < 0 && errno == EINTR && stamp.size) continue; /* but a signal ends the wait for a pipe */
        if (got < 0) return qn_fail_errno(err, file->path, "read it");
        qn_status rc = qn_stamp_check(&stamp, file->fd, file->path, err);
        if (rc) return rc;
        qn_text_append(out, chunk, (size_t)got);
        if (out->failed) return qn_fail_memory(err);
        if (!got) return refuse_lfs_pointer(file->path, out->data, err);
        too_large = out->length > limit;
    }
    return qn_fail(err, QUERN_EINPUT, "%s: larger than the limit of %zu bytes; check that it is the right file",
                   file->path, limit);
}

qn_status qn_read_whole(qn_text *out, const char *path, size_t limit, qn_error *err) {
    qn_file file = {0};
    qn_status rc = open_with(&file, path, O_RDONLY, err);
    if (!rc && (rc = read_to_end(out, &file, limit, err))) qn_text_free(out);
    qn_file_close(&file);
    return rc;
}

qn_status qn_write_whole(const char *path, const void *bytes, size_t length, qn_error *err) {
    qn_file file = {0};
    qn_status rc = qn_file_create(&file, path, err);
    if (!rc && !(rc = qn_file_write(&file, 0, bytes, length, err))) rc = qn_file_sync(&file, err);
    qn_file_close(&file);
    return rc;
}

qn_status qn_copy_file(const char *from, const char *to, qn_error *err) {
    qn_file source = {0}, copy = {0};
    qn_status rc = qn_file_open(&source, from, err);
    if (!rc) rc = qn_file_create(&copy, to, err);
    for (size_t at = 0; !rc && at < source.size; at += CHUNK) {
        char chunk[CHUNK];
        size_t length = qn_min(CHUNK, source.size - at);
        if (!(rc = qn_file_read(&source, at, chunk, length, err))) rc = qn_file_write(&copy, at, chunk, length, err);
    }
    if (!rc) rc = qn_file_sync(&copy, err);
    qn_file_close(&source);
    qn_file_close(&copy);
    return rc;
}

size_t qn_unpacked_limit(size_t stored_size) {
    return qn_add((size_t)QN_FREE_GIB << 30, qn_mul(stored_size, QN_LARGEST_RATIO));
}
