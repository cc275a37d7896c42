/* A model's tensors on disk, in one safetensors file or in shards. Opening reads and checks the headers only. */
#ifndef QN_CHECKPOINT_STORE_H
#define QN_CHECKPOINT_STORE_H

#include "checkpoint/files.h"
#include "checkpoint/safetensors.h"

typedef struct {
    char *folder;
    qn_file *files;
    size_t file_count;
    size_t bytes;       /* of all files */
    qn_tensors tensors; /* sorted by name */
} qn_store;

qn_status qn_store_open(qn_store **out, const char *folder, qn_error *err);
void qn_store_close(qn_store *store);
/* Fails if a shard was changed or replaced since it was opened, even after its last read. */
qn_status qn_store_check_unchanged(const qn_store *store, qn_error *err);

/* What is known of a shard that is not in the folder yet. */
typedef struct {
    bool absent;
    size_t size;
    qn_text start; /* its first bytes, with the whole header if it has a sound one */
} qn_shard_preview;
/* Leaves `out` as {0} for a shard that the folder holds. */
typedef qn_status qn_preview_fn(qn_shard_preview *out, void *context, const char *shard, qn_error *err);

/* Opens the shards of `index`. With `preview`, some may be absent: their tensors are listed, but cannot be read. */
qn_status qn_store_open_shards(qn_store **out, const char *folder, const qn_index *index, qn_preview_fn *preview,
                               void *context, qn_error *err);
/* The name within the folder of files[i] if it is absent, or else NULL. */
const char *qn_store_absent_shard(const qn_store *store, size_t i);
/* Checks that `real` holds what the preview of the store's `file` said. */
qn_status qn_store_check_header(const qn_store *store, const qn_file *file, const qn_file *real, qn_error *err);
/* Opens files[i], which was absent, and checks it so. */
qn_status qn_store_complete(qn_store *store, size_t i, qn_error *err);

/* The tensor "module.suffix", or NULL. */
const qn_tensor *qn_store_find(const qn_store *store, const char *module, const char *suffix);
/* The same, but it must exist and have this shape. */
qn_status qn_store_require(const qn_tensor **out, const qn_store *store, const char *module, const char *suffix,
                           qn_shape shape, qn_error *err);

qn_status qn_store_fail_missing(const qn_store *store, const char *name, qn_error *err);

/* Whether the names are those of a model that was saved with a PEFT adapter still on it. */
bool qn_store_has_adapter(const qn_store *store);
#define QN_MERGE_ADAPTER "the weights hold a PEFT adapter, so save the model again after merge_and_unload()"

/* The length of a name up to its first number, as of "model.layers.3."; zero if it has none. That tells the layers
 * apart in any architecture. */
size_t qn_layer_prefix(const char *name);

/* "module.suffix", or "module" if the suffix is empty. Module names come from quern's own descriptions, so they are
 * short. */
typedef struct {
    char text[256];
} qn_tensor_name;
qn_tensor_name qn_tensor_name_of(const char *module, const char *suffix);

#endif
