/* A model's modules, tallied by scheme. */
#ifndef QN_JOB_CONTENTS_H
#define QN_JOB_CONTENTS_H

#include "model/model.h"

/* `schemes` has one or NULL for each module, whose name, kind, rows, cols and dtype are read. The result owns all its
 * strings. `bytes` is the size of the files. */
qn_status qn_contents_make(quern_contents **out, const qn_model *model, const qn_scheme *const *schemes, size_t bytes,
                           qn_error *err);
void qn_contents_free(quern_contents *contents);

#endif
