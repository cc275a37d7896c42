/* For LD_PRELOAD. It watches the calls that change files. With CALL_LOG it appends "call path" to that file after each,
 * and with DIE_AFTER=n it sends the signal DIE_OF after the nth, counting only calls named DIE_AT if that is set. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static atomic_long calls;

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

static void note(const char *call, const char *path) {
    const char *log = getenv("CALL_LOG"), *counted = getenv("DIE_AT");
    int cause = errno, fd = log ? open(log, O_WRONLY | O_CREAT | O_APPEND, 0666) : -1;
    if (fd >= 0) {
        dprintf(fd, "%s %s\n", call, path);
        close(fd);
    }
    if ((!counted || !strcmp(counted, call)) && ++calls == number_in("DIE_AFTER"))
        kill(getpid(), (int)number_in("DIE_OF"));
    errno = cause;
}

static void note_descriptor(const char *call, int fd) {
    char link[32], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    note(call, readlink(link, path, sizeof path - 1) > 0 ? path : "?");
}

#define WATCH(type, name, parameters, arguments, noting, subject)                                                      \
    type name parameters {                                                                                             \
        __typeof__(name) *real;                                                                                        \
        *(void **)&real = dlsym(RTLD_NEXT, #name);                                                                     \
        type result = real arguments;                                                                                  \
        noting(#name, subject);                                                                                        \
        return result;                                                                                                 \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
WATCH(ssize_t, pwrite, (int fd, const void *bytes, size_t n, off_t at), (fd, bytes, n, at), note_descriptor, fd)
WATCH(int, fsync, (int fd), (fd), note_descriptor, fd)
WATCH(int, ftruncate, (int fd, off_t size), (fd, size), note_descriptor, fd)
WATCH(int, rename, (const char *from, const char *to), (from, to), note, to)
WATCH(int, mkdir, (const char *path, mode_t mode), (path, mode), note, path)
WATCH(int, rmdir, (const char *path), (path), note, path)
WATCH(int, unlink, (const char *path), (path), note, path)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
