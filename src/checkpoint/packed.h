/* The tensors that stand for one module's weight in the pack-quantized format of compressed-tensors. */
#ifndef QN_CHECKPOINT_PACKED_H
#define QN_CHECKPOINT_PACKED_H

#include "checkpoint/store.h"
#include "checkpoint/writer.h"
#include "scheme/integer.h"

qn_status qn_packed_declare(qn_writer *writer, const char *module, const qn_int_format *format, size_t rows,
                            size_t cols, qn_error *err);
/* Appends the rows from `first_row`. The last of the module's `total_rows` complete its tensors. */
qn_status qn_packed_append(qn_writer *writer, const char *module, const qn_packed *part, size_t first_row,
                           size_t total_rows, qn_error *err);

typedef struct {
    qn_int_format format;
    const qn_tensor *codes, *scales, *zeros, *shape;
} qn_packed_tensors;

bool qn_packed_exists(const qn_store *store, const char *module);
/* Finds the module's tensors, which must be those of one of the schemes. */
qn_status qn_packed_find(qn_packed_tensors *out, const qn_store *store, const char *module, size_t rows, size_t cols,
                         const qn_scheme *schemes, size_t scheme_count, qn_error *err);
/* Fills `part` with the rows from `first_row`, a multiple of QN_PACKED_ROW_STEP. */
qn_status qn_packed_read(const qn_packed *part, const qn_packed_tensors *tensors, size_t first_row, qn_error *err);

#endif
