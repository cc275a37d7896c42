/* The gated delta rule, a chunk of tokens at a time. With S the state before the chunk, c[i] the decay from there to
 * token i, and d[i, j] that from token j to token i, the row that token i writes to the state and its result are
 *     u[i]   = sigmoid(b[i]) (v[i] - c[i] k[i]' S - sum over j < i of d[i, j] (k[i] . k[j]) u[j])
 *     out[i] = c[i] q[i]' S + sum over j <= i of d[i, j] (q[i] . k[j]) u[j].
 * The u are found by substitution, which unlike a series for the inverse stays exact when keys are nearly parallel.
 * Decays are only ever multiplied, so none can overflow or cancel. A key head's value heads lie side by side in one
 * state, and share the dot products and the two large products with S. */
#include <math.h>
#include <string.h>

#include "compute/cpu/blas.h"
#include "compute/cpu/cpu.h"

static const size_t CHUNK = 32;

/* One key head in one sample. Its matrices are in the thread's scratch. */
typedef struct {
    const qn_kernels *kernels;
    const qn_delta_rule *rule;
    float *y;
    size_t key_head, group, width; /* the value heads that it has, and their channels */
    size_t first, tokens;          /* of the chunk */
    float *state;                  /* [key_dim, width] */
    float *keys;                   /* [2 tokens, key_dim]: k, then q */
    float *dots;                   /* [2 tokens, tokens]: those times k' */
    float *recalled;               /* [2 tokens, width]: those times S. The first half becomes u. */
    float *reads;                  /* [tokens, tokens]: d[i, j] (q[i] . k[j]) of one value head */
    float *decays;                 /* [tokens]: one row of d */
} scan;

static size_t scratch_floats(size_t key_dim, size_t width) {
    return qn_add(qn_mul(key_dim + 2 * CHUNK, width + 2 * CHUNK), CHUNK);
}

static void lay_out(scan *s, float *scratch) {
    s->state = scratch;
    s->keys = s->state + s->rule->key_dim * s->width;
    s->dots = s->keys + 2 * CHUNK * s->rule->key_dim;
    s->recalled = s->dots + 2 * CHUNK * CHUNK;
    s->reads = s->recalled + 2 * CHUNK * s->width;
    s->decays = s->reads + CHUNK * CHUNK;
}

static const float *qkv_of(const scan *s, size_t i) {
    const qn_delta_rule *rule = s->rule;
    return rule->qkv + (s->first + i) * (2 * rule->key_heads * rule->key_dim + rule->value_heads * rule->value_dim);
}

static void set_length(const qn_kernels *kernels, float *y, const float *x, float length, size_t dim) {
    kernels->normalize(y, x, (qn_norm){.epsilon = 1e-6f / (float)dim}, dim);
    kernels->scale(y, y, length / sqrtf((float)dim), dim);
}

static void prepare_keys(const scan *s) {
    size_t dim = s->rule->key_dim, tokens = s->tokens;
    for (size_t i = 0; i < tokens; i++) {
        const float *q = qkv_of(s, i) + s->key_head * dim, *k = q + s->rule->key_heads * dim;
        set_length(s->kernels, s->keys + i * dim, k, 1, dim);
        set_length(s->kernels, s->keys + (tokens + i) * dim, q, 1 / sqrtf((float)dim), dim);
    }
    qn_strided keys = {s->keys, dim};
    qn_blas_times_transposed(s->dots, tokens, keys, keys, 2 * tokens, tokens, dim, false);
    qn_blas_times(s->recalled, s->width, keys, (qn_strided){s->state, s->width}, 2 * tokens, s->width, dim, false);
}

