/* The blocks that take each token by itself. */
#include "model/blocks.h"

const float *qn_block_input(const qn_pass *pass, qn_slot_id slot, float *room, const float *x) {
    const qn_weights *w = &pass->weights->slots[slot];
    if (pass->tap.see) pass->tap.see(pass->tap.context, w->module, x, pass->batch);
    if (!w->input.active) return x;
    qn_input_rounding_apply(&w->input, pass->device, room, x, pass->batch, w->module->cols);
    return room;
}

static void clip(const qn_pass *pass, float *y, const float *x, const float *bounds, size_t width) {
    pass->device->clamp(pass->device, y, x, bounds[0], bounds[1], pass->tokens * width);
}

/* A clipped Linear cannot accumulate, and need not: its family norms every branch. */
void qn_block_linear(const qn_pass *pass, qn_slot_id slot, qn_sink out, const float *x) {
    const qn_weights *w = &pass->weights->slots[slot];
    if (qn_pass_stopped(pass)) return;
    bool clipped = qn_module_is_clipped(w->module);
    if (clipped) clip(pass, pass->rounded, x, w->bounds + QN_LEAST_INPUT, w->module->cols);
    x = qn_block_input(pass, slot, pass->rounded, clipped ? pass->rounded : x);
    if (pass->stop && (pass->stop->reached = w->module == pass->stop->module)) return;
    pass->device->linear(pass->device, out.y, x, w->weight, w->bias, pass->tokens, w->module->rows, w->module->cols,
                         out.accumulate);
    if (clipped) clip(pass, out.y, out.y, w->bounds + QN_LEAST_OUTPUT, w->module->rows);
}

qn_norm qn_pass_norm(const qn_pass *pass, qn_slot_id slot) {
    return (qn_norm){qn_pass_weight(pass, slot), qn_slot_offset(slot, pass->dims), pass->dims->norm_epsilon,
                     pass->weights->slots[slot].bias, qn_dims_have(pass->dims, QN_LAYER_NORMS)};
}

void qn_block_norm(const qn_pass *pass, qn_slot_id slot, float *y, const float *x) {
    size_t width = pass->weights->slots[slot].module->rows;
    pass->device->normalize(pass->device, y, qn_rows_of(x, width), pass->tokens, width, qn_pass_norm(pass, slot));
}

/* The slots of up and down follow that of the gate. */
static void gated_mlp(const qn_pass *pass, qn_slot_id gate_slot, qn_sink out, const float *x, float *work) {
    size_t width = pass->weights->slots[gate_slot].module->rows;
    float *gate = work, *up = gate + pass->tokens * width;
    qn_block_linear(pass, gate_slot, qn_into(gate), x);
    qn_block_linear(pass, gate_slot + 1, qn_into(up), x);
    if (qn_pass_stopped(pass)) return;
    pass->device->gate(pass->device, gate, pass->dims->activation, qn_rows_of(gate, width), qn_rows_of(up, width),
                       pass->tokens, width);
    qn_block_linear(pass, gate_slot + 2, out, gate);
}

static void plain_mlp(const qn_pass *pass, qn_sink out, const float *x, float *up) {
    size_t width = pass->dims->mlp;
    qn_block_linear(pass, QN_UP, qn_into(up), x);
    pass->device->gate(pass->device, up, pass->dims->activation, qn_rows_of(up, width), (qn_view){0}, pass->tokens,
                       width);
    qn_block_linear(pass, QN_DOWN, out, up);
}

void qn_block_mlp(const qn_pass *pass, qn_sink out, const float *x, float *work) {
    if (qn_pass_has(pass, QN_GATE))
        gated_mlp(pass, QN_GATE, out, x, work);
    else
        plain_mlp(pass, out, x, work);
}

void qn_block_expert(const qn_pass *pass, qn_sink out, const float *x, float *work) {
    gated_mlp(pass, QN_EXPERT_GATE, out, x, work);
}
