#include "model/experts.h"

#include <string.h>

static void sort_routes(qn_dispatch *d, const qn_route *routes, const qn_routing *routing) {
    size_t count = d->tokens * routing->chosen;
    for (size_t i = 0; i < count; i++) d->starts[routes[i].expert + 1]++;
    for (size_t e = 1; e <= routing->experts; e++) d->starts[e] += d->starts[e - 1];
    for (size_t i = 0; i < count; i++) {
        size_t at = d->starts[routes[i].expert]++;
        d->rows[at] = i / routing->chosen;
        d->weights[at] = routes[i].weight;
    }
    memmove(d->starts + 1, d->starts, routing->experts * sizeof *d->starts); /* each had moved on to the next */
    d->starts[0] = 0;
}

qn_status qn_dispatch_make(qn_dispatch *dispatch, const qn_pass *pass, size_t tokens, qn_error *err) {
    const qn_routing *routing = &pass->dims->routing;
    size_t count = qn_mul(tokens, routing->chosen);
    qn_dispatch_free(dispatch);
    dispatch->tokens = tokens;
    dispatch->starts = qn_calloc(routing->experts + 1, sizeof *dispatch->starts);
    dispatch->rows = qn_calloc(count, sizeof *dispatch->rows);
    dispatch->weights = qn_calloc(count, sizeof *dispatch->weights);
    qn_route *routes = qn_calloc(count, sizeof *routes);
    qn_status rc = routes && dispatch->starts && dispatch->rows && dispatch->weights ? QUERN_OK : qn_fail_memory(err);
    if (!rc) rc = pass->device->download_bytes(pass->device, routes, pass->states->routes, count * sizeof *routes, err);
    if (!rc) sort_routes(dispatch, routes, routing);
    free(routes);
    return rc;
}

void qn_dispatch_free(qn_dispatch *dispatch) {
    free(dispatch->starts);
    free(dispatch->rows);
    free(dispatch->weights);
    *dispatch = (qn_dispatch){0};
}

/* Leaves the result at the start of the work. To a tap, the rows are one sample. */
static void run_rows(qn_pass pass, const size_t *rows, size_t count) {
    size_t starts[] = {0, count}, width = pass.dims->hidden;
    pass.batch = (qn_batch){starts, 1};
    pass.tokens = count;
    pass.device->gather(pass.device, pass.work, pass.states->expert_input, rows, count, width);
    qn_block_expert(&pass, qn_into(pass.work), pass.work, pass.work + count * width);
}

/* Steps of the golden ratio spread over the samples, and fall in with no sample length. */
static void borrow(qn_pass pass, size_t tokens, size_t count) {
    size_t rows[QN_BORROWED_TOKENS];
    for (size_t i = 0; i < count; i++) {
        double turns = (double)(i + 1) * 0.6180339887498949;
        rows[i] = count == tokens ? i : (size_t)((turns - (double)(size_t)turns) * (double)tokens);
    }
    run_rows(pass, rows, count);
}

qn_status qn_expert_run(qn_pass pass, const qn_dispatch *dispatch, size_t expert, float *output, size_t most_tokens,
                        qn_error *err) {
    size_t first = dispatch->starts[expert], count = qn_dispatch_count(dispatch, expert);
    if (!count && !pass.tap.see) return QUERN_OK;
    for (qn_slot_id slot = QN_EXPERT_GATE; slot < QN_SLOTS; slot++) {
        qn_status rc = qn_layer_fetch(pass.weights, pass.weights->layer->places[qn_place(slot, expert)], err);
        if (rc) return rc;
    }
    /* First, since some observers remember only what they saw last. */
    if (pass.tap.see && count < QN_FEW_TOKENS)
        borrow(pass, dispatch->tokens, qn_min(QN_BORROWED_TOKENS - count, qn_min(dispatch->tokens, most_tokens)));
    /* Even batches, since a short last one would still pay for BLAS's copying of the weights. */
    for (size_t i = 0, batches = qn_ceil_div(count, most_tokens); i < batches; i++) {
        size_t from = first + count * i / batches, length = first + count * (i + 1) / batches - from;
        run_rows(pass, dispatch->rows + from, length);
        pass.device->scatter(pass.device, output, pass.work, dispatch->rows + from, dispatch->weights + from, length,
                             pass.dims->hidden);
    }
    return QUERN_OK;
}
