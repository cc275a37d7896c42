/* A model's tensors on disk, in one safetensors file or in shards. Opening reads and checks the headers only. */
#ifndef QN_CHECKPOINT_STORE_H
#define QN_CHECKPOINT_STORE_H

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

/* The tensor "module.suffix", or NULL. */
const qn_tensor *qn_store_find(const qn_store *store, const char *module, const char *suffix);
/* The same, but it must exist and have this shape. */
qn_status qn_store_require(const qn_tensor **out, const qn_store *store, const char *module, const char *suffix,
                           qn_shape shape, qn_error *err);

/* "module.suffix". Module names come from quern's own descriptions, so they are short. */
typedef struct {
    char text[256];
} qn_tensor_name;
qn_tensor_name qn_tensor_name_of(const char *module, const char *suffix);

#endif