/* Writes one value head's results, and leaves its u and its state decayed to the chunk's end. */
static void run_value_head(const scan *s, size_t member) {
    const qn_kernels *kernels = s->kernels;
    const qn_delta_rule *rule = s->rule;
    size_t dim = rule->value_dim, head = s->key_head * s->group + member, tokens = s->tokens, width = s->width;
    size_t y_stride = rule->value_heads * dim, v_at = 2 * rule->key_heads * rule->key_dim + head * dim;
    float *u = s->recalled + member * dim, *y = s->y + s->first * y_stride + head * dim;
    double rate = exp((double)rule->log_rate[head]), carried = 1;
    memset(s->decays, 0, tokens * sizeof *s->decays);
    for (size_t i = 0; i < tokens; i++) {
        size_t at = (s->first + i) * rule->value_heads + head;
        double decay = exp(-rate * qn_softplus((double)rule->a[at] + rule->bias[head]));
        carried = carried < QN_FADED ? 0 : carried * decay;
        kernels->fade(s->decays, qn_unless_faded(decay), tokens);
        s->decays[i] = 1;

        float *row = u + i * width, *weights = s->reads + i * tokens;
        kernels->gate(weights, QN_IDENTITY, s->decays, s->dots + i * tokens, tokens);
        kernels->blend(row, qn_unless_faded(carried), qkv_of(s, i) + v_at, -1, dim);
        kernels->add_rows(row, qn_rows_of(u, width), weights, i, dim);
        kernels->scale(row, row, -qn_unless_faded(1 / (1 + exp(-(double)rule->b[at]))), dim);

        kernels->gate(weights, QN_IDENTITY, s->decays, s->dots + (tokens + i) * tokens, tokens);
        kernels->scale(y + i * y_stride, row + tokens * width, qn_unless_faded(carried), dim);
    }
    qn_blas_times(y, y_stride, (qn_strided){s->reads, tokens}, (qn_strided){u, width}, tokens, dim, tokens, true);
    for (size_t i = 0; i < tokens; i++) kernels->fade(u + i * width, s->decays[i], dim);
    for (size_t r = 0; r < rule->key_dim; r++)
        kernels->fade(s->state + r * width + member * dim, qn_unless_faded(carried), dim);
}

static void run_sample(scan *s, size_t first, size_t end) {
    size_t dim = s->rule->key_dim;
    memset(s->state, 0, dim * s->width * sizeof *s->state);
    for (s->first = first; s->first < end; s->first += CHUNK) {
        s->tokens = qn_min(CHUNK, end - s->first);
        prepare_keys(s);
        for (size_t member = 0; member < s->group; member++) run_value_head(s, member);
        qn_blas_add_transposed_times(s->state, s->width, (qn_strided){s->keys, dim},
                                     (qn_strided){s->recalled, s->width}, dim, s->width, s->tokens, 1);
    }
}

static void delta_rule(qn_device *device, float *y, qn_batch batch, const qn_delta_rule *rule) {
    QN_TALLY(device->tallies, QN_TALLY_ATTENTION,
             6 * qn_batch_tokens(batch) * rule->value_heads * rule->key_dim * rule->value_dim);
    qn_cpu *cpu = qn_cpu_of(device);
    size_t group = rule->value_heads / rule->key_heads, width = group * rule->value_dim;
    if (!qn_cpu_reserve(cpu, scratch_floats(rule->key_dim, width))) return;
#pragma omp parallel for num_threads(qn_cpu_team(cpu, 8 * qn_batch_tokens(batch) * rule->key_heads * width))           \
    schedule(dynamic)
    for (size_t task = 0; task < batch.count * rule->key_heads; task++) {
        const size_t *start = batch.starts + task / rule->key_heads;
        scan s = {cpu->kernels, rule, y, .key_head = task % rule->key_heads, .group = group, .width = width};
        lay_out(&s, qn_cpu_scratch(cpu, omp_get_thread_num()));
        run_sample(&s, start[0] - batch.starts[0], start[1] - batch.starts[0]);
    }
}

void qn_cpu_fill_delta_rule(qn_device *device) { device->delta_rule = delta_rule; }
