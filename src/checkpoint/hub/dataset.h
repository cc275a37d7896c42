/* One split of a data set on the hub: its files, as the `datasets` library would choose them, fetched one by one. */
#ifndef QN_CHECKPOINT_HUB_DATASET_H
#define QN_CHECKPOINT_HUB_DATASET_H

#include "base/folder.h"
#include "base/monitor.h"

#define QN_DATASET_PREFIX "hf:"

typedef struct qn_dataset qn_dataset;

typedef struct {
    const char *path;  /* in the repository */
    const char *label; /* for messages: hf:org/name/path */
    size_t size;
} qn_dataset_file;

/* `name` is hf:org/name[/subset][@revision][:split]. Fetches no data file. `monitor` must outlive the result. */
qn_status qn_dataset_open(qn_dataset **out, const char *name, qn_monitor *monitor, qn_error *err);
/* At least one, in the order in which `datasets` reads them. Borrowed until close. */
const qn_dataset_file *qn_dataset_files(const qn_dataset *dataset, size_t *count);
/* Brings one of them into the cache, unless it is there. `local` ends in the file's path, and so in its extension. */
qn_status qn_dataset_fetch(qn_dataset *dataset, size_t index, qn_path *local, qn_error *err);
void qn_dataset_close(qn_dataset *dataset);

#endif
