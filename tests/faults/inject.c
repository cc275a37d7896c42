/* Tells call sites apart, and decides which calls fail. */
#include "inject.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

enum { MOST_MODULES = 256, DEEPEST = 96, MOST_SITES = 1 << 18, LEAKED_DESCRIPTOR = 98 };

typedef enum { LIST, ONCE, LASTING, PAUSE, CHOPPY, ROOM } action;
static const char *const ACTIONS[] = {"list", "once", "lasting", "pause", "choppy", "room"};

typedef struct {
    const char *name; /* empty for the program */
    uintptr_t start, end;
} module;

typedef struct {
    const module *modules[DEEPEST];
    uintptr_t offsets[DEEPEST];
    size_t depth;
    uint64_t site;
} stack;

static module modules[MOST_MODULES];
static size_t module_count;
static action chosen;
static uint64_t target; /* a site, or the bytes that the disk still takes */
static FILE *log_file;
static uint64_t seen[MOST_SITES];
static bool struck, exhausted[WRITING + 1];
static atomic_bool armed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool busy, interrupted;

static int note_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    module *m = &modules[module_count++];
    const char *slash = strrchr(info->dlpi_name, '/');
    *m = (module){slash ? slash + 1 : info->dlpi_name, info->dlpi_addr, 0};
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD) m->end = m->start + part->p_vaddr + part->p_memsz;
    return module_count == MOST_MODULES;
}

/* Addresses count from their module's start, which is elsewhere in every run. */
UNCHECKED static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *into) {
    stack *s = into;
    uintptr_t address = _Unwind_GetIP(context);
    for (const module *m = modules; m < modules + module_count; m++) {
        if (address < m->start || address >= m->end) continue;
        s->modules[s->depth] = m;
        s->offsets[s->depth++] = address - m->start;
        s->site = (s->site ^ (address - m->start)) * UINT64_C(0x9E3779B97F4A7C15) + 1;
        break;
    }
    return s->depth < DEEPEST ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* OpenMP's runtime, OpenBLAS and the dynamic loader end the process when their own allocations fail. So does
 * AddressSanitizer while it starts a thread, which is when no caller is the program's. */
static bool is_spared(const stack *s) {
    size_t at = 0;
    while (at < s->depth && !*s->modules[at]->name) at++;
    if (at > 2) return false;
    for (; at < s->depth && *s->modules[at]->name; at++) {
        const char *name = s->modules[at]->name;
        if (strstr(name, "omp.") || strstr(name, "blas") || !strncmp(name, "ld-", 3)) return true;
    }
    return at == s->depth;
}

static bool is_new(uint64_t site) {
    size_t slot = (site >> 32) % MOST_SITES;
    while (seen[slot] && seen[slot] != site) slot = (slot + 1) % MOST_SITES;
    bool fresh = !seen[slot];
    seen[slot] = site;
    return fresh;
}

static void write_down(const stack *s, const char *function, int fd) {
    char link[32], path[4096] = "-";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!log_file || (fd >= 0 && readlink(link, path, sizeof path - 1) < 0)) return;
    fprintf(log_file, "%llu\t%s\t%s\t", (unsigned long long)s->site, function, path);
    for (size_t i = 2; i < s->depth; i++) fprintf(log_file, " %s+%#zx", s->modules[i]->name, (size_t)s->offsets[i]);
    fputc('\n', log_file);
    fflush(log_file);
}

static bool decide(fault_kind kind, const stack *s, const char *function, int fd) {
    if (is_spared(s)) return false;
    if (chosen == LIST && is_new(s->site)) write_down(s, function, fd);
    if (chosen == LIST || struck || s->site != target) return exhausted[kind];
    write_down(s, function, fd);
    struck = true;
    exhausted[kind] = chosen == LASTING;
    if (chosen == PAUSE) raise(SIGSTOP);
    return chosen != PAUSE;
}

/* The first two frames of a stack are this function and the stand-in that called it. */
UNCHECKED __attribute__((noinline)) bool fault_strikes(fault_kind kind, const char *function, int fd, int cause) {
    if (!armed || busy || chosen >= CHOPPY) return false;
    int before = errno;
    bool strikes = false;
    busy = true;
    pthread_mutex_lock(&lock);
    if (!struck || exhausted[kind]) {
        stack s = {.depth = 0};
        _Unwind_Backtrace(note_frame, &s);
        strikes = decide(kind, &s, function, fd);
    }
    pthread_mutex_unlock(&lock);
    busy = false;
    errno = strikes ? cause : before;
    return strikes;
}

bool fault_allows(fault_kind kind, size_t *length) {
    if (chosen == CHOPPY) {
        *length -= *length / 3;
        interrupted = !interrupted;
        if (interrupted) errno = EINTR;
        return !interrupted;
    }
    if (chosen != ROOM || kind != WRITING || !*length) return true;
    pthread_mutex_lock(&lock);
    if (*length > target) *length = target;
    target -= *length;
    pthread_mutex_unlock(&lock);
    if (!*length) errno = ENOSPC;
    return *length;
}

bool fault_limits_room(void) { return chosen == ROOM; }

void fault_log_status(int status) {
    busy = true;
    if (log_file) fprintf(log_file, "%d\n", status), fflush(log_file);
    busy = false;
}

static size_t count_descriptors(void) {
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder) abort();
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long fd = strtol(entry->d_name, NULL, 10);
        count += fd > STDERR_FILENO && fd != dirfd(folder);
    }
    closedir(folder);
    return count;
}

static void choose(const char *fault) {
    size_t length = strcspn(fault, " ");
    while (strncmp(fault, ACTIONS[chosen], length) != 0)
        if (chosen++ == ROOM) abort();
    target = strtoull(fault + length, NULL, 10);
}

/* It must not take the number of a standard stream that a test has closed. */
static void open_log(const char *path) {
    int first = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (!(log_file = fdopen(fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w"))) abort();
    close(first);
}

int real_main(int argc, char **argv) __asm__("__real_main");
int faulty_main(int argc, char **argv) __asm__("__wrap_main");

int faulty_main(int argc, char **argv) {
    const char *fault = getenv("FAULT"), *path = getenv("FAULT_LOG");
    if (fault) choose(fault);
    if (path) open_log(path);
    dl_iterate_phdr(note_module, NULL);
    size_t descriptors = count_descriptors();
    armed = true;
    int status = real_main(argc, argv);
    armed = false;
    return count_descriptors() == descriptors ? status : LEAKED_DESCRIPTOR;
}
