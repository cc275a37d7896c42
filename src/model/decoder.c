#include "model/decoder.h"

#include <math.h>

/* The residual stream, room for a branch's input and then its output, and the work of its block. */
typedef struct {
    float *hidden, *branch, *work;
} rows;

static rows rows_of(const qn_pass *pass) {
    size_t width = pass->dims->hidden;
    return (rows){qn_pass_edit(pass, QN_STATE_HIDDEN), pass->work, pass->work + pass->tokens * width};
}

static void add(const qn_pass *pass, float *y, const float *x) {
    pass->device->blend(pass->device, y, 1, x, 1, pass->tokens * pass->dims->hidden);
}

/* Adds the branch to the stream, after its norm if it has one. */
static void join(const qn_pass *pass, rows r, qn_slot_id norm) {
    if (qn_pass_has(pass, norm)) qn_block_norm(pass, norm, r.branch, r.branch);
    add(pass, r.hidden, r.branch);
}

/* Without a norm after it, the block's last product adds itself to the stream. */
static void run_branch(const qn_pass *pass, rows r, qn_slot_id before, qn_block *block, qn_slot_id after) {
    qn_block_norm(pass, before, r.branch, r.hidden);
    block(pass, qn_pass_has(pass, after) ? qn_into(r.branch) : (qn_sink){r.hidden, true}, r.branch, r.work);
    if (qn_pass_has(pass, after)) join(pass, r, after);
}

static void route(const qn_pass *pass, rows r) {
    qn_device *device = pass->device;
    size_t width = pass->dims->hidden;
    bool own_norms = qn_pass_has(pass, QN_EXPERT_NORM);
    float *input = qn_pass_overwrite(pass, QN_STATE_EXPERT_INPUT);
    qn_block_norm(pass, own_norms ? QN_EXPERT_NORM : QN_FEED_NORM, input, r.hidden);
    if (own_norms) {
        qn_block_norm(pass, QN_ROUTER_NORM, r.branch, r.hidden);
        device->blend(device, r.branch, 1 / sqrtf((float)width), NULL, 0, pass->tokens * width);
    }
    qn_block_linear(pass, QN_ROUTER, qn_into(r.work), own_norms ? r.branch : input);
    qn_routing routing = pass->dims->routing;
    routing.bias = qn_pass_weight(pass, QN_ROUTER_BIAS);
    routing.gains = qn_pass_weight(pass, QN_ROUTER_GAINS);
    device->route(device, pass->states->routes + pass->batch.starts[0] * routing.chosen, r.work, pass->tokens,
                  &routing);
}

void qn_decoder_first_half(const qn_pass *pass) {
    static void (*const stages[])(const qn_pass *) = {[QN_CONVOLVED_PATCHES] = qn_block_patches,
                                                      [QN_PROJECTED_PATCHES] = qn_block_patches,
                                                      [QN_MERGER] = qn_block_merger,
                                                      [QN_POOLER] = qn_block_pooler};
    const qn_dims *dims = pass->dims;
    if (dims->stage) {
        stages[dims->stage](pass);
        return;
    }
    qn_block *mixer = qn_dims_have(dims, QN_ATTENTION)    ? qn_block_attention
                      : qn_dims_have(dims, QN_DELTA_RULE) ? qn_block_delta_rule
                                                          : qn_block_short_conv;
    run_branch(pass, rows_of(pass), QN_MIX_NORM, mixer, QN_POST_MIX_NORM);
    if (qn_dims_have(dims, QN_EXPERTS)) route(pass, rows_of(pass));
}

static void multiply_rows(const qn_pass *pass, float *y, qn_activation activation, qn_view factors) {
    size_t width = pass->dims->hidden;
    pass->device->gate(pass->device, y, activation, factors, qn_rows_of(y, width), pass->tokens, width);
}

/* An MLP that is one more expert, which every token gets. The others are in the stream already. */
static void add_shared_expert(const qn_pass *pass, rows r) {
    const float *input = qn_pass_read(pass, QN_STATE_EXPERT_INPUT);
    qn_block_mlp(pass, qn_into(r.branch), input, r.work);
    if (qn_pass_has(pass, QN_MLP_GATE)) {
        qn_block_linear(pass, QN_MLP_GATE, qn_into(r.work), input);
        multiply_rows(pass, r.branch, QN_SIGMOID, (qn_view){r.work, 1, true});
    }
    add(pass, r.hidden, r.branch);
}

/* An MLP beside the experts, each between norms of its own. */
static void add_mlp_and_experts(const qn_pass *pass, rows r) {
    qn_block_norm(pass, QN_FEED_NORM, r.branch, r.hidden);
    qn_block_mlp(pass, qn_into(r.branch), r.branch, r.work);
    qn_block_norm(pass, QN_POST_MLP_NORM, r.branch, r.branch);
    qn_block_norm(pass, QN_POST_EXPERT_NORM, r.work, qn_pass_read(pass, QN_STATE_EXPERT_OUTPUT));
    add(pass, r.branch, r.work);
    join(pass, r, QN_POST_FEED_NORM);
}

static void add_layer_input(const qn_pass *pass, rows r) {
    size_t width = pass->dims->layer_input;
    qn_view input = qn_rows_of(qn_pass_read(pass, QN_STATE_LAYER_INPUT), width);
    qn_block_linear(pass, QN_INPUT_GATE, qn_into(r.work), r.hidden);
    pass->device->gate(pass->device, r.work, pass->dims->activation, qn_rows_of(r.work, width), input, pass->tokens,
                       width);
    qn_block_linear(pass, QN_INPUT_OUT, qn_into(r.branch), r.work);
    join(pass, r, QN_POST_INPUT_NORM);
}

void qn_decoder_second_half(const qn_pass *pass) {
    const qn_dims *dims = pass->dims;
    rows r = rows_of(pass);
    if (qn_dims_have(dims, QN_EXPERT_NORMS))
        add_mlp_and_experts(pass, r);
    else if (qn_dims_have(dims, QN_EXPERTS | QN_MLP))
        add_shared_expert(pass, r);
    else if (qn_dims_have(dims, QN_MLP))
        run_branch(pass, r, QN_FEED_NORM, qn_block_mlp, QN_POST_FEED_NORM);
    if (qn_dims_have(dims, QN_LAYER_INPUTS)) add_layer_input(pass, r);
    if (qn_dims_have(dims, QN_SCALED_STREAM))
        multiply_rows(pass, r.hidden, QN_IDENTITY, (qn_view){qn_pass_weight(pass, QN_STREAM_SCALE), 0, true});
}

size_t qn_decoder_work(const qn_dims *dims) {
    if (dims->stage) return qn_max(2 * dims->hidden, qn_dims_size(dims, QN_DIM_PATCH));
    const struct {
        unsigned trait;
        size_t floats;
    } needs[] = {{QN_ATTENTION, qn_block_attention_work(dims)},
                 {QN_DELTA_RULE, qn_block_delta_rule_work(dims)},
                 {QN_SHORT_CONV, qn_block_short_conv_work(dims)},
                 {QN_MLP, qn_block_mlp_work(dims)},
                 {QN_EXPERTS, qn_max(qn_block_expert_work(dims), dims->routing.experts)},
                 {QN_EXPERT_NORMS, dims->hidden},
                 {QN_LAYER_INPUTS, dims->layer_input}};
    size_t most = 0;
    for (size_t i = 0; i < QN_COUNT(needs); i++)
        if (qn_dims_have(dims, needs[i].trait)) most = qn_max(most, needs[i].floats);
    return dims->hidden + most;
}
