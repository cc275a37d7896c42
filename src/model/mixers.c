/* The blocks that mix tokens. */
#include <math.h>

#include "model/blocks.h"

/* Takes `width` floats for each token off the front of the work. */
static float *take(const qn_pass *pass, float **work, size_t width) {
    float *taken = *work;
    *work += pass->tokens * width;
    return taken;
}

/* Norms and turns each head. Without a norm, `from` must be `y`. */
static void place_heads(const qn_pass *pass, qn_slot_id norm, float *y, qn_view from, size_t heads) {
    qn_device *device = pass->device;
    size_t dim = pass->dims->head_dim;
    if (qn_pass_has(pass, norm))
        device->normalize(device, y, from, pass->tokens * heads, dim, qn_pass_norm(pass, norm));
    const qn_rope *rope = &pass->weights->layer->rope;
    if (!rope->pairs) return;
    bool per_token = pass->states->arrangement->positions;
    const float *angles = per_token ? qn_pass_read(pass, QN_STATE_ANGLES)
                                    : qn_table_read(pass->states->tables[QN_STATE_ANGLES], 0, pass->longest);
    qn_rotation rotation = {angles, rope->pairs / rope->parts, rope->parts, per_token};
    device->rope(device, y, pass->batch, heads, dim, rotation);
}

static void make_cache(const qn_pass *pass, float *k, float *v, const float *x) {
    qn_device *device = pass->device;
    const qn_dims *dims = pass->dims;
    size_t rows = pass->tokens * dims->kv_heads, dim = dims->head_dim;
    qn_block_linear(pass, QN_K, qn_into(k), x);
    if (qn_pass_has(pass, QN_V))
        qn_block_linear(pass, QN_V, qn_into(v), x);
    else
        device->copy(device, v, k, rows * dim);
    if (qn_dims_have(dims, QN_VALUE_NORM))
        device->normalize(device, v, qn_rows_of(v, dim), rows, dim, (qn_norm){.epsilon = dims->norm_epsilon});
    place_heads(pass, QN_K_NORM, k, qn_rows_of(k, dim), dims->kv_heads);
}

static void split_qkv(const qn_pass *pass, float *q, float *k, float *v, const float *qkv) {
    const qn_dims *dims = pass->dims;
    size_t queries = qn_dims_size(dims, QN_DIM_QUERIES), keys = qn_dims_size(dims, QN_DIM_KEYS);
    qn_block_copy(pass, q, qn_rows_of(qkv, queries + 2 * keys), queries);
    qn_block_copy(pass, k, qn_rows_of(qkv + queries, queries + 2 * keys), keys);
    qn_block_copy(pass, v, qn_rows_of(qkv + queries + keys, queries + 2 * keys), keys);
    place_heads(pass, QN_K_NORM, k, qn_rows_of(k, dims->head_dim), dims->kv_heads);
}

static void attend(const qn_pass *pass, float *mixed, const float *q, const float *k, const float *v) {
    const qn_dims *dims = pass->dims;
    const qn_arrangement *arrangement = pass->states->arrangement;
    qn_attention shape = {dims->heads,
                          dims->kv_heads,
                          dims->head_dim,
                          dims->window,
                          .scale = dims->score_scale > 0 ? dims->score_scale : 1 / sqrtf((float)dims->head_dim),
                          .bidirectional = qn_dims_have(dims, QN_BIDIRECTIONAL)};
    if (arrangement->ends && dims->window) shape.ends = arrangement->ends + pass->batch.starts[0];
    qn_batch batch = dims->patches.tile ? qn_batch_of_tiles(arrangement, pass->batch) : pass->batch;
    pass->device->attention(pass->device, mixed, q, k, v, batch, &shape);
}

size_t qn_block_attention_work(const qn_dims *dims) {
    size_t fused = qn_dims_have(dims, QN_FUSED_QKV) ? qn_dims_size(dims, QN_DIM_QKV) : 0;
    size_t gated = qn_dims_have(dims, QN_GATED_QUERIES) ? qn_dims_size(dims, QN_DIM_QUERIES) : 0;
    return 2 * (dims->heads + dims->kv_heads) * dims->head_dim + gated + fused;
}

