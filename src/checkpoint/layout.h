/* The tensors that stand for one quantized module in a compressed-tensors checkpoint or a bundle. */
#ifndef QN_CHECKPOINT_LAYOUT_H
#define QN_CHECKPOINT_LAYOUT_H

#include "checkpoint/store.h"
#include "checkpoint/writer.h"
#include "scheme/packed.h"

/* A module with a weight of [rows, cols]. If the scheme has no weights it is one side of a KV cache, with `rows`
 * heads and `cols` channels, and is named like "model.layers.0.self_attn.k". */
typedef struct {
    const char *name;
    const qn_scheme *scheme;
    size_t rows, cols;
    qn_dtype dtype; /* the model's */
} qn_layout;

typedef enum {
    QN_PART_CODES = QN_CODES,
    QN_PART_SCALES = QN_SCALES,
    QN_PART_ZEROS = QN_ZEROS,
    QN_PART_SHAPE,
    QN_PART_GLOBAL_SCALE,
    QN_PART_INPUT_SCALES,
    QN_PART_INPUT_ZEROS,
    QN_PART_INPUT_GLOBAL_SCALE,
    QN_PART_SMOOTHING,
    QN_PARTS
} qn_part;

typedef struct {
    qn_tensor_name name; /* set even if the scheme has no such part */
    bool present;
    qn_dtype dtype;
    qn_shape shape;
    size_t bytes;
    bool exact; /* no other dtype or rank will do */
} qn_part_layout;

qn_part_layout qn_layout_part(const qn_layout *layout, qn_part part);
/* Whether a loader reads the tensor as this part. Real scales may have any real dtype, and a lone number any rank. */
bool qn_layout_accepts(const qn_part_layout *part, const qn_tensor *tensor);

qn_status qn_layout_declare(qn_writer *writer, const qn_layout *layout, qn_error *err);
/* Appends a band of the weight that starts at `first_row`. The first band also writes what bands share. */
qn_status qn_layout_append_band(qn_writer *writer, const qn_layout *layout, const qn_packed *band, size_t first_row,
                                qn_error *err);
/* Writes what the scheme stores of its inputs. `grids` has one unit, or one for each KV head. */
qn_status qn_layout_append_inputs(qn_writer *writer, const qn_layout *layout, qn_grids grids, float global_scale,
                                  qn_error *err);
/* The same for a bundle, whose inputs are divided by factors[cols] and then by `scale`. */
qn_status qn_layout_append_smoothing(qn_writer *writer, const qn_layout *layout, const float *factors, float scale,
                                     qn_error *err);

/* Finds every part that the scheme has, and leaves NULL for the others. */
qn_status qn_layout_find(const qn_tensor *parts[QN_PARTS], const qn_store *store, const qn_layout *layout,
                         qn_error *err);
/* Fills a band that starts at `first_row`, a multiple of qn_packed_row_step. */
qn_status qn_layout_read_band(const qn_packed *band, const qn_tensor *const parts[QN_PARTS], size_t first_row,
                              qn_error *err);
/* Reads a tensor of real numbers or signed bytes as floats. */
qn_status qn_layout_read_floats(float *to, const qn_tensor *tensor, qn_error *err);

#endif
