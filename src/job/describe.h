/* Between each module's scheme and the targets of config.json, in both directions. */
#ifndef QN_JOB_DESCRIBE_H
#define QN_JOB_DESCRIBE_H

#include "checkpoint/quantization.h"
#include "job/plan.h"

/* What a checkpoint's config.json says of a model's modules. Start from {0}. */
typedef struct {
    qn_quantization quantization;
    qn_recipe *recipe;         /* the same groups in the same order, ready for matching */
    const qn_scheme **schemes; /* for each module; NULL where it is not quantized */
    /* Of a bundle that was read: each module's entry in the manifest or NULL, and the entries of no module. */
    const qn_manifest_entry **entries;
    qn_strings idle;
} qn_description;

/* Names the plan's modules so that transformers and vLLM both find the same ones, and proves it by reading the names
 * back. Free `out` even after a failure. */
qn_status qn_description_of_plan(qn_description *out, const qn_plan *plan, qn_error *err);
/* Matches targets as transformers does. Free `out` even after a failure. */
qn_status qn_description_read(qn_description *out, const qn_model *model, qn_error *err);
void qn_description_free(qn_description *description);

#endif