void qn_block_attention(const qn_pass *pass, qn_sink out, const float *x, float *work) {
    qn_device *device = pass->device;
    const qn_dims *dims = pass->dims;
    size_t dim = dims->head_dim, cache_width = dims->kv_heads * dim;
    bool gated = qn_dims_have(dims, QN_GATED_QUERIES);
    float *q = take(pass, &work, dims->heads * dim), *mixed = take(pass, &work, dims->heads * dim);
    float *k = take(pass, &work, cache_width), *v = take(pass, &work, cache_width), *projected = gated ? work : q;
    if (dims->traits & (QN_LENDS_CACHE | QN_BORROWS_CACHE)) {
        k = qn_pass_edit(pass, qn_lent_keys(dims));
        v = qn_pass_edit(pass, qn_lent_values(dims));
    }
    if (qn_pass_has(pass, QN_QKV)) {
        qn_block_linear(pass, QN_QKV, qn_into(work), x);
        split_qkv(pass, q, k, v, work);
    } else {
        qn_block_linear(pass, QN_Q, qn_into(projected), x);
    }
    if (qn_pass_stopped(pass)) return;
    place_heads(pass, QN_Q_NORM, q, qn_rows_of(projected, gated ? 2 * dim : dim), dims->heads);
    if (qn_pass_has(pass, QN_K)) make_cache(pass, k, v, x);
    if (qn_pass_has(pass, QN_KEYS)) {
        qn_block_input(pass, QN_KEYS, k, k);
        qn_block_input(pass, QN_VALUES, v, v);
    }
    attend(pass, mixed, q, k, v);
    if (gated)
        device->gate(device, mixed, QN_SIGMOID, qn_rows_of(projected + dim, 2 * dim), qn_rows_of(mixed, dim),
                     pass->tokens * dims->heads, dim);
    qn_block_linear(pass, QN_O, out, mixed);
}

static void convolve(const qn_pass *pass, qn_slot_id slot, qn_activation activation, float *y, const float *x) {
    const qn_weights *w = &pass->weights->slots[slot];
    qn_convolution convolution = {w->weight, w->bias, w->module->rows, w->module->cols, activation};
    pass->device->convolve(pass->device, y, x, pass->batch, &convolution);
}

size_t qn_block_delta_rule_work(const qn_dims *dims) {
    return 2 * (qn_dims_size(dims, QN_DIM_DELTA_QKV) + dims->delta.value_heads);
}

void qn_block_delta_rule(const qn_pass *pass, qn_sink out, const float *x, float *work) {
    qn_device *device = pass->device;
    qn_delta_rule rule = pass->dims->delta;
    size_t width = qn_dims_size(pass->dims, QN_DIM_DELTA_QKV), rows = pass->tokens * rule.value_heads;
    float *first = take(pass, &work, width), *second = take(pass, &work, width);
    float *a = take(pass, &work, rule.value_heads), *b = work;
    qn_block_linear(pass, QN_DELTA_QKV, qn_into(first), x);
    qn_block_linear(pass, QN_DELTA_B, qn_into(b), x);
    qn_block_linear(pass, QN_DELTA_A, qn_into(a), x);
    if (qn_pass_stopped(pass)) return;
    convolve(pass, QN_DELTA_TAPS, pass->dims->activation, second, first);
    rule.qkv = second;
    rule.a = a;
    rule.b = b;
    rule.log_rate = qn_pass_weight(pass, QN_DELTA_RATE);
    rule.bias = qn_pass_weight(pass, QN_DELTA_BIAS);
    device->delta_rule(device, first, pass->batch, &rule);

    qn_view read = qn_rows_of(first, rule.value_dim), z = qn_rows_of(second, rule.value_dim);
    qn_block_linear(pass, QN_DELTA_Z, qn_into(second), x);
    device->normalize(device, first, read, rows, rule.value_dim, qn_pass_norm(pass, QN_DELTA_NORM));
    device->gate(device, first, QN_SILU, z, read, rows, rule.value_dim);
    qn_block_linear(pass, QN_DELTA_OUT, out, first);
}

size_t qn_block_short_conv_work(const qn_dims *dims) { return 5 * dims->hidden; }

/* Of three parts, the first times the third is convolved, and the second multiplies the result. */
void qn_block_short_conv(const qn_pass *pass, qn_sink out, const float *x, float *work) {
    qn_device *device = pass->device;
    size_t width = pass->dims->hidden;
    float *parts = take(pass, &work, 3 * width), *product = take(pass, &work, width), *mixed = work;
    qn_block_linear(pass, QN_CONV_IN, qn_into(parts), x);
    device->gate(device, product, QN_IDENTITY, qn_rows_of(parts, 3 * width), qn_rows_of(parts + 2 * width, 3 * width),
                 pass->tokens, width);
    convolve(pass, QN_CONV_TAPS, QN_IDENTITY, mixed, product);
    device->gate(device, mixed, QN_IDENTITY, qn_rows_of(parts + width, 3 * width), qn_rows_of(mixed, width),
                 pass->tokens, width);
    qn_block_linear(pass, QN_CONV_OUT, out, mixed);
}
