/* quant_manifest.json: the list of a bundle's Linears, which also serves as a recipe for another. */
#ifndef QN_RECIPE_MANIFEST_H
#define QN_RECIPE_MANIFEST_H

#include "base/monitor.h"

#define QN_MANIFEST_METHOD "static_w8a8_smoothquant_style"
#define QN_MANIFEST_CLASS "W8A8SmoothLinear"
#define QN_MANIFEST_ALPHA 0.5

enum { QN_MANIFEST_VERSION = 2, QN_MANIFEST_MAX_BYTES = 64 << 20 };

typedef struct {
    char *name;
    double alpha;
    /* What the manifest's own run found; zero where it does not say. */
    size_t rows, cols;
    double act_scale;
} qn_manifest_entry;

/* Start from {0}. That of a preset has no entries, and takes every Linear. */
typedef struct {
    double alpha;
    qn_manifest_entry *entries;
    size_t count;
    size_t converted; /* as it states */
} qn_manifest;

/* Makes `bytes` UTF-8 in `text` if they look like a manifest, sound or not. Otherwise `text` stays empty. */
qn_status qn_manifest_recognize(qn_text *text, qn_span bytes, qn_error *err);
qn_status qn_manifest_parse(qn_manifest *out, qn_span text, const char *path, qn_monitor *monitor, qn_error *err);
void qn_manifest_free(qn_manifest *manifest);

#endif
