/* The control groups that enclose this process, of version 1 or 2. */
#ifndef QN_BASE_CGROUP_H
#define QN_BASE_CGROUP_H

/* `folder` holds a group's files. */
typedef void qn_cgroup_visitor(void *context, const char *folder);

/* Visits the process's group and each one above it that is mounted, in version 2's hierarchy and in version 1's for
 * `controller`. /proc and the mounts are sought under `root`, which is "" for the real ones. */
void qn_cgroups_visit(const char *root, const char *controller, qn_cgroup_visitor *visit, void *context);

#endif
