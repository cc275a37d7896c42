/* A tower's last layer: from each square of patches to a token. It leaves the hidden states as they are. */
#include <math.h>

#include "model/blocks.h"

/* The same pictures, with a row for each token. */
static qn_pass by_tokens(const qn_pass *pass) {
    qn_pass merged = *pass;
    merged.batch = qn_batch_of_tokens(pass->states->arrangement, pass->batch);
    merged.tokens = qn_batch_tokens(merged.batch);
    return merged;
}

static qn_sink tokens_of(const qn_pass *merged) { return qn_into(qn_pass_overwrite(merged, QN_STATE_MERGED)); }

/* A token's patches stand side by side, so they are one row already. */
void qn_block_merger(const qn_pass *pass) {
    qn_pass merged = by_tokens(pass);
    size_t width = qn_dims_size(pass->dims, QN_DIM_SQUARE);
    float *normed = pass->work, *up = normed + merged.tokens * width;
    qn_block_norm(pass, QN_MERGE_NORM, normed, qn_pass_read(pass, QN_STATE_HIDDEN));
    qn_block_linear(&merged, QN_MERGE_UP, qn_into(up), normed);
    pass->device->gate(pass->device, up, QN_GELU, qn_rows_of(up, width), (qn_view){0}, merged.tokens, width);
    qn_block_linear(&merged, QN_MERGE_DOWN, tokens_of(&merged), up);
}

/* The mean of a token's patches, times the root of their width, is standardized, normed and projected. */
void qn_block_pooler(const qn_pass *pass) {
    qn_device *device = pass->device;
    qn_pass merged = by_tokens(pass);
    size_t width = pass->dims->hidden, each = pass->tokens / merged.tokens, count = merged.tokens * width;
    const float *hidden = qn_pass_read(pass, QN_STATE_HIDDEN);
    float *pooled = pass->work, *part = pooled + count;
    device->blend(device, pooled, 0, NULL, 0, count);
    for (size_t i = 0; i < each; i++) {
        qn_block_copy(&merged, part, qn_rows_of(hidden + i * width, each * width), width);
        device->blend(device, pooled, 1, part, sqrtf((float)width) / (float)each, count);
    }
    if (qn_pass_has(pass, QN_POOL_BIAS)) {
        qn_block_copy(&merged, part, qn_rows_of(qn_pass_weight(pass, QN_POOL_BIAS), 0), width);
        device->blend(device, pooled, 1, part, -1, count);
        device->gate(device, pooled, QN_IDENTITY, qn_rows_of(qn_pass_weight(pass, QN_POOL_SCALE), 0),
                     qn_rows_of(pooled, width), merged.tokens, width);
    }
    device->normalize(device, pooled, qn_rows_of(pooled, width), merged.tokens, width,
                      (qn_norm){.epsilon = pass->dims->norm_epsilon});
    qn_block_linear(&merged, QN_POOL_OUT, tokens_of(&merged), pooled);
}
