/* What the machine has to spare for this process, a container's limits included. Each call looks again. */
#ifndef QN_BASE_MACHINE_H
#define QN_BASE_MACHINE_H

#include <stdbool.h>
#include <stddef.h>

/* The bytes that this process may have resident in all, with those that it has now. SIZE_MAX if unknown. */
size_t qn_machine_free_memory(void);
/* This process's resident bytes, now and at their most. Zero if unknown. */
size_t qn_machine_resident(void);
size_t qn_machine_peak_resident(void);

/* The threads to use when the caller names no number, unless OMP_NUM_THREADS is set: one for each processor that it may
 * run on, or fewer where a CPU quota would keep fewer busy. */
size_t qn_machine_default_threads(void);

/* These look at the file system of `path`, or of its nearest parent that exists. */
size_t qn_machine_free_disk(const char *path);  /* bytes for an unprivileged user; SIZE_MAX if unknown */
bool qn_machine_is_in_memory(const char *path); /* tmpfs or ramfs, whose files take memory */

/* The same, from the /proc and /sys that lie under `root`. */
size_t qn_machine_free_memory_under(const char *root);
size_t qn_machine_processors_under(const char *root, size_t allowed);

#endif
