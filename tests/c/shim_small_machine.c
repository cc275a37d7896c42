/* For LD_PRELOAD. The file MEMINFO stands for /proc/meminfo, and every disk has FREE_DISK bytes free. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
FILE *fopen(const char *path, const char *mode) {
    __typeof__(fopen) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "fopen");
    const char *instead = getenv("MEMINFO");
    return real(instead && strstr(path, "/meminfo") ? instead : path, mode);
}

int statfs(const char *path, struct statfs *disk) {
    __typeof__(statfs) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "statfs");
    const char *bytes = getenv("FREE_DISK");
    int result = real(path, disk);
    if (!result && bytes) disk->f_bavail = strtoul(bytes, NULL, 10) / (unsigned long)disk->f_frsize;
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
