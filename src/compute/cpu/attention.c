/* Attention in blocks of queries. A block meets only the keys that it can see, and holds all heads that share them, so
 * that its two products are tall enough for BLAS though few tokens lie on the diagonal. Keys come in slices whose
 * scores stay in the cache, and each row's softmax is carried from one slice to the next. */
#include <math.h>
#include <string.h>

#include "compute/cpu/blas.h"
#include "compute/cpu/cpu.h"

enum { BLOCK_ROWS = 128, FEWEST_TOKENS = 16, SLICE_KEYS = 1024 };

typedef struct {
    size_t first, end;
} span;

/* Some tokens of one sample, for one KV head. The pointers are at that head of the sample's token 0. */
typedef struct {
    float *out;
    const float *q, *k, *v;
    const size_t *ends; /* or NULL */
    size_t length;      /* of the sample */
    span tokens;
} block;

/* A row's softmax so far. */
typedef struct {
    float peak, sum;
} softmax;

static span seen_by(const qn_attention *shape, const block *b, size_t token) {
    size_t first = shape->window && token >= shape->window ? token + 1 - shape->window : 0;
    if (shape->bidirectional) return (span){first, b->length};
    return (span){first, b->ends ? b->ends[token] : token + 1};
}

static span seen_by_any(const qn_attention *shape, const block *b) {
    span keys = seen_by(shape, b, b->tokens.first);
    for (size_t t = b->tokens.first + 1; t < b->tokens.end; t++) keys.end = qn_max(keys.end, seen_by(shape, b, t).end);
    return keys;
}

/* Turns a row's scores for `slice` into weights. Returns the factor by which those of earlier slices shrink. */
static float weigh(const qn_kernels *kernels, float *row, span slice, span seen, softmax *so_far) {
    size_t keys = slice.end - slice.first;
    if (seen.end <= slice.first || seen.first >= slice.end) {
        memset(row, 0, keys * sizeof *row);
        return 1;
    }
    size_t from = qn_max(seen.first, slice.first) - slice.first, to = qn_min(seen.end, slice.end) - slice.first;
    float peak = kernels->largest(row + from, to - from), shrink = 1;
    if (peak > so_far->peak) {
        if (so_far->sum > 0) shrink = expf(so_far->peak - peak);
        if (shrink < QN_FADED) shrink = 0;
        so_far->peak = peak;
    }
    so_far->sum = so_far->sum * shrink + kernels->exp_sum(row + from, row + from, so_far->peak, to - from);
    memset(row, 0, from * sizeof *row);
    memset(row + to, 0, (keys - to) * sizeof *row);
    return shrink;
}

static void attend(const qn_kernels *kernels, const qn_attention *shape, const block *b, float *scratch) {
    size_t dim = shape->head_dim, group = shape->heads / shape->kv_heads, first = b->tokens.first;
    size_t rows = (b->tokens.end - first) * group, q_stride = shape->heads * dim, kv_stride = shape->kv_heads * dim;
    softmax *softmaxes = (softmax *)scratch;
    float *queries = scratch + 2 * rows, *mixed = queries + rows * dim, *scores = mixed + rows * dim;

    for (size_t t = first; t < b->tokens.end; t++)
        kernels->scale(queries + (t - first) * group * dim, b->q + t * q_stride, shape->scale, group * dim);
    for (size_t r = 0; r < rows; r++) softmaxes[r] = (softmax){-INFINITY, 0};
    span all = seen_by_any(shape, b);
    for (size_t key = all.first; key < all.end; key += SLICE_KEYS) {
        size_t keys = qn_min(SLICE_KEYS, all.end - key);
        qn_blas_times_transposed(scores, keys, (qn_strided){queries, dim},
                                 (qn_strided){b->k + key * kv_stride, kv_stride}, rows, keys, dim, false);
        for (size_t r = 0; r < rows; r++) {
            span seen = seen_by(shape, b, first + r / group);
            float shrink = weigh(kernels, scores + r * keys, (span){key, key + keys}, seen, softmaxes + r);
            if (shrink < 1) kernels->scale(mixed + r * dim, mixed + r * dim, shrink, dim);
        }
        qn_blas_times(mixed, dim, (qn_strided){scores, keys}, (qn_strided){b->v + key * kv_stride, kv_stride}, rows,
                      dim, keys, key > all.first);
    }
    for (size_t r = 0; r < rows; r++)
        kernels->scale(b->out + (first + r / group) * q_stride + r % group * dim, mixed + r * dim, 1 / softmaxes[r].sum,
                       dim);
}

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
    size_t step = qn_max(1, BLOCK_ROWS / group / FEWEST_TOKENS) * FEWEST_TOKENS, longest = 0;
    for (size_t s = 0; s < batch.count; s++) longest = qn_max(longest, batch.starts[s + 1] - batch.starts[s]);
    if (!qn_cpu_reserve(cpu, qn_mul(step * group, 2 + 2 * dim + qn_min(longest, SLICE_KEYS)))) return;

    size_t blocks = qn_ceil_div(longest, step);
#pragma omp parallel for num_threads(qn_cpu_team(cpu, qn_batch_tokens(batch) * shape->heads * longest))                \
    schedule(dynamic)
    for (size_t task = 0; task < batch.count * kv_heads * blocks; task++) {
        size_t sample = task / blocks / kv_heads, head = task / blocks % kv_heads;
        size_t first = (blocks - 1 - task % blocks) * step; /* the longest first, so that threads end together */
        size_t length = batch.starts[sample + 1] - batch.starts[sample];
        if (first >= length) continue;
        size_t start = batch.starts[sample] - batch.starts[0], at = (start * kv_heads + head) * dim;
        const size_t *ends = shape->ends ? shape->ends + start : NULL;
        block b = {
            out + at * group, q + at * group, k + at, v + at, ends, length, {first, qn_min(first + step, length)}};
        attend(cpu->kernels, shape, &b, qn_cpu_scratch(cpu, omp_get_thread_num()));
    }
}

void qn_cpu_fill_attention(qn_device *device) { device->attention = attention; }
