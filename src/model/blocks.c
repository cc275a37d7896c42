#include "model/blocks.h"

#include <math.h>

/* Shows a module's input to the tap, and returns it as the module takes it: rounded into `room`, or as it was. */
static const float *take_input(const qn_pass *pass, const qn_weights *w, float *room, const float *x) {
    if (pass->tap.see) pass->tap.see(pass->tap.context, w->module, x, pass->batch);
    if (!w->input.active) return x;
    qn_input_rounding_apply(&w->input, pass->device, room, x, pass->batch, w->module->cols);
    return room;
}

static void project(const qn_pass *pass, int slot, float *y, const float *x, bool accumulate) {
    const qn_weights *w = &pass->weights->slots[slot];
    x = take_input(pass, w, pass->rounded, x);
    pass->device->linear(pass->device, y, x, w->weight, w->bias, pass->tokens, w->module->rows, w->module->cols,
                         accumulate);
}

void qn_block_norm(const qn_pass *pass, int slot, float *y, const float *x, size_t rows) {
    const qn_weights *w = &pass->weights->slots[slot];
    pass->device->rms_norm(pass->device, y, qn_rows_of(x, w->module->rows), rows, w->module->rows,
                           (qn_norm){w->weight, 0, pass->dims->norm_epsilon});
}

static void project_heads(const qn_pass *pass, int slot, int norm, size_t heads, float *y, const float *x) {
    project(pass, slot, y, x, false);
    if (pass->weights->slots[norm].module) qn_block_norm(pass, norm, y, y, pass->tokens * heads);
    pass->device->rope(pass->device, y, pass->angles, pass->batch, heads, pass->dims->head_dim,
                       pass->dims->head_dim / 2);
}

size_t qn_block_attention_work(const qn_dims *dims) { return 2 * (dims->heads + dims->kv_heads) * dims->head_dim; }

void qn_block_attention(const qn_pass *pass, qn_attention_slots slots, const float *x, float *work) {
    const qn_dims *dims = pass->dims;
    size_t per_head = pass->tokens * dims->head_dim;
    float *q = work, *mixed = q + dims->heads * per_head;
    float *k = mixed + dims->heads * per_head, *v = k + dims->kv_heads * per_head;
    project_heads(pass, slots.q, slots.q_norm, dims->heads, q, x);
    project_heads(pass, slots.k, slots.k_norm, dims->kv_heads, k, x);
    project(pass, slots.v, v, x, false);
    take_input(pass, &pass->weights->slots[slots.keys], k, k);
    take_input(pass, &pass->weights->slots[slots.values], v, v);
    qn_attention shape = {dims->heads, dims->kv_heads, dims->head_dim, pass->weights->layer->window,
                          1 / sqrtf((float)dims->head_dim)};
    pass->device->attention(pass->device, mixed, q, k, v, pass->batch, &shape);
    project(pass, slots.out, pass->hidden, mixed, true);
}

size_t qn_block_gated_mlp_work(const qn_dims *dims) { return 2 * dims->mlp; }

void qn_block_gated_mlp(const qn_pass *pass, qn_mlp_slots slots, const float *x, float *work) {
    size_t count = pass->tokens * pass->dims->mlp;
    float *gate = work, *up = gate + count;
    project(pass, slots.gate, gate, x, false);
    project(pass, slots.up, up, x, false);
    pass->device->gate(pass->device, gate, QN_SILU, qn_rows_of(gate, count), qn_rows_of(up, count), 1, count);
    project(pass, slots.down, pass->hidden, gate, true);
}
