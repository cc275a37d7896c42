/* A model's modules on their way into the output's tensors. */
#ifndef QN_JOB_EXPORT_H
#define QN_JOB_EXPORT_H

#include "method/scales.h"

/* Start from {0}. */
typedef struct {
    qn_device *device;
    const qn_model *model;
    const qn_scheme *const *schemes; /* for each module; NULL where it keeps its dtype */
    qn_writer writer;
} qn_export;

/* Lays out every tensor of the checkpoint in `folder`. */
qn_status qn_export_begin(qn_export *out, qn_device *device, const qn_model *model, const qn_scheme *const *schemes,
                          const char *folder, qn_error *err);
/* Writes what belongs to no layer. */
qn_status qn_export_outer(qn_export *out, qn_error *err);
/* Writes a module straight from the source, with min-max scales if it has a scheme. */
qn_status qn_export_stored(qn_export *out, const qn_module *module, qn_error *err);
/* Writes a module as it now is on the device. */
qn_status qn_export_loaded(qn_export *out, const qn_weights *weights, const qn_scale_search *search, qn_error *err);
void qn_export_close(qn_export *out);

#endif
