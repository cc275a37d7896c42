/* The quantization_config block of config.json, which tells loaders what the tensors mean. */
#ifndef QN_CHECKPOINT_QUANTIZATION_H
#define QN_CHECKPOINT_QUANTIZATION_H

#include "checkpoint/config.h"
#include "scheme/scheme.h"

#define QN_QUANTIZATION_KEY "quantization_config"
#define QN_QUANTIZATION_METHOD "compressed-tensors"
#define QN_BUNDLE_METHOD "quern_bundle"

enum { QN_BUNDLE_VERSION = 1 };

typedef struct {
    qn_strings targets;
    qn_scheme scheme;
    bool reordered;      /* as read: it has `actorder: group` */
    bool format_implied; /* as read: neither it nor the block names its format */
} qn_config_group;

/* Start from {0}, and free it even after a failure. */
typedef struct {
    qn_config_group *groups;
    size_t group_count, group_capacity;
    qn_strings ignore;
    bool uncompressed; /* as read: its quantization_status says that the weights are not stored in their format */
    qn_scheme cache;   /* its inputs have no bits if the KV cache is not quantized */
    bool bundle;       /* then the block is only a marker, and the manifest tells the rest */
} qn_quantization;

/* Appends a group without targets; NULL if memory runs out. */
qn_config_group *qn_quantization_add_group(qn_quantization *quantization, const qn_scheme *scheme);
void qn_quantization_free(qn_quantization *quantization);

/* Writes the source's config.json to `folder`, with the block. `untie` also turns off tie_word_embeddings,
 * and `tie_key` if that is not NULL and the source has it. */
qn_status qn_quantization_write(const char *folder, const qn_config *source, const qn_quantization *quantization,
                                bool untie, const char *tie_key, qn_error *err);

bool qn_config_is_quantized(const qn_config *config);
/* Refuses by name what quern cannot read, such as another method, rotations or sparsity. */
qn_status qn_quantization_read(qn_quantization *out, const qn_config *config, qn_error *err);

#endif
