/* Causal attention in blocks of queries. A block meets only the keys that it can see, and holds all heads that share
 * them, so that its two products are tall enough for BLAS though few tokens lie on the diagonal. */
#include <string.h>

#include "compute/cpu/blas.h"
#include "compute/cpu/cpu.h"

enum { BLOCK_ROWS = 128, FEWEST_TOKENS = 16 };

/* Tokens `first` to `end` of one sample, for one KV head. The pointers are at that head of the sample's token 0. */
typedef struct {
    float *out;
    const float *q, *k, *v;
    size_t first, end;
} block;

static size_t first_seen(size_t token, size_t window) { return window && token >= window ? token + 1 - window : 0; }

static void attend(const qn_kernels *kernels, const qn_attention *shape, const block *b, float *scratch) {
    size_t dim = shape->head_dim, group = shape->heads / shape->kv_heads, rows = (b->end - b->first) * group;
    size_t q_stride = shape->heads * dim, kv_stride = shape->kv_heads * dim;
    size_t first_key = first_seen(b->first, shape->window), keys = b->end - first_key;
    float *heads = scratch, *scores = heads + rows * dim, *sums = scores + rows * keys;

    for (size_t t = b->first; t < b->end; t++)
        kernels->scale(heads + (t - b->first) * group * dim, b->q + t * q_stride, shape->scale, group * dim);
    qn_blas_times_transposed(scores, keys, (qn_strided){heads, dim},
                             (qn_strided){b->k + first_key * kv_stride, kv_stride}, rows, keys, dim, false);
    for (size_t r = 0; r < rows; r++) {
        size_t token = b->first + r / group, from = first_seen(token, shape->window) - first_key;
        size_t to = token + 1 - first_key;
        float *row = scores + r * keys;
        sums[r] = kernels->exp_sum(row + from, row + from, kernels->largest(row + from, to - from), to - from);
        memset(row, 0, from * sizeof *row);
        memset(row + to, 0, (keys - to) * sizeof *row);
    }
    qn_blas_times(heads, dim, (qn_strided){scores, keys}, (qn_strided){b->v + first_key * kv_stride, kv_stride}, rows,
                  dim, keys, false);
    for (size_t r = 0; r < rows; r++)
        kernels->scale(b->out + (b->first + r / group) * q_stride + r % group * dim, heads + r * dim, 1 / sums[r], dim);
}

static void attention(qn_device *device, float *out, const float *q, const float *k, const float *v, qn_batch batch,
                      const qn_attention *shape) {
    qn_cpu *cpu = qn_cpu_of(device);
    size_t dim = shape->head_dim, kv_heads = shape->kv_heads, group = shape->heads / kv_heads;
    size_t step = qn_max(1, BLOCK_ROWS / group / FEWEST_TOKENS) * FEWEST_TOKENS, longest = 0;
    for (size_t s = 0; s < batch.count; s++) longest = qn_max(longest, batch.starts[s + 1] - batch.starts[s]);
    if (!qn_cpu_reserve(cpu, qn_mul(step * group, dim + longest + 1))) return;

    size_t blocks = qn_ceil_div(longest, step);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, qn_batch_tokens(batch) * shape->heads * longest))                \
    schedule(dynamic)
    for (size_t task = 0; task < batch.count * kv_heads * blocks; task++) {
        size_t sample = task / blocks / kv_heads, head = task / blocks % kv_heads;
        size_t first = (blocks - 1 - task % blocks) * step; /* the longest first, so that threads end together */
        size_t length = batch.starts[sample + 1] - batch.starts[sample];
        if (first >= length) continue;
        size_t at = ((batch.starts[sample] - batch.starts[0]) * kv_heads + head) * dim;
        block b = {out + at * group, q + at * group, k + at, v + at, first, qn_min(first + step, length)};
        attend(cpu->kernels, shape, &b, qn_cpu_scratch(cpu, omp_get_thread_num()));
    }
}

void qn_cpu_fill_attention(qn_device *device) { device->attention = attention; }
