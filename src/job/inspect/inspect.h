/* What the steps of quern_inspect share. They go on past a fault, so as to find them all. */
#ifndef QN_JOB_INSPECT_H
#define QN_JOB_INSPECT_H

#include "job/describe.h"

typedef struct {
    qn_job job;
    qn_model *model; /* with its store, but not bound */
    qn_description description;
    qn_strings faults;
    size_t fault_count, warning_count; /* with those that are not listed */
    qn_status status;                  /* the first failure of the inspection itself, which ends it */
    qn_error *err;
} qn_inspection;

/* A fault in one engine is only a warning if the other is chosen. */
typedef enum { QN_FAULT, QN_FAULT_IN_VLLM, QN_FAULT_IN_TRANSFORMERS, QN_WARNING } qn_severity;

/* The message is "place: cause; consequence". */
void qn_inspect_report(qn_inspection *in, qn_severity severity, const char *format, ...) QN_PRINTF(3);

/* The steps, in order. The third sets each module's dtype and parts. */
void qn_inspect_config(qn_inspection *in);
void qn_inspect_matching(qn_inspection *in);
void qn_inspect_tensors(qn_inspection *in);
void qn_inspect_bundle(qn_inspection *in);

/* A scale of either sign decodes correctly, but some kernels assume a positive one. */
typedef enum { QN_ANY_FINITE, QN_NONZERO, QN_POSITIVE_IN_VLLM, QN_POSITIVE } qn_value_rule;

/* Streams a tensor of floats. One of integers is not read. */
void qn_inspect_values(qn_inspection *in, const qn_tensor *tensor, qn_value_rule rule);
void qn_inspect_bundled_codes(qn_inspection *in, const qn_tensor *codes);
/* For the exponents of an MX format. `codes` may be NULL. */
void qn_inspect_mx_scales(qn_inspection *in, const qn_tensor *scales, const qn_tensor *codes);

/* Whether it stands for its fused set, so that a fault of the set is reported once. True of an unfused module. */
static inline bool qn_module_first_fused(const qn_module *module) { return !module->fused_position; }

#endif
