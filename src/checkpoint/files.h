/* Which files of a model's folder are what. */
#ifndef QN_CHECKPOINT_FILES_H
#define QN_CHECKPOINT_FILES_H

#include "base/text.h"

#define QN_CONFIG_FILE "config.json"
#define QN_RECIPE_FILE "recipe.yaml"
#define QN_WEIGHTS_FILE "model.safetensors" /* wins over an index, as in transformers */
#define QN_INDEX_FILE "model.safetensors.index.json"
#define QN_MANIFEST_FILE "quant_manifest.json"
#define QN_CARD_FILE "README.md"
#define QN_REPORT_FILE "quern_report.json"
#define QN_REPORT_PAGE "quern_report.html"
#define QN_TEMPLATES_FOLDER "additional_chat_templates"

enum { QN_MAX_SIDE_FILE_BYTES = 128 << 20 };

/* What the files of the weights are called, in the order in which they are looked for. A bundle has names of its own,
 * so that no loader takes its codes for weights. */
typedef enum { QN_USUAL_NAMES, QN_BUNDLE_NAMES, QN_NAMINGS } qn_naming;
typedef struct {
    const char *stem, *file, *index;
} qn_weight_names;
extern const qn_weight_names qn_namings[QN_NAMINGS];

bool qn_is_weight_file(const char *name); /* in any format, or an index of them */
/* Whether the file at this path within a model goes into a checkpoint unchanged: everything at the top level and in
 * QN_TEMPLATES_FOLDER, but for hidden files, weights in any format, and the files that quern writes itself. */
bool qn_is_side_file(const char *name);

/* What an index says: tensors.items[i] is in the file shard_of.items[i]. `shards` has each file once, sorted. */
typedef struct {
    qn_strings tensors, shard_of, shards;
} qn_index;

/* Refuses file names that lead outside the folder. Start from {0}, and free it even after a failure. */
qn_status qn_index_read(qn_index *index, const char *path, qn_error *err);
void qn_index_free(qn_index *index);

#endif
