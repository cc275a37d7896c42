/* The quantization_config block of config.json, which tells loaders what the tensors mean. */
#ifndef QN_CHECKPOINT_QUANTIZATION_H
#define QN_CHECKPOINT_QUANTIZATION_H

#include "checkpoint/config.h"
#include "scheme/scheme.h"

#define QN_QUANTIZATION_KEY "quantization_config"

typedef struct {
    const char *name;
    const qn_scheme *scheme; /* NULL if it is left as it was */
} qn_linear_scheme;

/* Writes the source's config.json to `folder`, with a block that describes all of the model's Linears. */
qn_status qn_quantization_write(const char *folder, const qn_config *source, const qn_linear_scheme *linears,
                                size_t count, qn_error *err);

bool qn_config_is_quantized(const qn_config *config);
/* The schemes of a checkpoint, refusing one that does more than pack integer weights. The caller frees `*out`. */
qn_status qn_quantization_read(qn_scheme **out, size_t *count, const qn_config *config, qn_error *err);

#endif
