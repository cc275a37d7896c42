/* Which files make up the splits of a data set, by the rules of the `datasets` library. */
#ifndef QN_CHECKPOINT_HUB_SPLITS_H
#define QN_CHECKPOINT_HUB_SPLITS_H

#include "base/monitor.h"
#include "checkpoint/hub/repo.h"

enum { QN_MAX_SPLITS = 10000, QN_MAX_SPLIT_PATTERNS = 10000, QN_MAX_MATCH_TRIES = 20000000 };

/* Start from {0}, and free it after a failure too. */
typedef struct {
    char *folder;         /* patterns start there; NULL for the top of the repository */
    qn_strings names;     /* of the splits */
    qn_strings *patterns; /* for each name */
    size_t capacity;
} qn_splits;

/* Files of a repository, borrowed from it. Start from {0}, and free `items`. */
typedef struct {
    const qn_repo_file **items;
    size_t count, capacity;
} qn_split_files;

/* Adds a pattern to the split of that name, which may be new. */
qn_status qn_splits_add(qn_splits *splits, const char *name, const char *pattern, const char *place, qn_error *err);
/* Finds the splits from the names of the files. There are none if the folder has no file. */
qn_status qn_splits_infer(qn_splits *splits, const qn_repo *repo, const char *place, qn_error *err);
/* Lists a split's data files, at least one. The files of `repo` must be sorted by path. */
qn_status qn_splits_list(qn_split_files *out, const qn_splits *splits, size_t index, const qn_repo *repo,
                         const char *place, qn_monitor *monitor, qn_error *err);
void qn_splits_free(qn_splits *splits);

#endif
