/* Attention in blocks of queries, each of which holds all heads that share their keys. */
#include "compute/cpu/cpu.h"

/* Of a query and a key that it sees. Those after the token that `ends` adds are left out. */
static size_t count_pairs(qn_batch batch, const qn_attention *shape) {
    size_t pairs = 0;
    for (size_t s = 0; s < batch.count; s++) {
        size_t length = batch.starts[s + 1] - batch.starts[s];
        size_t beyond = shape->window && length > shape->window ? length - shape->window : 0;
        pairs += (shape->bidirectional ? length * length : length * (length + 1) / 2) - beyond * (beyond + 1) / 2;
    }
    return pairs;
}

static void attention(qn_device *device, float *out, const float *q, const float *k, const float *v, qn_batch batch,
                      const qn_attention *shape) {
    QN_TALLY(device->tallies, QN_TALLY_ATTENTION, 4 * count_pairs(batch, shape) * shape->heads * shape->head_dim);
    qn_cpu *cpu = qn_cpu_of(device);
    size_t dim = shape->head_dim, kv_heads = shape->kv_heads, group = shape->heads / kv_heads;
    size_t longest = 0;
    for (size_t s = 0; s < batch.count; s++) longest = qn_max(longest, batch.starts[s + 1] - batch.starts[s]);
    if (!qn_cpu_reserve(cpu, qn_attention_scratch(dim))) return;

    size_t blocks = qn_ceil_div(longest * group, QN_ATTENDING_QUERIES);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, qn_batch_tokens(batch) * shape->heads * longest))                \
    schedule(dynamic)
    for (size_t task = 0; task < batch.count * kv_heads * blocks; task++) {
        size_t sample = task / blocks / kv_heads, head = task / blocks % kv_heads;
        /* The longest first, so that threads end together. */
        size_t first = (blocks - 1 - task % blocks) * QN_ATTENDING_QUERIES;
        size_t length = batch.starts[sample + 1] - batch.starts[sample];
        size_t end = qn_min(first + QN_ATTENDING_QUERIES, length * group);
        if (first >= end) continue;
        size_t start = batch.starts[sample] - batch.starts[0], at = (start * kv_heads + head) * dim;
        const size_t *ends = shape->ends ? shape->ends + start : NULL;
        qn_query_block b = {out + at * group, q + at * group, k + at, v + at, shape, ends, length, first, end};
        cpu->kernels->attend(&b, qn_cpu_scratch(cpu, omp_get_thread_num()));
    }
}

void qn_cpu_fill_attention(qn_device *device) { device->attention = attention; }
