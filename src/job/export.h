/* A model's modules on their way into the output's tensors. */
#ifndef QN_JOB_EXPORT_H
#define QN_JOB_EXPORT_H

#include "job/journal.h"
#include "model/layer.h"
#include "model/matrix.h"

enum { QN_COPY_BYTES = 1 << 20 }; /* of a tensor that is not quantized, at a time */

/* Start from {0}. */
typedef struct {
    qn_device *device;
    const qn_model *model;
    const qn_scheme *const *schemes; /* for each module; NULL where it keeps its dtype */
    qn_writer writer;
    /* Set these after declaring, to write */
    qn_journal *journal;
    qn_monitor *monitor;
} qn_export;

/* Whether a tied head must become a tensor of its own, because it or the embedding is quantized. */
bool qn_export_unties(const qn_model *model, const qn_scheme *const *schemes);

/* Declares every tensor of the checkpoint to the writer, from the model's headers alone. */
qn_status qn_export_declare(qn_export *out, qn_device *device, const qn_model *model, const qn_scheme *const *schemes,
                            qn_error *err);
qn_status qn_export_declare_again(qn_export *out, qn_error *err); /* having closed its files */
qn_status qn_export_measure(qn_export *out, qn_error *err);       /* sets writer.bytes, in place of writing */
qn_status qn_export_begin(qn_export *out, const char *folder, qn_error *err);
/* Copies the tensors that belong to no module. */
qn_status qn_export_extras(qn_export *out, qn_monitor *monitor, qn_error *err);
/* Writes a module's bias, and its weight if it has no scheme: from `loaded`, or from the source if that is NULL. */
qn_status qn_export_unquantized(qn_export *out, const qn_module *module, const qn_weights *loaded, qn_error *err);
/* Any ranges in `source` are those of the whole matrix. The error goes into the journal, weighed by the
 * `mean_square` of each column's input unless that is NULL. */
qn_status qn_export_quantized(qn_export *out, const qn_module *module, qn_matrix *matrix, float global_scale,
                              const qn_scale_source *source, const float *mean_square, qn_error *err);
/* `ranges` has one entry for each of the units. */
qn_status qn_export_inputs(qn_export *out, const qn_module *module, const qn_coding *coding, qn_ranges ranges,
                           qn_error *err);
/* A bundle's form of the same. */
qn_status qn_export_smoothing(qn_export *out, const qn_module *module, const float *factors, float scale,
                              qn_error *err);
qn_status qn_export_finish(qn_export *out, qn_error *err);
void qn_export_close(qn_export *out);

#endif
