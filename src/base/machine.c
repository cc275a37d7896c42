#include "base/machine.h"

#include <ctype.h>
#include <errno.h>
#include <linux/magic.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cgroup.h"
#include "base/folder.h"

enum { KIB = 1024, LONGEST_LINE = 256 };

static const size_t UNKNOWN = SIZE_MAX;
static const size_t NO_LIMIT = (size_t)1 << 62; /* version 1 has no word for it, only a number above this */

/* The nth number, from zero, after `key` on the first line that starts with it. Words such as "max" are UNKNOWN. */
static size_t nth_number(const char *folder, const char *name, const char *key, int n) {
    qn_path path;
    qn_error ignored;
    FILE *file = qn_path_format(&path, &ignored, "%s/%s", folder, name) ? NULL : fopen(path.text, "re");
    if (!file) return UNKNOWN;
    char line[LONGEST_LINE];
    bool found = false;
    while (!found && fgets(line, sizeof line, file)) found = qn_starts_with(line, key);
    fclose(file);
    if (!found) return UNKNOWN;
    size_t value = UNKNOWN;
    for (char *at = line + strlen(key); n >= 0; n--) {
        at += strspn(at, " \t");
        if (!isdigit((unsigned char)*at)) return UNKNOWN;
        value = strtoull(at, &at, 10);
    }
    return value;
}

static size_t number(const char *folder, const char *name, const char *key) { return nth_number(folder, name, key, 0); }
static size_t or_else(size_t value, size_t fallback) { return value == UNKNOWN ? fallback : value; }
static size_t less(size_t a, size_t b) { return a - qn_min(a, b); }
static size_t own_bytes(const char *root, const char *key) {
    return qn_mul(number(root, "proc/self/status", key), KIB);
}

typedef struct {
    size_t own, allowed;
} memory_bound;

static size_t file_cache(const char *group, const char *active, const char *inactive) {
    return qn_add(number(group, "memory.stat", active), number(group, "memory.stat", inactive));
}

/* A group has the files of one version only. */
static void bound_memory(void *context, const char *group) {
    memory_bound *bound = context;
    size_t limit = qn_min(number(group, "memory.max", ""), number(group, "memory.high", ""));
    limit = qn_min(limit, number(group, "memory.limit_in_bytes", ""));
    limit = qn_min(limit, number(group, "memory.stat", "hierarchical_memory_limit ")); /* of groups out of sight too */
    if (limit >= NO_LIMIT) return;
    size_t used = or_else(number(group, "memory.current", ""), number(group, "memory.usage_in_bytes", ""));
    size_t cache = or_else(file_cache(group, "total_active_file ", "total_inactive_file "),
                           file_cache(group, "active_file ", "inactive_file "));
    size_t others = less(less(or_else(used, 0), or_else(cache, 0)), bound->own);
    bound->allowed = qn_min(bound->allowed, less(limit, others));
}

size_t qn_machine_free_memory_under(const char *root) {
    size_t resident = or_else(own_bytes(root, "VmRSS:"), 0);
    /* A group counts the process's mapped files as cache, so they must not be taken off twice. */
    memory_bound bound = {.own = or_else(own_bytes(root, "RssAnon:"), resident),
                          .allowed = qn_add(qn_mul(number(root, "proc/meminfo", "MemAvailable:"), KIB), resident)};
    qn_cgroups_visit(root, "memory", bound_memory, &bound);
    return bound.allowed;
}

size_t qn_machine_free_memory(void) { return qn_machine_free_memory_under(""); }

size_t qn_machine_resident(void) { return or_else(own_bytes("", "VmRSS:"), 0); }

size_t qn_machine_peak_resident(void) {
    size_t peak = own_bytes("", "VmHWM:");
    if (peak != UNKNOWN) return peak;
    struct rusage usage; /* second best: it may be the peak of the program that started this one */
    return getrusage(RUSAGE_SELF, &usage) ? 0 : qn_mul((size_t)usage.ru_maxrss, KIB);
}

static void bound_processors(void *context, const char *group) {
    size_t *processors = context;
    size_t quota = or_else(number(group, "cpu.max", ""), number(group, "cpu.cfs_quota_us", ""));
    size_t period = or_else(nth_number(group, "cpu.max", "", 1), number(group, "cpu.cfs_period_us", ""));
    if (quota != UNKNOWN && period != UNKNOWN && period) *processors = qn_min(*processors, qn_ceil_div(quota, period));
}

size_t qn_machine_processors_under(const char *root, size_t allowed) {
    qn_cgroups_visit(root, "cpu", bound_processors, &allowed);
    return qn_max(allowed, 1);
}

/* OpenMP knows the affinity mask from before OMP_PROC_BIND narrowed this thread's. */
static size_t count_processors(void) { return qn_machine_processors_under("", (size_t)omp_get_num_procs()); }

size_t qn_machine_default_threads(void) {
    const char *chosen = getenv("OMP_NUM_THREADS");
    size_t threads = (size_t)omp_get_max_threads();
    return chosen && *chosen ? threads : qn_min(threads, count_processors());
}

static bool examine_disk(struct statfs *disk, const char *path) {
    qn_path place;
    qn_error ignored;
    if (qn_path_format(&place, &ignored, "%s/%s", *path == '/' ? "/." : ".", path)) return false;
    while (statfs(place.text, disk)) {
        char *slash = strrchr(place.text, '/');
        if (!slash || (errno != ENOENT && errno != ENOTDIR)) return false;
        *slash = '\0';
    }
    return true;
}

size_t qn_machine_free_disk(const char *path) {
    struct statfs disk;
    if (!examine_disk(&disk, path) || !disk.f_blocks) return UNKNOWN; /* ramfs and many FUSE mounts give no size */
    return qn_mul(disk.f_bavail, (size_t)(disk.f_frsize ? disk.f_frsize : disk.f_bsize));
}

bool qn_machine_is_in_memory(const char *path) {
    struct statfs disk;
    return examine_disk(&disk, path) && (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC);
}
