#include "model/embedding.h"

#include <math.h>

#include "model/matrix.h"

/* Some columns of a table, for each token. */
typedef struct {
    qn_device *device;
    const qn_dims *dims;
    const qn_module *table;
    size_t first_col, cols;
    qn_tokens tokens;
} lookup;

static size_t row_of(const lookup *l, size_t token) {
    size_t id = (size_t)l->tokens.ids[token];
    for (size_t i = 0; i < l->dims->placeholder_count; i++)
        if (id == l->dims->placeholders[i]) return l->dims->blank;
    return id;
}

static qn_status look_up_quantized(float *to, const lookup *l, qn_error *err) {
    const qn_module *table = l->table;
    qn_coding coding = qn_coding_of(&table->scheme->weights, table->cols, 0, table->dtype);
    qn_matrix matrix = qn_matrix_of_module(l->device, table, &coding);
    qn_status rc = QUERN_OK;
    for (size_t first = 0; !rc && first < table->rows; first += matrix.band) {
        const float *band = NULL;
        for (size_t t = 0; !rc && t < l->tokens.count; t++) {
            size_t row = row_of(l, t) - first;
            if (row >= matrix.band || (!band && (rc = qn_matrix_band(&band, &matrix, first, err)))) continue;
            l->device->copy(l->device, to + t * l->cols, band + row * table->cols + l->first_col, l->cols);
        }
    }
    qn_matrix_close(&matrix);
    return rc;
}

static qn_status read_rows(const void *context, void *to, size_t first, size_t count, qn_error *err) {
    const lookup *l = context;
    const qn_tensor *table = l->table->weight;
    qn_status rc = QUERN_OK;
    for (size_t at = first, length; !rc && at < first + count; at += length) {
        length = qn_min(l->cols - at % l->cols, first + count - at);
        rc = qn_tensor_read_finite((char *)to + (at - first) * qn_dtype_size(table->dtype), l->device, table,
                                   row_of(l, at / l->cols) * l->table->cols + l->first_col + at % l->cols, length, err);
    }
    return rc;
}

static qn_status look_up(float *to, const lookup *l, qn_error *err) {
    size_t count = l->tokens.count * l->cols;
    const qn_tensor *dense = l->table->weight;
    qn_status rc = dense ? qn_tensor_upload(to, l->device, dense, (qn_feed){read_rows, l, dense->dtype}, count, err)
                         : look_up_quantized(to, l, err);
    if (!rc && qn_dims_have(l->dims, QN_SCALED_TOKENS))
        l->device->blend(l->device, to, sqrtf((float)l->cols), NULL, 0, count);
    return rc;
}

qn_status qn_embed_tokens(float *to, const qn_layer_weights *ends, qn_tokens tokens, qn_error *err) {
    const qn_dims *dims = &ends->layer->dims;
    return look_up(to, &(lookup){ends->device, dims, ends->layer->places[QN_TOKENS], 0, dims->hidden, tokens}, err);
}

qn_status qn_embed_layer_input(float *to, qn_layer_weights *ends, size_t layer, qn_tokens tokens, const float *embedded,
                               qn_error *err) {
    qn_device *device = ends->device;
    const qn_dims *dims = &ends->layer->dims;
    const qn_module *const *modules = ends->layer->places;
    size_t width = dims->layer_input, count = tokens.count * width;
    float *projected = device->alloc(device, count, sizeof(float));
    qn_status rc = projected ? qn_layer_fetch(ends, modules[QN_INPUT_PROJECTION], err) : qn_fail_memory(err);
    if (!rc) rc = qn_layer_fetch(ends, modules[QN_INPUT_PROJECTION_NORM], err);
    if (!rc) rc = look_up(to, &(lookup){device, dims, modules[QN_INPUT_TABLE], layer * width, width, tokens}, err);
    if (!rc) {
        qn_norm norm = {ends->slots[QN_INPUT_PROJECTION_NORM].weight, dims->norm_offset, .epsilon = dims->norm_epsilon};
        device->linear(device, projected, embedded,
                       ends->slots[QN_INPUT_PROJECTION].weight + layer * width * dims->hidden, NULL, tokens.count,
                       width, dims->hidden, false);
        device->blend(device, projected, 1 / sqrtf((float)dims->hidden), NULL, 0, count);
        device->normalize(device, projected, qn_rows_of(projected, width), tokens.count, width, norm);
        device->blend(device, to, (float)M_SQRT1_2, projected, (float)M_SQRT1_2, count);
    }
    device->release(device, projected);
    return rc;
}
