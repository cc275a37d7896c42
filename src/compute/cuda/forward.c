/* The operations of a forward pass that work along rows. */
#include "compute/cuda/backend.h"

static void linear(qn_device *device, float *y, const float *x, const float *w, const float *bias, size_t tokens,
                   size_t rows, size_t cols, bool accumulate) {
    qn_cuda *cuda = qn_cuda_of(device);
    qn_cuda_multiply(cuda, &(qn_gemm){y,
                                      rows,
                                      {x, cols, false, 0},
                                      {w, cols, true, 0},
                                      tokens,
                                      rows,
                                      cols,
                                      1,
                                      accumulate,
                                      .precision = cuda->precision});
    if (bias) QN_LAUNCH(cuda, rescale, tokens * rows, .x = y, .bias = bias, .rows = tokens, .cols = rows);
}

static void normalize(qn_device *device, float *y, qn_view x, size_t rows, size_t width, qn_norm norm) {
    size_t team = qn_team_for(width, QN_PER_THREAD);
    QN_LAUNCH(qn_cuda_of(device), normalize, rows * team, y, x, norm, rows, width, team);
}

/* Each token's position in its sample. */
static QN_DEV size_t *positions_of(qn_cuda *cuda, qn_batch batch) {
    size_t tokens = qn_batch_tokens(batch), *positions = qn_alloc_aligned(tokens, sizeof *positions), t = 0;
    if (!positions) qn_cuda_fail_host_memory(cuda);
    for (size_t s = 0; positions && s < batch.count; s++)
        for (size_t at = 0; at < batch.starts[s + 1] - batch.starts[s]; at++) positions[t++] = at;
    size_t *sent = qn_cuda_sent(cuda, positions, tokens, sizeof *positions);
    free(positions);
    return sent;
}

static void rope(qn_device *device, float *x, qn_batch batch, size_t heads, size_t head_dim, qn_rotation rotation) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t tokens = qn_batch_tokens(batch), *positions = rotation.per_token ? NULL : positions_of(cuda, batch);
    rotation.parts = qn_max(1, rotation.parts);
    QN_LAUNCH(cuda, rope, tokens * heads * rotation.parts * rotation.pairs, x, rotation, positions, tokens, heads,
              head_dim);
}

static void convolve(qn_device *device, float *y, const float *x, qn_batch batch, const qn_convolution *convolution) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t tokens = qn_batch_tokens(batch), *positions = positions_of(cuda, batch);
    QN_LAUNCH(cuda, convolve, tokens * convolution->channels, y, x, positions, *convolution, tokens);
}

static void delta_rule(qn_device *device, float *y, qn_batch batch, const qn_delta_rule *rule) {
    qn_cuda *cuda = qn_cuda_begin(device);
    size_t tokens = qn_batch_tokens(batch), team = qn_team_for(rule->key_dim, QN_STATE_PER_THREAD);
    if (team * QN_STATE_PER_THREAD < rule->key_dim)
        qn_cuda_fail(cuda, QUERN_EUNSUPPORTED, "GPU: a delta rule's keys are %zu wide, and %d fit; use --device cpu",
                     rule->key_dim, QN_WARP * QN_STATE_PER_THREAD);
    qn_delta_job job = {y, *rule, .samples = batch.count, .tokens = tokens, .team = team};
    job.starts = qn_cuda_sent(cuda, batch.starts, batch.count + 1, sizeof *batch.starts);
    job.inverse_lengths = qn_cuda_scratch(cuda, tokens * 2 * rule->key_heads, sizeof(float));
    job.decays = qn_cuda_scratch(cuda, tokens * rule->value_heads, sizeof(float));
    job.rates = qn_cuda_scratch(cuda, tokens * rule->value_heads, sizeof(float));
    QN_LAUNCH_JOB(cuda, delta_prepare, tokens * 2 * rule->key_heads * team, job);
    QN_LAUNCH_JOB(cuda, delta_scan, batch.count * rule->value_heads * rule->value_dim * team, job);
}

static void route(qn_device *device, qn_route *routes, const float *logits, size_t tokens, const qn_routing *routing) {
    size_t team = qn_team_for(routing->experts, QN_PER_THREAD);
    QN_LAUNCH(qn_cuda_of(device), choose_experts, tokens * team, routes, logits, *routing, tokens, team);
}

void qn_cuda_fill_forward(qn_device *device) {
    device->linear = linear;
    device->normalize = normalize;
    device->rope = rope;
    device->convolve = convolve;
    device->delta_rule = delta_rule;
    device->route = route;
}
