/* Attention as two batches of products around a softmax. A sample's queries come in blocks whose scores fit the
 * scratch, and a block meets only the keys that it can see. */
#include "compute/cuda/backend.h"

enum { MOST_QUERIES = 512, ROW_STEP = 8, PER_THREAD = 16 };

/* Some queries of one sample. The pointers are at the first query and at the first of `keys`. */
typedef struct {
    QN_DEV float *out, *scores;
    const QN_DEV float *q, *k, *v;
    const QN_DEV qn_key_span *seen;
    size_t queries;
    qn_key_span keys;
} block;

/* Tensor cores need aligned rows. */
static size_t padded(size_t keys) { return qn_ceil_div(keys, ROW_STEP) * ROW_STEP; }

/* A batch has one step for each operand, so it is either one head of each group or all heads of one. */
static void multiply_heads(qn_cuda *cuda, const qn_attention *shape, const block *b, bool mixes_values) {
    size_t dim = shape->head_dim, group = shape->heads / shape->kv_heads, keys = b->keys.end - b->keys.first;
    size_t stride = padded(keys), square = b->queries * stride, q_stride = shape->heads * dim;
    bool by_group = group > shape->kv_heads;
    size_t batch = by_group ? group : shape->kv_heads, head_step = by_group ? 1 : group;
    for (size_t i = 0; i < shape->heads / batch; i++) {
        size_t head = by_group ? i * group : i;
        qn_operand kv = {(mixes_values ? b->v : b->k) + head / group * dim, shape->kv_heads * dim, !mixes_values,
                         by_group ? 0 : dim};
        qn_gemm p = {.b = kv, .m = b->queries, .precision = cuda->precision, .batch = batch};
        if (mixes_values) {
            p.a = (qn_operand){b->scores + head * square, stride, false, head_step * square};
            p.c = b->out + head * dim, p.c_stride = q_stride, p.c_step = head_step * dim;
            p.n = dim, p.k = keys, p.gain = 1;
        } else {
            p.a = (qn_operand){b->q + head * dim, q_stride, false, head_step * dim};
            p.c = b->scores + head * square, p.c_stride = stride, p.c_step = head_step * square;
            p.n = keys, p.k = dim, p.gain = shape->scale;
        }
        qn_cuda_multiply(cuda, &p);
    }
}

static void attend(qn_cuda *cuda, const qn_attention *shape, const block *b) {
    size_t keys = b->keys.end - b->keys.first, team = qn_team_for(keys, PER_THREAD);
    multiply_heads(cuda, shape, b, false);
    QN_LAUNCH(cuda, softmax, shape->heads * b->queries * team, b->scores, b->seen, b->keys, shape->heads, b->queries,
              padded(keys), team);
    multiply_heads(cuda, shape, b, true);
}

/* As rows of the batch. Returns the length of the longest sample. */
static size_t find_seen(qn_key_span *seen, qn_batch batch, const qn_attention *shape) {
    size_t longest = 0;
    for (size_t s = 0; s < batch.count; s++) {
        size_t start = batch.starts[s] - batch.starts[0], length = batch.starts[s + 1] - batch.starts[s];
        for (size_t at = 0; at < length; at++) {
            qn_key_span own = qn_keys_seen(shape, shape->ends ? shape->ends + start : NULL, length, at);
            seen[start + at] = (qn_key_span){start + own.first, start + own.end};
        }
        longest = qn_max(longest, length);
    }
    return longest;
}

static qn_key_span seen_by_any(const qn_key_span *seen, size_t queries) {
    qn_key_span keys = seen[0];
    for (size_t i = 1; i < queries; i++) keys = qn_keys_of_either(keys, seen[i]);
    return keys;
}

static void attention(qn_device *device, float *out, const float *q, const float *k, const float *v, qn_batch batch,
                      const qn_attention *shape) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t tokens = qn_batch_tokens(batch), q_width = shape->heads * shape->head_dim;
    size_t kv_width = shape->kv_heads * shape->head_dim;
    qn_key_span *seen = qn_calloc(tokens, sizeof *seen);
    if (!seen) {
        qn_cuda_fail_host_memory(cuda);
        return;
    }
    size_t per_query = qn_mul(shape->heads, padded(qn_max(1, find_seen(seen, batch, shape))) * sizeof(float));
    size_t step = qn_max(1, qn_min(MOST_QUERIES, cuda->scratch_bytes / 2 / per_query));
    const qn_key_span *sent = qn_cuda_sent(cuda, seen, tokens, sizeof *seen);
    float *scores = qn_cuda_scratch(cuda, step, per_query);
    for (size_t s = 0; s < batch.count && !qn_cuda_failed(cuda); s++) {
        for (size_t t = batch.starts[s] - batch.starts[0], end = batch.starts[s + 1] - batch.starts[0]; t < end;
             t += step) {
            size_t queries = qn_min(step, end - t);
            qn_key_span keys = seen_by_any(seen + t, queries);
            attend(cuda, shape,
                   &(block){out + t * q_width, scores, q + t * q_width, k + keys.first * kv_width,
                            v + keys.first * kv_width, sent + t, queries, keys});
        }
    }
    free(seen);
}

void qn_cuda_fill_attention(qn_device *device) { device->attention = attention; }
