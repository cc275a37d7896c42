#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

qn_status qn_path_format(qn_path *out, qn_error *err, const char *format, ...) {
    qn_path path;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= sizeof path.text)
        return qn_fail(err, QUERN_EINPUT, "%.200s...: the path is too long; choose a shorter one", path.text);
    memcpy(out->text, path.text, (size_t)length + 1);
    return QUERN_OK;
}

bool qn_path_stays_inside(const char *name) {
    for (;;) {
        size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length) return false;
        if (!name[length]) return true;
        name += length + 1;
    }
}

qn_status qn_find(bool *found, struct stat *info, const char *path, qn_error *err) {
    *found = !stat(path, info);
    if (*found || errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == ENAMETOOLONG) return QUERN_OK;
    return qn_fail_errno(err, path, "examine it");
}

static qn_status find(bool *found, const char *path, mode_t type, qn_error *err) {
    struct stat info;
    qn_status rc = qn_find(found, &info, path, err);
    *found = *found && (info.st_mode & S_IFMT) == type;
    return rc;
}

qn_status qn_find_file(bool *found, const char *path, qn_error *err) { return find(found, path, S_IFREG, err); }
qn_status qn_find_folder(bool *found, const char *path, qn_error *err) { return find(found, path, S_IFDIR, err); }

bool qn_is_file(const char *path) {
    struct stat info;
    return !stat(path, &info) && S_ISREG(info.st_mode);
}

bool qn_is_folder(const char *path) {
    struct stat info;
    return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool qn_same_file_system(const char *path, const char *other) {
    struct stat a, b;
    return !stat(path, &a) && !stat(other, &b) && a.st_dev == b.st_dev;
}

qn_status qn_path_exists(bool *exists, const char *path, qn_error *err) {
    struct stat info;
    *exists = !lstat(path, &info);
    return *exists || errno == ENOENT ? QUERN_OK : qn_fail_errno(err, path, "examine it");
}

size_t qn_bytes_on_disk(const char *path) {
    struct stat info;
    return lstat(path, &info) ? 0 : (size_t)info.st_blocks * S_BLKSIZE;
}

qn_status qn_folder_make(const char *path, qn_error *err) {
    qn_path part;
    qn_status rc = qn_path_format(&part, err, "%s/", path);
    if (rc) return rc;
    for (char *slash = part.text; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(part.text, 0777)) {
            int cause = errno;
            bool exists;
            if ((rc = qn_find_folder(&exists, part.text, err))) return rc;
            errno = cause == EEXIST ? ENOTDIR : cause;
            if (!exists) return qn_fail_errno(err, part.text, "make this folder");
        }
        *slash = '/';
    }
    return QUERN_OK;
}

qn_status qn_folder_list(qn_strings *names, const char *path, qn_error *err) {
    DIR *folder = opendir(path);
    if (!folder) return qn_fail_errno(err, path, "list it");
    qn_status rc = QUERN_OK;
    while (!rc) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            if (errno) rc = qn_fail_errno(err, path, "list it");
            break;
        }
        if (qn_path_stays_inside(entry->d_name) && !qn_strings_add(names, entry->d_name)) rc = qn_fail_memory(err);
    }
    closedir(folder);
    qn_strings_sort(names);
    return rc;
}

qn_status qn_folder_add_up(size_t *bytes, const char *folder, qn_entry_adder *add, qn_error *err) {
    qn_strings names = {0};
    qn_path path;
    qn_status rc = qn_folder_list(&names, folder, err);
    for (size_t i = 0; !rc && i < names.count; i++)
        if (!(rc = qn_path_format(&path, err, "%s/%s", folder, names.items[i]))) rc = add(bytes, path.text, err);
    qn_strings_free(&names);
    return rc;
}

qn_status qn_folder_sync(const char *path, qn_error *err) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return qn_fail_errno(err, path, "open it");
    /* Some network file systems cannot sync a folder. */
    qn_status rc = fsync(fd) && errno != EINVAL && errno != ENOTSUP ? qn_fail_errno(err, path, "write it") : QUERN_OK;
    close(fd);
    return rc;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

qn_status qn_folder_remove(const char *path, qn_error *err) {
    enum { OPEN_FOLDERS = 16 };
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT)
               ? qn_fail_errno(err, path, "remove it")
               : QUERN_OK;
}

qn_status qn_write_text_in(const char *folder, const char *name, const qn_text *text, qn_error *err) {
    qn_path path;
    qn_status rc = text->failed ? qn_fail_memory(err) : qn_path_format(&path, err, "%s/%s", folder, name);
    return rc ? rc : qn_write_whole(path.text, text->data, text->length, err);
}
